#include "devices.h"

#include <stdlib.h>

#include "../core/basics.h"
#include "../core/errors.h"

struct device_record {
    device_record *next;
    const void *code;
    loaded_code loaded;
    bool owns_device; /* true for the oldest record of each device */
};

bool blame_device(const char *name, ringlet_error *error) {
    ringlet_error own = *error;
    own.message[sizeof own.message - 1] = 0;
    fail(error, RINGLET_DEVICE_FAILED, "device '%s': %s", name, own.message);
    return false;
}

bool refuse_after_fork(ringlet_error *error) {
    fail(error, RINGLET_DEVICE_FAILED,
         "a device cannot be used after a fork; open the program and make its contexts in the process that uses them");
    return false;
}

void init_devices(device_set *set, const char *weights, size_t weight_bytes) {
    *set = (device_set){.weights = weights, .weight_bytes = weight_bytes};
    system_init_mutex(&set->mutex);
}

static bool upload_weights(const device_set *set, loaded_code *loaded, ringlet_error *error) {
    const ringlet_device *table = &loaded->table->base;
    loaded->weights = table->allocate(loaded->device, set->weight_bytes + ALIGNMENT, error);
    void *queue = loaded->weights ? table->open_queue(loaded->device, error) : NULL;
    if (!queue) return false;
    bool is_sound = table->upload(queue, loaded->weights, 0, set->weights, set->weight_bytes, error);
    is_sound = is_sound && table->wait(queue, error);
    table->close_queue(queue);
    return is_sound;
}

static void discard(device_record *record) {
    const loaded_code *loaded = &record->loaded;
    if (loaded->kernels) loaded->table->unload(loaded->device, loaded->kernels);
    if (record->owns_device && loaded->weights) loaded->table->base.release(loaded->device, loaded->weights);
    if (record->owns_device && loaded->device) loaded->table->base.stop(loaded->device);
    free(record);
}

static device_record *add_record(device_set *set, const ringlet_attachment *attachment, ringlet_error *error) {
    device_record *record = calloc(1, sizeof *record);
    if (!record) {
        fail(error, RINGLET_NO_MEMORY, "there is not enough memory to start a device");
        return NULL;
    }
    loaded_code *loaded = &record->loaded;
    *loaded = (loaded_code){.table = (const ringlet_device_2 *)attachment->table, .name = attachment->name};
    for (const device_record *other = set->records; other; other = other->next) {
        if (other->loaded.table != loaded->table) continue;
        loaded->device = other->loaded.device;
        loaded->weights = other->loaded.weights;
    }
    record->owns_device = !loaded->device;
    if (record->owns_device) loaded->device = loaded->table->base.start(NULL, set->weights, error);
    if (loaded->device) loaded->kernels = loaded->table->load(loaded->device, attachment->code, set->weights, error);
    if (!loaded->kernels || (record->owns_device && !upload_weights(set, loaded, error))) {
        blame_device(loaded->name, error);
        discard(record);
        return NULL;
    }
    record->code = attachment->code;
    record->next = set->records;
    set->records = record;
    set->process = system_process_id();
    return record;
}

bool load_on_device(device_set *set, const ringlet_attachment *attachment, loaded_code *loaded, ringlet_error *error) {
    system_lock(&set->mutex);
    device_record *record = set->records;
    if (record && set->process != system_process_id()) {
        system_unlock(&set->mutex);
        return refuse_after_fork(error);
    }
    while (record && record->code != attachment->code) record = record->next;
    if (!record) record = add_record(set, attachment, error);
    if (record) *loaded = record->loaded;
    system_unlock(&set->mutex);
    return record != NULL;
}

void stop_devices(device_set *set) {
    while (set->records && set->process == system_process_id()) { /* after a fork they are the parent's */
        device_record *newest = set->records;
        set->records = newest->next;
        discard(newest);
    }
}
