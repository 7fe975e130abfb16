/* The table of functions through which the runtime drives an accelerator. A device plugin fills one in.
 *
 * A function that fails returns NULL or false, and puts the cause and the remedy in `error->message`. None may exit the
 * process. A plugin finds its driver in `start`, with dlopen, so that a program loads where the driver is missing. */
#ifndef RINGLET_DEVICE_H
#define RINGLET_DEVICE_H

#include <stdbool.h>

#include "ringlet.h"

#define RINGLET_DEVICE_VERSION 1

/* How a program's functions are called. The runtime for Windows on x86-64 is built with the convention of ELF here. */
#ifndef RINGLET_CODE
#define RINGLET_CODE
#endif

/* Device memory is a handle from `allocate` and an offset. */
typedef struct ringlet_launch {
    int64_t task;                /* its number among the tasks that the plugin generated code for */
    void *memory, *weights;      /* the same offsets hold in every place */
    int64_t step, phase, length; /* these four are as in ringlet_call */
    int32_t edge;
    /* For version 2, whose kernels take the four above from a ringlet_member instead. */
    void *kernels; /* from `load` */
    void *slots;   /* a persistent tensor lies at its offset plus its member's `slot` in this memory */
} ringlet_launch;

typedef struct ringlet_device {
    int32_t version;
    int32_t workers; /* threads that take tasks for it; with two, one copies while the other computes */

    /* Once for each context. `code` is what the plugin generated, and `weights` the program's, on the host. */
    void *(RINGLET_CODE *start)(const void *code, const char *weights, ringlet_error *error);
    void(RINGLET_CODE *stop)(void *device);
    void *(RINGLET_CODE *allocate)(void *device, size_t bytes, ringlet_error *error);
    void(RINGLET_CODE *release)(void *device, void *memory);

    /* Every worker of the pool gets a queue. A queue is used by one thread at a time, but not always the same one:
     * `bind` is called before each use, for drivers that tie their state to a thread. It may be NULL. */
    void *(RINGLET_CODE *open_queue)(void *device, ringlet_error *error);
    void(RINGLET_CODE *close_queue)(void *queue);
    bool(RINGLET_CODE *bind)(void *queue, ringlet_error *error);

    /* These happen in order, and may return before they are done. Host memory stays untouched until `wait`. */
    bool(RINGLET_CODE *upload)(void *queue, void *memory, size_t offset, const void *host, size_t bytes,
                               ringlet_error *error);
    bool(RINGLET_CODE *download)(void *queue, void *memory, size_t offset, void *host, size_t bytes,
                                 ringlet_error *error);
    bool(RINGLET_CODE *launch)(void *queue, const ringlet_launch *launch, ringlet_error *error);
    bool(RINGLET_CODE *wait)(void *queue, ringlet_error *error);
} ringlet_device;

/* What a kernel knows of the call or the stream that it serves. One for each member of a group, or else just one, lies
 * at the unit's `fault_offset` in `memory`. */
typedef struct ringlet_member {
    int32_t fault; /* a kernel sets it to a RINGLET_FAULT number to fail the run */
    int32_t edge;
    int32_t count; /* of the members that are present */
    int32_t unused;
    int64_t step, phase, length, slot;
} ringlet_member;

/* Version 2. The program owns the device, its kernels and its weights, and all its contexts share them. A device that
 * takes every task runs whole steps: streams keep their states there, and groups step together. After the last task of
 * such a step comes one more launch, whose task is the number of tasks. It fills the unit's outbox.
 *
 * `start` is called once for each program, with `code` NULL. Any thread may call any function, with a queue of its own,
 * and `bind` is not used. */
typedef struct ringlet_device_2 {
    ringlet_device base; /* with version 2 */

    /* Once for each procedure, with what the plugin generated for it. */
    void *(RINGLET_CODE *load)(void *device, const void *code, const char *weights, ringlet_error *error);
    void(RINGLET_CODE *unload)(void *device, void *kernels);

    /* Host memory that the device copies to and from at its best speed. */
    void *(RINGLET_CODE *allocate_host)(void *device, size_t bytes, ringlet_error *error);
    void(RINGLET_CODE *release_host)(void *device, void *memory);

    /* Between the first two, copies and launches are noted and not run. All four may be NULL. */
    bool(RINGLET_CODE *begin_recording)(void *queue, ringlet_error *error);
    void *(RINGLET_CODE *end_recording)(void *queue, ringlet_error *error);
    bool(RINGLET_CODE *replay)(void *queue, void *recording, ringlet_error *error);
    void(RINGLET_CODE *forget)(void *device, void *recording);
} ringlet_device_2;

#endif
