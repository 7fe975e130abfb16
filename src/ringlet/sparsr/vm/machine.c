#include "machine.h"

#include <string.h>

#include "lil.h"

/* A batch is a call, and this address, which is in no memory, is where it returns to. */
#define RETURN_ADDRESS 0x7FFFFFFCu

enum { RETURN_REGISTER = 1, STACK_REGISTER = 2 };

void machine_reset(machine *self, const wide_unit *unit, bool refuses_dense_stores) {
    memset(self, 0, sizeof *self);
    self->state.done = 1;
    self->unit = unit;
    self->refuses_dense_stores = refuses_dense_stores;
}

void machine_load(machine *self, const uint32_t *words, uint32_t address, uint32_t count) {
    for (uint32_t index = 0; index < count; index++) {
        uint32_t word;
        memcpy(&word, (const char *)words + 4 * index, 4); /* callers cast byte arrays, which may be misaligned */
        self->code[address + index] = decode(word);
    }
}

void machine_start(machine *self, uint32_t address, uint64_t instruction_limit) {
    memset(self->registers, 0, sizeof self->registers);
    self->registers[RETURN_REGISTER] = RETURN_ADDRESS;
    self->registers[STACK_REGISTER] = SPARSR_DMEM_ORIGIN + sizeof self->data;
    self->program_counter = 4 * address;
    self->instructions_left = instruction_limit;
    self->state = (sparsr_batch_state){0};
}

static bool finish(machine *self, uint32_t fault, uint32_t program_counter, uint32_t detail) {
    self->state = (sparsr_batch_state){1, fault, program_counter / 4, detail};
    return true;
}

/* For powers of two: whether an offset is inside a memory of `size` bytes and is a multiple of `width`. */
static inline bool is_accessible(uint32_t offset, uint32_t width, uint32_t size) { return !(offset & ~(size - width)); }
_Static_assert(!(SPARSR_DMEM_WORDS & (SPARSR_DMEM_WORDS - 1)) && !(SPARSR_IMEM_WORDS & (SPARSR_IMEM_WORDS - 1)),
               "is_accessible needs powers of two");

#define FAULT(code, detail) return finish(self, SPARSR_STATUS_FAULT_##code, here, detail)

#define LOAD(type)                                                                                                     \
    {                                                                                                                  \
        uint32_t offset = first + immediate - SPARSR_DMEM_ORIGIN;                                                      \
        if (!is_accessible(offset, sizeof(type), sizeof self->data)) FAULT(LOAD, first + immediate);                   \
        type value;                                                                                                    \
        memcpy(&value, self->data + offset, sizeof value);                                                             \
        *result = (uint32_t)value;                                                                                     \
    }

#define STORE(type)                                                                                                    \
    {                                                                                                                  \
        uint32_t offset = first + immediate - SPARSR_DMEM_ORIGIN;                                                      \
        if (!is_accessible(offset, sizeof(type), sizeof self->data)) FAULT(STORE, first + immediate);                  \
        type value = (type)second;                                                                                     \
        memcpy(self->data + offset, &value, sizeof value);                                                             \
    }

/* The empty statement keeps this a branch of the host, which predicts it; a conditional move would make each fetch
 * wait for the comparison. */
#define BRANCH(condition)                                                                                              \
    if (condition) {                                                                                                   \
        __asm__ volatile("");                                                                                          \
        next = here + immediate;                                                                                       \
    }

bool machine_run(machine *self, uint32_t slice) {
    if (self->state.done) return true;
    if (slice > self->instructions_left) slice = (uint32_t)self->instructions_left;
    self->instructions_left -= slice;
    const wide_unit *unit = self->unit;
    wide *vectors = self->wide_registers;
    uint32_t here = self->program_counter;
    for (; slice; slice--) {
        const instruction *current = &self->code[here / 4];
        const uint32_t first = self->registers[current->first], second = self->registers[current->second];
        const uint32_t immediate = current->immediate;
        uint32_t *result = &self->registers[current->destination], next = here + 4;
        switch ((operation)current->operation) {
        case ILLEGAL: FAULT(ILLEGAL_INSTRUCTION, immediate);
        case TRAP: FAULT(TRAP, immediate);
        case FENCE: break;
        case LUI: *result = immediate; break;
        case AUIPC: *result = here + immediate; break;
        case JAL: *result = next, next = here + immediate; break;
        case JALR: *result = next, next = (first + immediate) & ~1u; break;
        case BEQ: BRANCH(first == second) break;
        case BNE: BRANCH(first != second) break;
        case BLT: BRANCH((int32_t)first < (int32_t)second) break;
        case BGE: BRANCH((int32_t)first >= (int32_t)second) break;
        case BLTU: BRANCH(first < second) break;
        case BGEU: BRANCH(first >= second) break;
        case LB: LOAD(int8_t) break;
        case LH: LOAD(int16_t) break;
        case LW: LOAD(uint32_t) break;
        case LBU: LOAD(uint8_t) break;
        case LHU: LOAD(uint16_t) break;
        case SB: STORE(uint8_t) break;
        case SH: STORE(uint16_t) break;
        case SW: STORE(uint32_t) break;
        case ADDI: *result = first + immediate; break;
        case SLTI: *result = (int32_t)first < (int32_t)immediate; break;
        case SLTIU: *result = first < immediate; break;
        case XORI: *result = first ^ immediate; break;
        case ORI: *result = first | immediate; break;
        case ANDI: *result = first & immediate; break;
        case SLLI: *result = first << immediate; break;
        case SRLI: *result = first >> immediate; break;
        case SRAI: *result = (uint32_t)((int32_t)first >> immediate); break;
        case ADD: *result = first + second; break;
        case SUB: *result = first - second; break;
        case SLL: *result = first << (second & 31); break;
        case SLT: *result = (int32_t)first < (int32_t)second; break;
        case SLTU: *result = first < second; break;
        case XOR: *result = first ^ second; break;
        case SRL: *result = first >> (second & 31); break;
        case SRA: *result = (uint32_t)((int32_t)first >> (second & 31)); break;
        case OR: *result = first | second; break;
        case AND: *result = first & second; break;
        case WIDE_COMBINE:
            unit->combine[immediate](vectors + current->destination, vectors + current->first,
                                     vectors + current->second);
            break;
        case WIDE_COUNT: *result = unit->count[immediate](vectors + current->first, vectors + current->second); break;
        case WIDE_ANY: *result = unit->any[immediate](vectors + current->first, vectors + current->second); break;
        case WIDE_HALF_ADD:
            unit->half_add(vectors + current->destination, vectors + immediate, vectors + current->first,
                           vectors + current->second);
            break;
        case WIDE_LOAD: {
            uint32_t row = first + immediate;
            if (row >= SPARSR_WMEM_SLOT_COUNT) FAULT(ROW, row);
            unit->copy(vectors + current->destination, &self->rows[row]);
            break;
        }
        case WIDE_STORE: {
            uint32_t row = first + immediate;
            const wide *source = vectors + current->second;
            if (row >= SPARSR_WMEM_SLOT_COUNT) FAULT(ROW, row);
            if (self->refuses_dense_stores && lil_occupied_lanes((const uint8_t *)source) > SPARSR_LIL_MAX_LANES)
                FAULT(DENSE_STORE, row);
            unit->copy(&self->rows[row], source);
            break;
        }
        }
        if (!is_accessible(next, 4, 4 * SPARSR_IMEM_WORDS)) {
            if (next == RETURN_ADDRESS) FAULT(NONE, 0);
            FAULT(FETCH, next);
        }
        here = next;
    }
    if (!self->instructions_left) FAULT(RUNAWAY, 0);
    self->program_counter = here;
    return false;
}
