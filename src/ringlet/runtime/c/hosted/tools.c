#include "../tools.h"

#include "running.h"

const ringlet_event *ringlet_tool_events(const ringlet_context *context, int64_t *count) {
    const tracer *trace = &((const hosted_context *)context)->trace;
    *count = least(trace->count, trace->capacity);
    return trace->events;
}

const char *ringlet_tool_file(const ringlet_program *program, size_t *size) {
    *size = program->file_size;
    return program->file;
}

const char *ringlet_tool_report(const ringlet_program *program, size_t *size) {
    *size = program->report_size;
    return program->report;
}

void ringlet_tool_profile(ringlet_context *context, int64_t *nanoseconds, int64_t count) {
    const ringlet_procedure *procedure = &context->entry->single;
    bring_home(context);
    float_mode mode = enter_float_mode();
    context->single.edge = 0;
    int64_t before = system_nanoseconds();
    int64_t last = system_nanoseconds();
    int64_t overhead = last - before;
    for (int64_t task = 0; task < procedure->task_count; task++) {
        if (procedure->tasks[task].run) procedure->tasks[task].run(&context->single, 0, 1);
        int64_t now = system_nanoseconds();
        if (task < count) nanoseconds[task] = now - last - overhead;
        last = now;
    }
    context->single.phase++;
    set_float_mode(mode);
}
