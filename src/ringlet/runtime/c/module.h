/* What generated code exports to the runtime. These layouts are part of the program file format. */
#ifndef RINGLET_MODULE_H
#define RINGLET_MODULE_H

#include "ringlet.h"

#define RINGLET_UNKNOWN_LENGTH ((int64_t)1 << 46)

enum { RINGLET_FAULT_INDEX = 1, RINGLET_FAULT_DIVISION = 2, RINGLET_FAULT_ROUTINE = 3 };

typedef struct ringlet_call {
    char *memory;
    const char *weights;
    void *const *arguments; /* of a plain function */
    int64_t step;           /* counts from the first step of the warm-up */
    int64_t phase;          /* calls since every ring was at its start */
    int64_t length;         /* of the signal, or RINGLET_UNKNOWN_LENGTH */
    int32_t edge;           /* whether the step is near the start or the end of the signal */
    int32_t fault;
} ringlet_call;

/* Lies at `offset + phase % cycle * advance` in the context's memory. */
typedef struct ringlet_buffer {
    int64_t offset, cycle, advance;
    int32_t type, rank;
    const int64_t *shape, *strides;
} ringlet_buffer;

typedef struct ringlet_task {
    void (*run)(ringlet_call *call);
} ringlet_task;

/* Memory holds the inputs, then what is kept between steps, then the arena. */
typedef struct ringlet_procedure {
    void (*run)(ringlet_call *call); /* does what the tasks do, in order */
    const ringlet_task *tasks;
    int64_t task_count;
    int64_t steps; /* per call; 0 if the procedure is absent */
    int64_t input_bytes, lasting_bytes, memory_bytes;
    const ringlet_buffer *arguments; /* rank -1 for a state with no single view; in a plain function, the counts */
    const ringlet_buffer *kept;      /* the histories of the rings, and held tensors */
} ringlet_procedure;

/* The newest `history` frames of a kept ring, whose first axis is time, are part of a state. */
typedef struct ringlet_piece {
    int64_t argument, kept;
    int64_t history, frames;
    int64_t offset; /* with the strides: where in the dense state, in elements */
    const int64_t *strides;
} ringlet_piece;

typedef struct ringlet_entry {
    ringlet_signature signature;
    ringlet_procedure single, batch;
    /* The rest concerns streams. Lengths count frames of the signal, of which each input has a whole multiple. */
    int64_t hop, minimum_length;
    int64_t warm_up_steps, warm_up_needs_controls;
    int64_t settled_step;  /* counted like ringlet_call.step */
    const int64_t *delays; /* per argument */
    int64_t kept_count, piece_count, rehearsal_count;
    const ringlet_piece *pieces;
    const int64_t *rehearsals; /* the last step of each run over the start that precedes the real one */
    int64_t (*output_length)(int64_t argument, int64_t length);
    int64_t (*last_step)(int64_t length);
    char identity[40]; /* streams with the same identity can take over each other's saved state */
} ringlet_entry;

typedef struct ringlet_module {
    int64_t entry_count;
    const ringlet_entry *entries;
} ringlet_module;

#endif
