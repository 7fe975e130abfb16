/* What each worker does: claims a task, runs it, and sleeps when there is none. The calling thread is one of them. */
#ifndef RINGLET_POOL_WORKERS_H
#define RINGLET_POOL_WORKERS_H

#include "tables.h"

void lock_pool(pool *pool);
void unlock_pool(pool *pool);
/* After `news` has risen. */
void wake_sleepers(pool *pool);
/* The life of a worker's thread. */
void serve(void *worker);
/* Runs the procedure once. The error is set if the call's fault becomes RINGLET_FAULT_DEVICE. */
void run_pool(pool *pool, ringlet_call *call, ringlet_error *error);
/* Asks `should_stop`, if it is time. `next_poll` starts as 0. */
bool is_told_to_stop(const ringlet_options *options, int64_t *next_poll);

#endif
