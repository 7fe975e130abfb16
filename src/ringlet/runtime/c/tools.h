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
/* Runs the context's tasks once, on whatever its memory holds, and writes the nanoseconds that each took. */
void ringlet_tool_profile(ringlet_context *context, int64_t *nanoseconds, int64_t count);
/* Gives a Python tuple of built-in functions. `find` gives a function of Python's by name. The GIL must be held. */
void *ringlet_tool_bind(void *(*find)(const char *name), void *objects);

#pragma GCC visibility pop

#endif
