/* What the generator gives a Sparsr context. */
#ifndef RINGLET_SPARSR_PLAN_H
#define RINGLET_SPARSR_PLAN_H

#include "device.h"

typedef struct {
    char *(*address)(const ringlet_launch *call, int64_t group, int64_t position);
    int64_t run; /* from each multiple of this position, so many elements are adjacent in memory */
} sparsr_operand;

/* One nest. Its positions are cut into tiles of one row. A group is a result of a count, or a member of a tally. */
typedef struct {
    int64_t task, code_offset; /* the kernel is among the weights */
    uint32_t code_words, operand_count;
    uint32_t planes, places; /* of a tally: its binary digits, and the bits of an element that are wanted */
    int64_t element_bytes, groups, positions;
    const sparsr_operand *operands;
    sparsr_operand result;                                                          /* of a map */
    void (*store_count)(const ringlet_launch *call, int64_t result, int64_t count); /* NULL for a map */
    bool pads_with_ones; /* whether the kernel counts the bits that pad a row */
} sparsr_plan;

typedef struct {
    const char *library; /* where Ringlet's host library was when the program was compiled */
    int64_t plan_count;
    const sparsr_plan *plans;
} sparsr_code;

#endif
