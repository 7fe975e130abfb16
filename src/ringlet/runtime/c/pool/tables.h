/* The structures that the pool's files share. A place is the CPU (0) or an accelerator. */
#ifndef RINGLET_POOL_TABLES_H
#define RINGLET_POOL_TABLES_H

#include <stdatomic.h>

#include "../core/basics.h"
#include "../module.h"
#include "../system/system.h"
#include "devices.h"
#include "trace.h"

#define MOST_PLACES 8

typedef struct pool pool;
typedef struct worker worker;

/* A task enters a queue at most once in a run, so nothing wraps. */
typedef struct {
    int32_t *tasks;
    int32_t first, end;
} task_queue;

typedef struct {
    const ringlet_device *table; /* NULL for the CPU */
    const char *name;
    void *device, *memory, *weights;
    void *kernels;      /* NULL unless the table has version 2, and the program owns the device and its weights */
    bool has_member;    /* whether those kernels have been told of this run */
    worker *unfinished; /* whose queue has work that nobody has waited for, or NULL */
    int32_t workers;
    task_queue queue;              /* the tasks that only this place can run */
    int64_t own_time, shared_time; /* what this place would take for its queue, and for the shared one */
    int64_t last_end;              /* of a task */
    double copy_time, byte_time;   /* nanoseconds, to or from the host */
} place;

/* Pinned memory that one queue's copies pass through. Only a device of version 2 offers any. */
typedef struct {
    char *memory;
    size_t capacity;
    size_t used; /* by uploads that may still be under way */
} staging;

struct worker {
    _Alignas(ALIGNMENT) pool *pool;
    system_thread thread;
    bool has_thread;
    int32_t number, place;
    int64_t started, busy_until;
    void *queues[MOST_PLACES];
    staging stagings[MOST_PLACES];
    ringlet_error error;
};

typedef struct {
    int32_t waiting; /* for so many tasks */
    int32_t parts, claimed, finished;
    int32_t place;
    uint64_t taken; /* a bit for each part that is claimed */
    int64_t elapsed;
} task_progress;

typedef struct {
    system_mutex mutex;
    atomic_uint valid; /* a bit for each place that has the present contents */
} residence;

typedef struct {
    int32_t task, part, parts;
} job;

struct pool {
    const ringlet_procedure *procedure;
    const ringlet_graph *graph;
    ringlet_options options;
    tracer *trace;
    int64_t process;
    int32_t place_count, worker_count;
    bool may_spin, is_timed, is_trial;
    int32_t trial_place;      /* in a trial: where every shared task goes, or -1 */
    const uint8_t *placement; /* of the shared tasks, once that is settled */
    place places[MOST_PLACES];
    worker *workers; /* the first is whichever thread calls */
    residence *residences;
    int64_t *times; /* nanoseconds, by task and place */
    ringlet_call call;

    /* Under `lock`. */
    _Alignas(ALIGNMENT) atomic_bool lock;
    int32_t unfinished, running, idle;
    bool is_closing;
    int32_t fault;
    task_queue shared, open, skipped; /* `open` has CPU tasks with parts left to claim */
    task_progress *progress;
    ringlet_error error;

    _Alignas(ALIGNMENT) atomic_uint news; /* rises when an idle worker should look again */
    atomic_int sleepers;
    system_mutex sleep_mutex;
    system_condition wake;
};

#endif
