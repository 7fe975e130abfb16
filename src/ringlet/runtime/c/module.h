/* What generated code exports to the runtime. These layouts are part of the program file format. */
#ifndef RINGLET_MODULE_H
#define RINGLET_MODULE_H

#include "device.h"

#define RINGLET_UNKNOWN_LENGTH ((int64_t)1 << 46)

/* Those below RINGLET_FAULT_DEVICE lie in the data. */
enum {
    RINGLET_FAULT_HIDDEN_ROW = -3,
    RINGLET_FAULT_ENDLESS = -2,
    RINGLET_FAULT_LOOP_SIZE = -1,
    RINGLET_FAULT_INDEX = 1,
    RINGLET_FAULT_DIVISION = 2,
    RINGLET_FAULT_ROUTINE,
    RINGLET_FAULT_DEVICE,
    RINGLET_FAULT_STOPPED
};

typedef struct ringlet_call {
    char *memory;
    const char *weights;
    void *const *arguments; /* of a plain function */
    int64_t step;           /* counts from the first step of the warm-up */
    int64_t phase;          /* calls since every ring was at its start */
    int64_t length;         /* of the signal, or RINGLET_UNKNOWN_LENGTH */
    int32_t edge;           /* whether the step is near the start or the end of the signal */
    int32_t fault;
    struct ringlet_call *const *members; /* of a group: one for each of its places, the real streams first */
    int64_t member_count;
    int(RINGLET_CODE *must_stop)(void *watcher); /* asked now and then by a loop that data ends; may be NULL */
    void *watcher;
    int32_t has_same_controls; /* as the last whole run in this memory, so that what follows from them alone stands */
} ringlet_call;

/* Lies at `offset + phase % cycle * advance` in the context's memory. */
typedef struct ringlet_buffer {
    int64_t offset, cycle, advance;
    int32_t type, rank;
    const int64_t *shape, *strides;
} ringlet_buffer;

enum { RINGLET_WHEN_ALWAYS, RINGLET_WHEN_EDGE, RINGLET_WHEN_STEADY };
enum { RINGLET_BLOCK_GIVEN = 1, RINGLET_BLOCK_PERSISTENT = 2, RINGLET_BLOCK_RESULT = 4 };

/* A tensor's memory, which moves between places as a whole. An argument has its offset only on accelerators. */
typedef struct ringlet_block {
    int64_t offset, bytes;
    int32_t argument, flags; /* the argument is -1 for a block in the context's memory */
} ringlet_block;

typedef struct ringlet_access {
    int32_t block, is_written;
} ringlet_access;

/* Only `run` and `when` matter in a procedure without a graph. */
typedef struct ringlet_task {
    void(RINGLET_CODE *run)(ringlet_call *call, intptr_t part, intptr_t parts); /* the parts are independent */
    int32_t when, parts;
    uint32_t places; /* bit 0 for the CPU, and one for each of the graph's devices */
    int32_t predecessor_count, successor_count, access_count;
    const int32_t *successors;
    const ringlet_access *accesses;
} ringlet_task;

typedef struct ringlet_attachment {
    const char *name;
    const ringlet_device *table;
    const void *code;
} ringlet_attachment;

typedef struct ringlet_graph {
    int32_t threads, policy;
    int64_t device_count, block_count;
    const ringlet_attachment *devices;
    const ringlet_block *blocks;
    int64_t device_bytes;
    int64_t fault_offset,
        can_fail; /* of the int32 in which an accelerator's kernels note a fault, and whether any can */
    /* These exist only where a device has a table of version 2. */
    int64_t runs_whole; /* whether the only device takes every task, and the CPU none */
    /* A stream's outbox holds its result blocks one after another, each from a multiple of 8 bytes. */
    int64_t outbox_offset, outbox_bytes;
} ringlet_graph;

/* Memory holds the inputs, then the persistent tensors, which last between steps, then the arena. */
typedef struct ringlet_procedure {
    void(RINGLET_CODE *run)(
        ringlet_call *call);    /* does what the tasks do, in order; NULL if the CPU cannot run them all */
    const ringlet_graph *graph; /* NULL unless threads or devices share the tasks */
    const ringlet_task *tasks;
    int64_t task_count;
    int64_t steps; /* per call; 0 if the procedure is absent */
    int64_t input_bytes, persistent_bytes, memory_bytes;
    const ringlet_buffer *arguments;  /* rank -1 for a state with no single view */
    const ringlet_buffer *remembered; /* what a stream saves: the histories of the rings, and held tensors */
} ringlet_procedure;

/* The newest `history` frames of a remembered ring, whose first axis is time, are part of a state. */
typedef struct ringlet_piece {
    int64_t argument, remembered;
    int64_t history, frames;
    int64_t offset; /* with the strides: where in the dense state, in elements */
    const int64_t *strides;
} ringlet_piece;

/* An axis of an argument whose size varies. The argument's shape has its capacity. */
typedef struct ringlet_extent {
    int32_t argument, axis;
    int64_t least;
    /* Of its int64 count in each procedure's memory. Axes that share a size share it. */
    int64_t offset, batch_offset, dry_run_offset;
    const char *name;             /* of an input's size, for messages */
    int64_t growth;               /* the entries that each step adds to a state, which has no count; otherwise 0 */
} ringlet_extent;

/* A call fails with the message unless it leaves the bool at this offset true. */
typedef struct ringlet_condition {
    int64_t offset, dry_run_offset;
    const char *message;
} ringlet_condition;

/* A remembered ring that has room for the whole signal. Only its newest frames, those of the steps so far, are real. */
typedef struct ringlet_growth {
    int64_t axis, frames; /* for each step; 0 for a tensor that does not grow */
} ringlet_growth;

/* For n frames of an input since the start of the signal, this is `values[n % period] + n / period * rise`. */
typedef struct ringlet_bound {
    int64_t input, period, rise;
    const int64_t *values;
} ringlet_bound;

/* Of the frames that a tensor gets in step s, so many are settled: the least of the bounds, less `s * frames`. */
typedef struct ringlet_count {
    int64_t frames, bound_count;
    const ringlet_bound *bounds;
} ringlet_count;

/* An eager stream takes its next step provisionally on a part of a hop, and takes it again when the hop is whole. */
typedef struct ringlet_settling {
    int64_t count_count;
    const ringlet_count *counts;
    const int64_t *count_of;            /* per argument: the position of an output's count */
    const int64_t *frames_before_start; /* per argument: those of an input that the rehearsals need */
    /* Of int64 values in the single step's memory, which are all 0 in a whole step. A provisional one, which leaves the
     * rings as they are, gets 1 and then the frames of each count that are not settled. */
    int64_t unsettled_offset;
} ringlet_settling;

/* New fields go at the end, and mean nothing when they are 0: that is what an entry of an older file gets. */
typedef struct ringlet_entry {
    ringlet_signature signature;
    ringlet_procedure single, batch, group;
    /* The rest concerns streams. Lengths count frames of the signal, of which each input has a whole multiple. */
    int64_t hop, minimum_length;
    int64_t group_size, smallest_group; /* fewer streams are faster one by one */
    int64_t warm_up_steps, warm_up_needs_controls;
    int64_t settled_step;  /* counted like ringlet_call.step */
    const int64_t *delays; /* per argument */
    int64_t remembered_count, piece_count, rehearsal_count;
    const ringlet_piece *pieces;
    const int64_t *rehearsals; /* the last step of each run over the start that precedes the real one */
    /* For an input: its frames at the next length, from this one on, where the signal may end; 0 if any will do. */
    int64_t(RINGLET_CODE *output_length)(int64_t argument, int64_t length);
    int64_t(RINGLET_CODE *last_step)(int64_t length);
    char identity[40]; /* streams with the same identity can take over each other's saved state */
    /* Since format 2. */
    int64_t extent_count, condition_count;
    const ringlet_extent *extents;
    const ringlet_condition *conditions;
    int64_t max_length;            /* in frames of the first streamed input; 0 if a signal may go on for ever */
    const ringlet_growth *growths; /* per remembered tensor; NULL if none grows */
    int64_t growing_offset;        /* where the rings that grow begin, which end the single step's persistent tensors */
    const char *const *update_names;  /* per argument: the output that is fed back into a state, or NULL */
    const ringlet_settling *settling; /* NULL unless a part of a hop can give results */
    /* Only a step's checks of positions and sizes. The buffers that it does not use have the rank -1. */
    ringlet_procedure dry_run;
} ringlet_entry;

typedef struct ringlet_module {
    int64_t entry_count;
    const ringlet_entry *entries;
    int64_t entry_bytes; /* since format 2 */
} ringlet_module;

#endif
