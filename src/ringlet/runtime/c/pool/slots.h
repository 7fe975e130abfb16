/* The memory on a device in which the streams of one function keep their persistent tensors, one to a slot. */
#ifndef RINGLET_POOL_SLOTS_H
#define RINGLET_POOL_SLOTS_H

#include "runner.h"

#define SHARED_RUNNERS 4 /* for single steps; streams that have the same one take turns */

typedef struct {
    system_mutex mutex;
    void *memory;
    int64_t capacity, free_count;
    int64_t *free_slots;
    runner *runners; /* all that use this memory */
    runner *shared[SHARED_RUNNERS];
} slot_store;

/* The store holds zeros. */
void init_slots(slot_store *store);
void destroy_slots(slot_store *store);

/* Sets the stream's slot, and gives the runner for its single steps, which stays the store's. NULL on failure. */
runner *take_slot(slot_store *store, device_set *devices, const ringlet_entry *entry, resident *stream,
                  ringlet_error *error);
void return_slot(slot_store *store, const ringlet_entry *entry, const resident *stream);

/* For a group's runner. */
void join_slots(slot_store *store, runner *added);
void leave_slots(slot_store *store, const runner *removed);

#endif
