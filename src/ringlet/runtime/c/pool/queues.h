/* The three kinds of queue, and the choice of which worker takes which task. Every call needs the pool's lock. */
#ifndef RINGLET_POOL_QUEUES_H
#define RINGLET_POOL_QUEUES_H

#include "tables.h"

void begin_run(pool *pool);
bool has_ready_tasks(const pool *pool);
bool claim(worker *worker, job *job);
void complete(worker *worker, job job, int64_t elapsed);
/* Whether all that waits for a task will be launched after it in the same queue, so that nobody need wait. */
bool stays_in_queue(const pool *pool, int32_t task, int32_t place);
bool is_followed_in_place(const pool *pool, int32_t task, int32_t place);

#endif
