/* The pool that runs a procedure's tasks on CPU threads and accelerators. This file makes and destroys one, and finds
 * out by trial runs how long each task takes in each place. */
#ifndef RINGLET_POOL_POOL_H
#define RINGLET_POOL_POOL_H

#include "tables.h"

/* `trace` may be NULL. */
pool *make_pool(const ringlet_procedure *procedure, const ringlet_options *options, device_set *devices, tracer *trace,
                ringlet_error *error);
/* Leaves junk in the call's memory. With `placement`, each task then stays in the place that is settled there. */
bool try_out_pool(pool *pool, ringlet_call call, _Atomic(uint8_t *) *placement, ringlet_error *error);
void destroy_pool(pool *pool);

#endif
