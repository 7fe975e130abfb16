/* Runs a whole procedure on the device that takes all its tasks: one recording of copies and kernels, and one wait. */
#ifndef RINGLET_POOL_RUNNER_H
#define RINGLET_POOL_RUNNER_H

#include "devices.h"
#include "trace.h"

#define RECORDED_SIZES 16 /* a group that is not full copies its members in so many equal shares */

/* A call or a stream, as a runner sees it. */
typedef struct {
    ringlet_call *call;
    int64_t slot;      /* the offset of its persistent tensors in the slots */
    bool is_on_device; /* whether the slot holds them, and not the call's memory */
} resident;

/* It has a queue and scratch memory of its own. Whoever uses it holds its mutex. */
typedef struct runner {
    const ringlet_entry *entry;
    const ringlet_procedure *procedure;
    loaded_code code;
    int64_t process;
    system_mutex mutex;
    void *queue, *memory;
    void *slots; /* NULL for a plain function */
    char *staging;
    void *recordings[2][RECORDED_SIZES + 1]; /* by `edge`, and by the shares that the members fill */
    struct runner *next;                     /* among those that use the same slots */
} runner;

/* Whether a procedure is run in this way, and not by a pool. */
bool runs_whole(const ringlet_procedure *procedure);

runner *make_runner(device_set *devices, const ringlet_entry *entry, const ringlet_procedure *procedure,
                    ringlet_error *error);
void destroy_runner(runner *self);
/* Its recordings name the old slots, and are dropped. */
void use_slots(runner *self, void *slots);

/* Sets the fault of each call whose data is bad. False if the device failed. `trace` may be NULL. */
bool run_whole(runner *self, resident *const *members, int64_t count, tracer *trace, ringlet_error *error);
/* Copies a stream's persistent tensors from its slot to its own memory. */
bool fetch_slot(runner *self, const resident *stream, ringlet_error *error);

#endif
