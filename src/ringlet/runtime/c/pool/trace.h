/* A record of what ran where and when, which any thread may add to. */
#ifndef RINGLET_POOL_TRACE_H
#define RINGLET_POOL_TRACE_H

#include <stdatomic.h>

#include "../tools.h"

#define NO_TASK (-1)

typedef struct {
    ringlet_event *events;
    int64_t capacity;
    _Atomic int64_t count; /* goes on past the capacity */
} tracer;

static inline void record(tracer *trace, ringlet_event event) {
    int64_t slot = atomic_fetch_add(&trace->count, 1);
    if (slot < trace->capacity) trace->events[slot] = event;
}

#endif
