/* Makes and destroys contexts. */
#include <stdlib.h>

#include "../core/entries.h"
#include "../core/setup.h"
#include "../core/waiting.h"
#include "running.h"

#define MOST_THREADS 1024
#define MOST_OPTION_BYTES 4096

/* The caller's structure may be older and shorter than ours, or newer and longer. Gives the problem, if any. */
static const char *copy_options(ringlet_options *options, const ringlet_options *given) {
    if (!given) return NULL;
    if (!given->size || given->size > MOST_OPTION_BYTES) return "set `size` to sizeof(ringlet_options)";
    for (size_t at = sizeof *options; at < given->size; at++)
        if (((const char *)given)[at])
            return "an option is set that this runtime does not know; use the library that came with the header";
    memcpy(options, given, given->size < sizeof *options ? given->size : sizeof *options);
    return NULL;
}

static const char *problem_with(const ringlet_options *options, ringlet_kind kind) {
    if (options->state_count && !options->states) return "`states` is NULL; pass the initial states, or a count of 0";
    if (options->state_count && kind == RINGLET_PLAIN) return "a plain context takes its states as arguments";
    if (options->threads < 0 || options->threads > MOST_THREADS) return "`threads` must be from 0 to 1024";
    if (options->policy < 0 || options->policy > RINGLET_FIRST_COME) return "`policy` must be 0 or a ringlet_policy";
    if (options->hops_ahead < RINGLET_ANY_HOPS_AHEAD || options->hops_ahead > INT32_MAX)
        return "`hops_ahead` must be from 0 to 2147483647, or RINGLET_ANY_HOPS_AHEAD";
    return NULL;
}

static hosted_context *allocate_context(ringlet_program *program, const ringlet_entry *entry, bool has_initial_states) {
    hosted_context *context = calloc(1, sizeof *context);
    if (!context) return NULL;
    context->block_bytes = context_bytes(entry, has_initial_states);
    context->block = system_map(context->block_bytes);
    if (!context->block) {
        free(context);
        return NULL;
    }
    context->program = hold_program(program);
    /* The single procedure's memory comes first. It is touched now, so that the first step has no page faults. */
    if (uses_all_memory(entry)) memset(context->block, 0, (size_t)entry->single.memory_bytes);
    place_context(&context->core, entry, program->weights, has_initial_states, context->block);
    memset(context->core.filled, 0, (size_t)entry->signature.argument_count * sizeof *context->core.filled);
    return context;
}

/* NULL while the queue is the one hop in the context's block. */
static char *allocated_queue(const ringlet_context *context, int32_t input) {
    const frame_queue *queue = &context->queues[input];
    return queue->capacity > frames_per_step(context->entry, input) ? queue->memory : NULL;
}

static bool grow_queue(ringlet_context *context, int32_t input, int64_t capacity) {
    if (capacity > PTRDIFF_MAX) return false;
    char *memory = calloc((size_t)capacity, (size_t)greatest((int64_t)frame_bytes(context->entry, input), 1));
    if (!memory) return false;
    char *old = allocated_queue(context, input);
    move_waiting(context, input, memory, capacity);
    free(old);
    return true;
}

static bool allow_ahead(ringlet_context *context, int64_t hops, ringlet_error *error) {
    if (hops == RINGLET_ANY_HOPS_AHEAD) context->grow_queue = grow_queue;
    EACH_ARGUMENT (context->entry, index, RINGLET_INPUT) {
        if (hops <= 1 || grow_queue(context, index, hops * frames_per_step(context->entry, index))) continue;
        fail(error, RINGLET_NO_MEMORY,
             "there is not enough memory for inputs that run so far ahead; lower `hops_ahead`");
        return false;
    }
    return true;
}

void ringlet_destroy(ringlet_context *core) {
    hosted_context *context = (hosted_context *)core;
    if (!context) return;
    stop_running(context);
    EACH_ARGUMENT (core->entry, index, RINGLET_INPUT) {
        if (core->queues) free(allocated_queue(core, index));
    }
    system_unmap(context->block, context->block_bytes);
    ringlet_close(context->program);
    free(context);
}

static bool start_context(hosted_context *context, const ringlet_options *options, ringlet_error *error) {
    if (!start_running(context, options, error)) return false;
    if (context->core.entry->signature.kind == RINGLET_PLAIN) return true;
    if (!allow_ahead(&context->core, options->hops_ahead, error)) return false;
    return start_stream(&context->core, options->states, options->state_count, error) == RINGLET_OK;
}

ringlet_context *ringlet_make_context(ringlet_program *program, const char *function, ringlet_kind kind,
                                      const ringlet_options *given, ringlet_error *error) {
    ringlet_options options = {0};
    const char *problem = copy_options(&options, given);
    if (!problem) problem = problem_with(&options, kind);
    if (problem) {
        fail(error, RINGLET_BAD_ARGUMENT, "%s", problem);
        return NULL;
    }
    const ringlet_entry *entry = (const ringlet_entry *)ringlet_describe(program, function, kind, error);
    if (!entry) return NULL;
    hosted_context *context = allocate_context(program, entry, options.state_count > 0);
    if (!context) {
        fail(error, RINGLET_NO_MEMORY, "there is not enough memory for another context");
        return NULL;
    }
    if (start_context(context, &options, error)) return &context->core;
    ringlet_destroy(&context->core);
    return NULL;
}

ringlet_context *ringlet_plain_context(ringlet_program *program, const char *function, ringlet_error *error) {
    return ringlet_make_context(program, function, RINGLET_PLAIN, NULL, error);
}

ringlet_context *ringlet_streaming_context(ringlet_program *program, const char *function,
                                           const ringlet_initial_state *states, size_t state_count,
                                           ringlet_error *error) {
    ringlet_options options = {.size = sizeof options, .states = states, .state_count = state_count};
    return ringlet_make_context(program, function, RINGLET_STREAMING, &options, error);
}
