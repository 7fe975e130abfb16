/* The table of functions through which the runtime drives an accelerator. A device plugin fills one in.
 *
 * A function that fails returns NULL or false, and puts the cause and the remedy in `error->message`. None may exit the
 * process. A plugin finds its driver in `start`, with dlopen, so that a program loads where the driver is missing. */
#ifndef RINGLET_DEVICE_H
#define RINGLET_DEVICE_H

#include <stdbool.h>

#include "ringlet.h"

#define RINGLET_DEVICE_VERSION 1

/* Device memory is a handle from `allocate` and an offset. */
typedef struct ringlet_launch {
    int64_t task;                /* its number among the tasks that the plugin generated code for */
    void *memory, *weights;      /* the same offsets hold in every place */
    int64_t step, phase, length; /* these four are as in ringlet_call */
    int32_t edge;
} ringlet_launch;

typedef struct ringlet_device {
    int32_t version;
    int32_t workers; /* threads that take tasks for it; with two, one copies while the other computes */

    /* Once for each context. `code` is what the plugin generated, and `weights` the program's, on the host. */
    void *(*start)(const void *code, const char *weights, ringlet_error *error);
    void (*stop)(void *device);
    void *(*allocate)(void *device, size_t bytes, ringlet_error *error);
    void (*release)(void *device, void *memory);

    /* Every worker of the pool gets a queue. A queue is used by one thread at a time, but not always the same one:
     * `bind` is called before each use, for drivers that tie their state to a thread. It may be NULL. */
    void *(*open_queue)(void *device, ringlet_error *error);
    void (*close_queue)(void *queue);
    bool (*bind)(void *queue, ringlet_error *error);

    /* These happen in order, and may return before they are done. Host memory stays untouched until `wait`. */
    bool (*upload)(void *queue, void *memory, size_t offset, const void *host, size_t bytes, ringlet_error *error);
    bool (*download)(void *queue, void *memory, size_t offset, void *host, size_t bytes, ringlet_error *error);
    bool (*launch)(void *queue, const ringlet_launch *launch, ringlet_error *error);
    bool (*wait)(void *queue, ringlet_error *error);
} ringlet_device;

#endif
