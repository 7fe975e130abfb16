/* The Sparsr processor: its state, and the interpreter that checks every access a kernel makes. */
#ifndef MACHINE_H
#define MACHINE_H

#include "decode.h"
#include "sparsr_backend.h"
#include "wide.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the Sparsr VM needs a little-endian host"
#endif

typedef struct machine {
    wide wide_registers[32], rows[SPARSR_WMEM_SLOT_COUNT];
    uint8_t data[4 * SPARSR_DMEM_WORDS];
    instruction code[SPARSR_IMEM_WORDS];
    uint32_t registers[DISCARDED_REGISTER + 1];
    uint32_t program_counter; /* in bytes; always that of a word of IMEM */
    uint64_t instructions_left;
    sparsr_batch_state state;
    const wide_unit *unit;
    bool refuses_dense_stores;
} machine;

/* Whether `count` items from `start` lie inside a memory of `size` items. */
static inline bool range_fits(uint32_t start, uint32_t count, uint32_t size) {
    return start < size && count <= size - start;
}

void machine_reset(machine *self, const wide_unit *unit, bool refuses_dense_stores);

/* The caller checks the ranges of these two. */
void machine_load(machine *self, const uint32_t *words, uint32_t address, uint32_t count);
void machine_start(machine *self, uint32_t address, uint64_t instruction_limit);

/* Runs at most `slice` instructions. True once the batch has ended. */
bool machine_run(machine *self, uint32_t slice);

#endif
