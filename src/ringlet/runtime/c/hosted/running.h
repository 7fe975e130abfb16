/* The core's hooks: they run a context's procedures on a pool, or task by task for a trace. */
#ifndef RINGLET_HOSTED_RUNNING_H
#define RINGLET_HOSTED_RUNNING_H

#include "../core/context.h"
#include "../pool/pool.h"
#include "program.h"

/* Every context that this library makes. */
typedef struct {
    ringlet_context core; /* first, so that a pointer to either is a pointer to both */
    ringlet_program *program;
    char *block;
    uint64_t block_bytes;
    pool *single_pool, *batch_pool;
    runner *runner; /* takes the place of the pools where one device runs whole steps */
    resident resident;
    ringlet_options stopping; /* only `should_stop` and its argument */
    int64_t next_poll;
    tracer trace;
    ringlet_error device_error;
} hosted_context;

/* Starts the pools and the trace that the function and the options ask for, and sets the hooks if there are any. */
bool start_running(hosted_context *context, const ringlet_options *options, ringlet_error *error);
/* Also after a start that failed. */
void stop_running(hosted_context *context);

#endif
