#include "slots.h"

#include <stdlib.h>

#include "../core/basics.h"
#include "../core/errors.h"

/* Inputs come first in a stream's memory, and need no room in a slot. */
static int64_t slot_bytes(const ringlet_entry *entry) {
    return greatest(entry->single.persistent_bytes - entry->single.input_bytes, ALIGNMENT);
}

void init_slots(slot_store *store) { system_init_mutex(&store->mutex); }

void destroy_slots(slot_store *store) {
    const runner *any = store->shared[0];
    if (store->memory && any->process == system_process_id())
        any->code.table->base.release(any->code.device, store->memory);
    for (int number = 0; number < SHARED_RUNNERS; number++) destroy_runner(store->shared[number]);
    free(store->free_slots);
}

static void add_runner(slot_store *store, runner *added) {
    use_slots(added, store->memory);
    added->next = store->runners;
    store->runners = added;
}

void join_slots(slot_store *store, runner *added) {
    system_lock(&store->mutex);
    add_runner(store, added);
    system_unlock(&store->mutex);
}

void leave_slots(slot_store *store, const runner *removed) {
    system_lock(&store->mutex);
    runner **link = &store->runners;
    while (*link != removed) link = &(*link)->next;
    *link = removed->next;
    system_unlock(&store->mutex);
}

/* By way of the host, since that is all that a device's table offers. */
static bool copy_memory(const runner *by, void *from, void *to, char *buffer, size_t bytes, ringlet_error *error) {
    const ringlet_device *table = &by->code.table->base;
    return !bytes || (table->download(by->queue, from, 0, buffer, bytes, error) && table->wait(by->queue, error) &&
                      table->upload(by->queue, to, 0, buffer, bytes, error) && table->wait(by->queue, error));
}

/* No step may run meanwhile. */
static bool move_to_larger(slot_store *store, int64_t capacity, char *buffer, ringlet_error *error) {
    const runner *any = store->shared[0];
    const ringlet_device *table = &any->code.table->base;
    int64_t each = slot_bytes(any->entry);
    void *larger = table->allocate(any->code.device, (size_t)(capacity * each), error);
    if (!larger) return blame_device(any->code.name, error);
    if (!copy_memory(any, store->memory, larger, buffer, (size_t)(store->capacity * each), error)) {
        table->release(any->code.device, larger);
        return blame_device(any->code.name, error);
    }
    for (runner *user = store->runners; user; user = user->next) use_slots(user, larger);
    if (store->memory) table->release(any->code.device, store->memory);
    store->memory = larger;
    for (int64_t number = capacity - 1; number >= store->capacity; number--)
        store->free_slots[store->free_count++] = number;
    store->capacity = capacity;
    return true;
}

static bool grow(slot_store *store, const ringlet_entry *entry, ringlet_error *error) {
    int64_t capacity = greatest(2 * store->capacity, 1);
    int64_t *free_slots = realloc(store->free_slots, (size_t)capacity * sizeof *free_slots);
    if (free_slots) store->free_slots = free_slots;
    char *buffer = free_slots ? malloc((size_t)(store->capacity * slot_bytes(entry)) + 1) : NULL;
    if (!buffer) {
        fail(error, RINGLET_NO_MEMORY, "there is not enough memory for another stream");
        return false;
    }
    for (runner *user = store->runners; user; user = user->next) system_lock(&user->mutex);
    bool is_sound = move_to_larger(store, capacity, buffer, error);
    for (runner *user = store->runners; user; user = user->next) system_unlock(&user->mutex);
    free(buffer);
    return is_sound;
}

static runner *shared_runner(slot_store *store, int64_t number, device_set *devices, const ringlet_entry *entry,
                             ringlet_error *error) {
    runner **shared = &store->shared[number % SHARED_RUNNERS];
    if (*shared) return (*shared)->process == system_process_id() || refuse_after_fork(error) ? *shared : NULL;
    *shared = make_runner(devices, entry, &entry->single, error);
    if (*shared) add_runner(store, *shared);
    return *shared;
}

runner *take_slot(slot_store *store, device_set *devices, const ringlet_entry *entry, resident *stream,
                  ringlet_error *error) {
    system_lock(&store->mutex);
    runner *found = NULL;
    if (shared_runner(store, 0, devices, entry, error) && (store->free_count || grow(store, entry, error))) {
        int64_t number = store->free_slots[store->free_count - 1];
        stream->slot = number * slot_bytes(entry) - entry->single.input_bytes;
        found = shared_runner(store, number, devices, entry, error);
    }
    if (found) store->free_count--;
    system_unlock(&store->mutex);
    return found;
}

void return_slot(slot_store *store, const ringlet_entry *entry, const resident *stream) {
    system_lock(&store->mutex);
    store->free_slots[store->free_count++] = (stream->slot + entry->single.input_bytes) / slot_bytes(entry);
    system_unlock(&store->mutex);
}
