#include "running.h"

#include <stdlib.h>

#include "../pool/residence.h"
#include "../pool/workers.h"

static void run_traced(tracer *trace, const ringlet_procedure *procedure, ringlet_call *call) {
    int32_t left_out = call->edge ? RINGLET_WHEN_STEADY : RINGLET_WHEN_EDGE;
    for (int32_t task = 0; task < procedure->task_count; task++) {
        if (procedure->tasks[task].when == left_out) continue;
        int64_t start = system_nanoseconds();
        procedure->tasks[task].run(call, 0, 1);
        record(trace, (ringlet_event){.task = task, .start = start, .duration = system_nanoseconds() - start});
    }
}

static void run_on_device(hosted_context *context) {
    tracer *trace = context->core.is_traced ? &context->trace : NULL;
    resident *alone = &context->resident;
    system_lock(&context->runner->mutex);
    if (!run_whole(context->runner, &alone, 1, trace, &context->device_error))
        alone->call->fault = RINGLET_FAULT_DEVICE;
    system_unlock(&context->runner->mutex);
}

static bool leave_slot(hosted_context *context, bool is_needed) {
    bool is_sound = true;
    if (is_needed && context->resident.is_on_device) {
        system_lock(&context->runner->mutex);
        is_sound = fetch_slot(context->runner, &context->resident, &context->device_error);
        system_unlock(&context->runner->mutex);
    }
    if (is_sound) context->resident.is_on_device = false;
    return is_sound;
}

static void run_procedure(ringlet_context *core, const ringlet_procedure *procedure, ringlet_call *call) {
    hosted_context *context = (hosted_context *)core;
    if (context->runner) {
        run_on_device(context);
        return;
    }
    pool *pool = call == &core->single ? context->single_pool : context->batch_pool;
    if (pool && !core->is_confined)
        run_pool(pool, call, &context->device_error);
    else if (core->is_traced)
        run_traced(&context->trace, procedure, call);
    else
        procedure->run(call);
}

static bool gather(ringlet_context *core, bool is_needed) {
    hosted_context *context = (hosted_context *)core;
    if (context->runner) return leave_slot(context, is_needed);
    if (!context->single_pool) return true;
    return gather_pool(context->single_pool, core->single.memory, is_needed, &context->device_error);
}

static const char *device_failure(const ringlet_context *core) {
    return ((const hosted_context *)core)->device_error.message;
}

static const context_hooks HOOKS = {.run = run_procedure, .gather = gather, .device_failure = device_failure};

/* A confined context may be on any thread of its group. */
static int RINGLET_CODE must_stop(void *watcher) {
    hosted_context *context = watcher;
    return !context->core.is_confined && is_told_to_stop(&context->stopping, &context->next_poll);
}

static void watch_loops(hosted_context *context, const ringlet_options *options) {
    context->stopping.should_stop = options->should_stop;
    context->stopping.stop_argument = options->stop_argument;
    context->core.single.must_stop = context->core.batch.must_stop = must_stop;
    context->core.single.watcher = context->core.batch.watcher = context;
}

static bool start_trace(hosted_context *context, int32_t capacity, ringlet_error *error) {
    context->trace.events = calloc((size_t)capacity, sizeof *context->trace.events);
    if (!context->trace.events) {
        fail(error, RINGLET_NO_MEMORY, "there is not enough memory for the trace");
        return false;
    }
    context->trace.capacity = capacity;
    context->core.is_traced = true;
    return true;
}

static bool wants_pool(const ringlet_procedure *procedure, const ringlet_options *options) {
    const ringlet_graph *graph = procedure->graph;
    if (!graph) return false;
    bool uses_devices = graph->device_count && !options->cpu_only;
    int32_t threads = options->threads ? options->threads : graph->threads;
    return uses_devices || threads > 1;
}

/* Leaves `started` alone if the procedure needs no pool. */
static bool start_pool(hosted_context *context, const ringlet_procedure *procedure, const ringlet_options *options,
                       pool **started, ringlet_error *error) {
    if (!wants_pool(procedure, options)) return true;
    tracer *trace = context->core.is_traced ? &context->trace : NULL;
    *started = make_pool(procedure, options, &context->program->devices, trace, &context->device_error);
    if (!*started && error) *error = context->device_error;
    return *started != NULL;
}

/* The trials of a plain function need arguments, for which zeros stand in. */
static bool try_out_plain(hosted_context *context) {
    const ringlet_graph *graph = context->core.entry->single.graph;
    if (!graph->device_count) return true;
    char *zeros = calloc((size_t)graph->device_bytes, 1);
    if (!zeros) {
        fail(&context->device_error, RINGLET_NO_MEMORY, "there is not enough memory for a trial run");
        return false;
    }
    for (const ringlet_block *block = graph->blocks; block < graph->blocks + graph->block_count; block++)
        if (block->argument >= 0) context->core.pointers[block->argument] = zeros + block->offset;
    bool is_sound = try_out_pool(context->single_pool, context->core.single, NULL, &context->device_error);
    free(zeros);
    return is_sound;
}

static bool try_out(hosted_context *context) {
    const ringlet_entry *entry = context->core.entry;
    if (entry->signature.kind == RINGLET_PLAIN) return try_out_plain(context);
    const ringlet_program *program = context->program;
    _Atomic(uint8_t *) *placement = &program->placements[entry - program->module->entries];
    return try_out_pool(context->single_pool, context->core.single, placement, &context->device_error);
}

static bool start_runner(hosted_context *context, ringlet_error *error) {
    const ringlet_entry *entry = context->core.entry;
    ringlet_program *program = context->program;
    ringlet_error *cause = &context->device_error;
    context->resident.call = &context->core.single;
    context->core.hooks = &HOOKS;
    if (entry->signature.kind == RINGLET_PLAIN)
        context->runner = make_runner(&program->devices, entry, &entry->single, cause);
    else
        context->runner = take_slot(slots_of(program, entry), &program->devices, entry, &context->resident, cause);
    if (!context->runner && error) *error = *cause;
    return context->runner != NULL;
}

bool start_running(hosted_context *context, const ringlet_options *options, ringlet_error *error) {
    const ringlet_entry *entry = context->core.entry;
    if (options->should_stop) watch_loops(context, options);
    if (options->trace_events && !start_trace(context, options->trace_events, error)) return false;
    if (options->cpu_only && !entry->single.run) {
        fail(error, RINGLET_BAD_ARGUMENT, "the program has code that only an accelerator can run");
        return false;
    }
    if (runs_whole(&entry->single) && !options->cpu_only) return start_runner(context, error);
    if (!start_pool(context, &entry->single, options, &context->single_pool, error)) return false;
    if (!start_pool(context, &entry->batch, options, &context->batch_pool, error)) return false;
    if (context->core.is_traced || context->single_pool || context->batch_pool) context->core.hooks = &HOOKS;
    if (!context->single_pool) return true;
    if (try_out(context) && abandon_device_copies(&context->core)) return true;
    if (error) *error = context->device_error;
    return false;
}

void stop_running(hosted_context *context) {
    const ringlet_entry *entry = context->core.entry;
    if (entry->signature.kind == RINGLET_PLAIN)
        destroy_runner(context->runner);
    else if (context->runner)
        return_slot(slots_of(context->program, entry), entry, &context->resident);
    destroy_pool(context->single_pool);
    destroy_pool(context->batch_pool);
    free(context->trace.events);
}
