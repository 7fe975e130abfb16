/* Calls for Ringlet's own Python package. They are not part of the public interface. */
#ifndef RINGLET_TOOLS_H
#define RINGLET_TOOLS_H

#include "ringlet.h"

#pragma GCC visibility push(default)

/* A task, or a copy of so many bytes to a place (negative: from it). Times are in nanoseconds. */
typedef struct ringlet_event {
    int32_t task, worker, place;
    int64_t bytes, start, duration;
} ringlet_event;

const ringlet_event *ringlet_tool_events(const ringlet_context *context, int64_t *count);
/* The whole file, and the JSON report inside it. */
const char *ringlet_tool_file(const ringlet_program *program, size_t *size);
const char *ringlet_tool_report(const ringlet_program *program, size_t *size);
/* Frames of an input that wait for the rest of their hop. */
int64_t ringlet_tool_pending(const ringlet_context *context, int32_t argument);
/* Runs the context's tasks once, on whatever its memory holds, and writes the nanoseconds that each took. */
void ringlet_tool_profile(ringlet_context *context, int64_t *nanoseconds, int64_t count);

#pragma GCC visibility pop

#endif
