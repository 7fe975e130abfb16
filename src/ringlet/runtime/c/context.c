/* Makes and destroys contexts, and runs plain ones. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "internal.h"

#define MOST_THREADS 1024
#define MOST_OPTION_BYTES 4096

/* Zeroed and aligned. Pages cost nothing until they are touched. */
char *map_memory(const ringlet_procedure *procedure) {
    void *memory =
        mmap(NULL, (size_t)procedure->memory_bytes + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

void unmap_memory(const ringlet_procedure *procedure, char *memory) {
    if (memory) munmap(memory, (size_t)procedure->memory_bytes + 1);
}

void ringlet_destroy(ringlet_context *context) {
    if (!context) return;
    const ringlet_entry *entry = context->entry;
    destroy_pool(context->single_pool);
    destroy_pool(context->batch_pool);
    free(context->trace.events);
    if (entry->signature.kind == RINGLET_STREAMING && context->pointers)
        for (int32_t index = 0; index < entry->signature.argument_count; index++) free(context->pointers[index]);
    unmap_memory(&entry->single, context->single.memory);
    unmap_memory(&entry->batch, context->batch.memory);
    free(context->pointers);
    free(context->filled);
    free(context->warm_image);
    free(context->pending);
    free(context->backlog);
    free(context->set_aside);
    ringlet_close(context->program);
    free(context);
}

static ringlet_context *out_of_memory(ringlet_context *context, ringlet_error *error) {
    ringlet_destroy(context);
    fail(error, RINGLET_NO_MEMORY, "there is not enough memory for another context");
    return NULL;
}

static ringlet_context *new_context(ringlet_program *program, const char *function, ringlet_kind kind,
                                    ringlet_error *error) {
    const ringlet_entry *entry = (const ringlet_entry *)ringlet_describe(program, function, kind, error);
    if (!entry) return NULL;
    ringlet_context *context = calloc(1, sizeof *context);
    if (!context) return out_of_memory(NULL, error);
    atomic_fetch_add(&program->users, 1);
    atomic_flag_clear(&context->busy);
    context->program = program;
    context->entry = entry;
    context->pointers = calloc((size_t)entry->signature.argument_count + 1, sizeof *context->pointers);
    context->filled = calloc((size_t)entry->signature.argument_count + 1, sizeof *context->filled);
    context->single = context->batch =
        (ringlet_call){.weights = program->weights, .arguments = context->pointers, .length = RINGLET_UNKNOWN_LENGTH};
    context->single.memory = map_memory(&entry->single);
    context->batch.memory = entry->batch.steps ? map_memory(&entry->batch) : NULL;
    if (!context->pointers || !context->filled || !context->single.memory ||
        (entry->batch.steps && !context->batch.memory))
        return out_of_memory(context, error);
    /* Touched now, so that the first step has no page faults. */
    memset(context->single.memory, 0, (size_t)entry->single.memory_bytes);
    return context;
}

/* What a stream that cannot start at once needs to hold its first inputs, and then to show all their outputs. */
static bool allocate_backlog(ringlet_context *context) {
    const ringlet_entry *entry = context->entry;
    int64_t steps = backlog_steps(entry);
    for (int32_t index = 0; steps && index < entry->signature.argument_count; index++) {
        const ringlet_argument *argument = &entry->signature.arguments[index];
        if (argument->role != RINGLET_OUTPUT || argument->time_axis < 0) continue;
        ringlet_tensor frames = ringlet_dense(argument, NULL, steps * frames_per_step(entry, index));
        if (!(context->pointers[index] = calloc(ringlet_dense_bytes(&frames) + 1, 1))) return false;
    }
    return !steps || (context->backlog = calloc((size_t)steps, (size_t)entry->single.input_bytes));
}

static ringlet_context *start_stream(ringlet_context *context, const ringlet_initial_state *states, size_t state_count,
                                     ringlet_error *error) {
    const ringlet_entry *entry = context->entry;
    for (size_t number = 0; number < state_count; number++) {
        int32_t index = find_state(entry, states[number].name, &states[number].value, error);
        if (index < 0) {
            ringlet_destroy(context);
            return NULL;
        }
        ringlet_tensor dense = states[number].value;
        make_dense(&dense,
                   context->pointers[index] ? context->pointers[index] : malloc(ringlet_dense_bytes(&dense) + 1));
        if (!(context->pointers[index] = dense.data)) return out_of_memory(context, error);
        copy_tensor(&dense, &states[number].value);
    }
    context->pending = calloc((size_t)entry->single.input_bytes + 1, 1);
    if (!context->pending || !allocate_backlog(context)) return out_of_memory(context, error);
    if (is_late(entry) && !(context->set_aside = calloc(transfer_states(context, NULL, false) + 1, 1)))
        return out_of_memory(context, error);
    rewind_stream(context); /* trial runs leave junk behind */
    if (entry->warm_up_steps && !is_late(entry)) {
        warm_up(context);
        if (!(context->warm_image = malloc(kept_bytes(entry) + 1))) return out_of_memory(context, error);
        pack_kept(context, context->warm_image);
    }
    if (context->single.fault == RINGLET_FAULT_DEVICE) {
        report_fault(context, RINGLET_FAULT_DEVICE, error);
        ringlet_destroy(context);
        return NULL;
    }
    rewind_stream(context);
    return context;
}

ringlet_context *ringlet_make_context(ringlet_program *program, const char *function, ringlet_kind kind,
                                      const ringlet_options *given, ringlet_error *error) {
    ringlet_options options = {0};
    if (given) memcpy(&options, given, given->size < sizeof options ? given->size : sizeof options);
    bool asks_for_more = false;
    for (size_t at = sizeof options; given && at < given->size && given->size <= MOST_OPTION_BYTES; at++)
        asks_for_more |= ((const char *)given)[at] != 0;
    const char *problem =
        given && (!given->size || given->size > MOST_OPTION_BYTES) ? "set `size` to sizeof(ringlet_options)"
        : asks_for_more ? "an option is set that this runtime does not know; use the library that came with the header"
        : options.state_count && !options.states       ? "`states` is NULL; pass the initial states, or a count of 0"
        : options.state_count && kind == RINGLET_PLAIN ? "a plain context takes its states as arguments"
        : options.threads < 0 || options.threads > MOST_THREADS     ? "`threads` must be from 0 to 1024"
        : options.policy < 0 || options.policy > RINGLET_FIRST_COME ? "`policy` must be 0 or a ringlet_policy"
                                                                    : NULL;
    if (problem) return fail(error, RINGLET_BAD_ARGUMENT, "%s", problem), NULL;
    ringlet_context *context = new_context(program, function, kind, error);
    if (context && !start_pools(context, &options, error)) {
        ringlet_destroy(context);
        return NULL;
    }
    return context && kind == RINGLET_STREAMING ? start_stream(context, options.states, options.state_count, error)
                                                : context;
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

ringlet_status enter(ringlet_context *context, ringlet_kind kind, ringlet_error *error) {
    if (!context) return fail(error, RINGLET_BAD_ARGUMENT, "the context is NULL");
    if (context->entry->signature.kind != (int32_t)kind)
        return fail(error, RINGLET_BAD_ARGUMENT, "this call needs a streaming context");
    if (atomic_flag_test_and_set_explicit(&context->busy, memory_order_acquire))
        return fail(error, RINGLET_BUSY, "another thread is using this stream or context; give each thread its own");
    return RINGLET_OK;
}

static ringlet_status execute_plain(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error) {
    const ringlet_signature *signature = &context->entry->signature;
    for (int32_t index = 0; index < signature->argument_count; index++) {
        const ringlet_argument *argument = &signature->arguments[index];
        const ringlet_tensor *tensor = arguments ? arguments[index] : NULL;
        ringlet_tensor roomy;
        if (tensor && argument->varying_axis >= 0) { /* it may still have the size that the last call gave it */
            roomy = *tensor;
            roomy.shape[argument->varying_axis] = argument->shape[argument->varying_axis];
            tensor = &roomy;
        }
        ringlet_status status = check_tensor(argument, tensor, error);
        if (status || (status = check_dense(argument->name, tensor, error))) return status;
        context->pointers[index] = arguments[index]->data;
    }
    context->single.fault = 0;
    run_code(context, &context->entry->single, &context->single);
    if (context->single.fault) return report_fault(context, context->single.fault, error);
    for (int32_t index = 0; index < signature->argument_count; index++) {
        int32_t axis = signature->arguments[index].varying_axis;
        if (axis < 0) continue;
        const char *count = context->single.memory + context->entry->single.arguments[index].offset;
        memcpy(&arguments[index]->shape[axis], count, sizeof(int64_t));
    }
    return RINGLET_OK;
}

ringlet_status ringlet_execute(ringlet_context *context, ringlet_tensor *const *arguments, ringlet_error *error) {
    ringlet_kind kind = context ? (ringlet_kind)context->entry->signature.kind : RINGLET_PLAIN;
    ringlet_status status = enter(context, kind, error);
    if (status) return status;
    return leave(context, (kind == RINGLET_PLAIN ? execute_plain : execute_stream)(context, arguments, error));
}
