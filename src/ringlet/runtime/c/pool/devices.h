/* The devices of version 2 that a program has started. Each holds the weights and the kernels once, for all contexts.
 */
#ifndef RINGLET_POOL_DEVICES_H
#define RINGLET_POOL_DEVICES_H

#include "../module.h"
#include "../system/system.h"

/* A device, with the kernels of one procedure. */
typedef struct {
    const ringlet_device_2 *table;
    const char *name;
    void *device, *weights, *kernels;
} loaded_code;

typedef struct device_record device_record;

typedef struct {
    const char *weights; /* on the host */
    size_t weight_bytes;
    system_mutex mutex;
    int64_t process; /* that started the devices */
    device_record *records;
} device_set;

void init_devices(device_set *set, const char *weights, size_t weight_bytes);
/* Starts the device and loads the kernels, unless an earlier call has. */
bool load_on_device(device_set *set, const ringlet_attachment *attachment, loaded_code *loaded, ringlet_error *error);
void stop_devices(device_set *set);

/* Both give false. The first puts the device's name in front of the message that it left. */
bool blame_device(const char *name, ringlet_error *error);
bool refuse_after_fork(ringlet_error *error);

#endif
