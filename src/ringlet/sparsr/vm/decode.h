/* Turns instruction words into the form that the interpreter runs. */
#ifndef DECODE_H
#define DECODE_H

#include <stdbool.h>
#include <stdint.h>

/* Zeroed memory decodes as illegal. */
typedef enum operation {
    ILLEGAL, TRAP, FENCE, LUI, AUIPC, JAL, JALR,
    BEQ, BNE, BLT, BGE, BLTU, BGEU,
    LB, LH, LW, LBU, LHU, SB, SH, SW,
    ADDI, SLTI, SLTIU, XORI, ORI, ANDI, SLLI, SRLI, SRAI,
    ADD, SUB, SLL, SLT, SLTU, XOR, SRL, SRA, OR, AND,
    WIDE_COMBINE, WIDE_COUNT, WIDE_ANY, WIDE_HALF_ADD, WIDE_LOAD, WIDE_STORE,
} operation;

/* Stands for x0 as a destination, so that x0 itself is never written. */
#define DISCARDED_REGISTER 32

typedef struct instruction {
    uint8_t operation, destination, first, second;
    uint32_t immediate; /* or the wide operation, the carry register, or the whole word if it faults */
} instruction;

instruction decode(uint32_t word);

/* Whether the opcode is one of RV32I or custom-0, whatever the other fields say. */
bool has_known_opcode(uint32_t word);

#endif
