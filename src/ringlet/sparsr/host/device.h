/* The process's one device: whether it is there, and who is using it. */
#ifndef DEVICE_H
#define DEVICE_H

#include <stdbool.h>

#include "sparsr_backend.h"

/* One for each function of the API. */
typedef struct caller {
    const char *name;
    bool has_reported_absence;
} caller;

void device_initialise(caller *from);

/* Locks the device and gives its backend; or says why there is none, and gives NULL with the device unlocked. */
const sparsr_backend *device_enter(caller *from);

/* Unlocks the device. True unless there is a failure, after which the device counts as lost. */
bool device_leave(caller *from, sparsr_failure failure);

/* These two go between entering and leaving, and let other threads use the device while they wait. */
sparsr_failure device_wait_for_batch(caller *from);
/* While a batch runs, this one joins a queue. It waits only if that is full. */
sparsr_failure device_start(caller *from, uint32_t address);

uint32_t device_status(caller *from);

#endif
