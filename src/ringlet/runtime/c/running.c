/* Runs a context's procedures: as straight-line code, task by task for a trace or a profile, or on a pool. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <time.h>

#include "internal.h"

int64_t nanoseconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void record(tracer *trace, ringlet_event event) {
    int64_t slot = atomic_fetch_add(&trace->count, 1);
    if (slot < trace->capacity) trace->events[slot] = event;
}

void run_slowly(ringlet_context *context, const ringlet_procedure *procedure, ringlet_call *call) {
    pool *pool = call == &context->single ? context->single_pool : context->batch_pool;
    if (pool) {
        run_pool(pool, call, &context->device_error);
        return;
    }
    if (!context->trace.events) {
        procedure->run(call);
        return;
    }
    for (int32_t task = 0; task < procedure->task_count; task++) {
        if (procedure->tasks[task].when == (call->edge ? RINGLET_WHEN_STEADY : RINGLET_WHEN_EDGE)) continue;
        int64_t start = nanoseconds_now();
        procedure->tasks[task].run(call, 0, 1);
        record(&context->trace, (ringlet_event){task, 0, 0, 0, start, nanoseconds_now() - start});
    }
}

bool gather(ringlet_context *context, bool is_needed) {
    if (!context->single_pool ||
        gather_pool(context->single_pool, context->single.memory, is_needed, &context->device_error))
        return true;
    context->single.fault = RINGLET_FAULT_DEVICE;
    return false;
}

static bool wants_pool(const ringlet_procedure *procedure, const ringlet_options *options) {
    const ringlet_graph *graph = procedure->graph;
    return graph &&
           ((graph->device_count && !options->cpu_only) || (options->threads ? options->threads : graph->threads) > 1);
}

/* The trials of a plain function need arguments, for which zeros stand in. */
static bool try_out(ringlet_context *context, ringlet_error *error) {
    const ringlet_entry *entry = context->entry;
    const ringlet_graph *graph = entry->single.graph;
    if (entry->signature.kind == RINGLET_STREAMING)
        return try_out_pool(context->single_pool, context->single,
                            &context->program->placements[entry - context->program->module->entries], error);
    char *zeros = graph->device_count ? calloc((size_t)graph->device_bytes, 1) : NULL;
    if (!zeros)
        return !graph->device_count || !fail(error, RINGLET_NO_MEMORY, "there is not enough memory for a trial run");
    for (const ringlet_block *block = graph->blocks; block < graph->blocks + graph->block_count; block++)
        if (block->argument >= 0) context->pointers[block->argument] = zeros + block->offset;
    bool is_sound = try_out_pool(context->single_pool, context->single, NULL, error);
    free(zeros);
    return is_sound;
}

bool start_pools(ringlet_context *context, const ringlet_options *options, ringlet_error *error) {
    const ringlet_entry *entry = context->entry;
    const ringlet_program *program = context->program;
    context->trace.capacity = options->trace_events;
    if (options->trace_events &&
        !(context->trace.events = calloc((size_t)options->trace_events, sizeof(ringlet_event))))
        return !fail(error, RINGLET_NO_MEMORY, "there is not enough memory for the trace");
    tracer *trace = context->trace.events ? &context->trace : NULL;
    if (options->cpu_only && !entry->single.run)
        return !fail(error, RINGLET_BAD_ARGUMENT, "the program has code that only an accelerator can run");
    const ringlet_procedure *procedures[] = {&entry->single, &entry->batch};
    pool **pools[] = {&context->single_pool, &context->batch_pool};
    for (int index = 0; index < 2; index++)
        if (wants_pool(procedures[index], options) &&
            !(*pools[index] =
                  make_pool(procedures[index], options, program->weights, program->weight_bytes, trace, error)))
            return false;
    context->is_slow = trace || context->single_pool || context->batch_pool;
    if (context->single_pool && !try_out(context, &context->device_error)) {
        if (error) *error = context->device_error;
        return false;
    }
    return gather(context, false);
}

const char *ringlet_device_at(const ringlet_signature *signature, int32_t index) {
    const ringlet_graph *graph = signature ? ((const ringlet_entry *)signature)->single.graph : NULL;
    return graph && index >= 0 && index < graph->device_count ? graph->devices[index].name : NULL;
}

const ringlet_event *ringlet_tool_events(const ringlet_context *context, int64_t *count) {
    *count = least(context->trace.count, context->trace.capacity);
    return context->trace.events;
}

void ringlet_tool_profile(ringlet_context *context, int64_t *nanoseconds, int64_t count) {
    const ringlet_procedure *procedure = &context->entry->single;
    gather(context, true);
    float_mode mode = enter_float_mode();
    context->single.edge = 0;
    int64_t before = nanoseconds_now(), last = nanoseconds_now(), overhead = last - before;
    for (int64_t task = 0; task < procedure->task_count; task++) {
        if (procedure->tasks[task].run) procedure->tasks[task].run(&context->single, 0, 1);
        int64_t now = nanoseconds_now();
        if (task < count) nanoseconds[task] = now - last - overhead;
        last = now;
    }
    context->single.phase++;
    set_float_mode(mode);
}
