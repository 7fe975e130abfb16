/* Starts the accelerators, and moves each block of memory to where it is needed, only when it is not there yet.
 * An accelerator mirrors the host's layout, so a block has the same offset everywhere. */
#ifndef RINGLET_POOL_RESIDENCE_H
#define RINGLET_POOL_RESIDENCE_H

#include "tables.h"

bool start_places(pool *pool, device_set *devices, ringlet_error *error);
void stop_places(pool *pool);
void forget_transients(pool *pool);
bool use_queue(worker *worker, int32_t place);
/* Waits, also after a failure, whose message it then leaves as it is. */
bool finish_queue(worker *worker, int32_t place, bool is_sound);
bool bring_operands(worker *worker, int32_t task);
bool send_results_ahead(worker *worker, int32_t task);
int32_t collect_results(pool *pool);
int64_t transfer_time(const pool *pool, int32_t task, int32_t place);
/* Makes the host's copy of the persistent blocks the only one. If `is_needed`, brings it up to date first. */
bool gather_pool(pool *pool, char *memory, bool is_needed, ringlet_error *error);

#endif
