/* Operations on 4096-bit vectors, compiled once for each kind of host processor. */
#ifndef WIDE_H
#define WIDE_H

#include "sparsr.h"

typedef struct wide {
    _Alignas(64) uint64_t words[SPARSR_WIDE_BYTES / 8];
} wide;

enum { WIDE_AND, WIDE_OR, WIDE_XOR, WIDE_NOR, WIDE_OPERATION_COUNT };

/* Any result may be the same vector as any operand. */
typedef struct wide_unit {
    void (*combine[WIDE_OPERATION_COUNT])(wide *result, const wide *left, const wide *right);
    uint32_t (*count[WIDE_OPERATION_COUNT])(const wide *left, const wide *right);
    uint32_t (*any[WIDE_OPERATION_COUNT])(const wide *left, const wide *right);
    /* The carry is written last. */
    void (*half_add)(wide *sum, wide *carry, const wide *left, const wide *right);
    void (*copy)(wide *result, const wide *source);
} wide_unit;

extern const wide_unit portable_wide_unit;
const wide_unit *fastest_wide_unit(void);

#endif
