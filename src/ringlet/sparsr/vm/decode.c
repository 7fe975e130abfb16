#include "decode.h"

#include "wide.h"

enum {
    OPCODE_LOAD = 0x03, OPCODE_WIDE = 0x0B, OPCODE_FENCE = 0x0F, OPCODE_IMMEDIATE = 0x13, OPCODE_AUIPC = 0x17,
    OPCODE_STORE = 0x23, OPCODE_REGISTER = 0x33, OPCODE_LUI = 0x37, OPCODE_BRANCH = 0x63, OPCODE_JALR = 0x67,
    OPCODE_JAL = 0x6F, OPCODE_SYSTEM = 0x73,
};
enum { ECALL_WORD = 0x00000073, EBREAK_WORD = 0x00100073, ALTERNATE_FUNCT7 = 0x20 };
enum { MODE_NONE = 0, MODE_POPCOUNT = 4, MODE_ANY = 6 };

/* Indexed by funct3. */
static const uint8_t branches[8] = {BEQ, BNE, ILLEGAL, ILLEGAL, BLT, BGE, BLTU, BGEU};
static const uint8_t loads[8] = {LB, LH, LW, ILLEGAL, LBU, LHU};
static const uint8_t stores[8] = {SB, SH, SW};
static const uint8_t with_immediate[8] = {ADDI, SLLI, SLTI, SLTIU, XORI, SRLI, ORI, ANDI};
static const uint8_t with_register[8] = {ADD, SLL, SLT, SLTU, XOR, SRL, OR, AND};
static const uint8_t with_register_alternate[8] = {[0] = SUB, [5] = SRA};

static uint32_t bits(uint32_t word, int high, int low) { return word >> low & ((2u << (high - low)) - 1); }

/* The word's top bit, repeated from bit `low` upwards. */
static uint32_t sign(uint32_t word, int low) { return (0u - (word >> 31)) << low; }

static uint32_t immediate_i(uint32_t word) { return sign(word, 11) | bits(word, 30, 20); }

static uint32_t immediate_s(uint32_t word) { return sign(word, 11) | bits(word, 30, 25) << 5 | bits(word, 11, 7); }

static uint32_t immediate_b(uint32_t word) {
    return sign(word, 12) | bits(word, 7, 7) << 11 | bits(word, 30, 25) << 5 | bits(word, 11, 8) << 1;
}

static uint32_t immediate_j(uint32_t word) {
    return sign(word, 20) | bits(word, 19, 12) << 12 | bits(word, 20, 20) << 11 | bits(word, 30, 21) << 1;
}

static instruction make(uint32_t word, operation chosen, uint32_t immediate) {
    uint8_t destination = (uint8_t)bits(word, 11, 7);
    bool writes_wide = chosen == WIDE_COMBINE || chosen == WIDE_HALF_ADD || chosen == WIDE_LOAD;
    if (!destination && !writes_wide) destination = DISCARDED_REGISTER;
    return (instruction){(uint8_t)chosen, destination, (uint8_t)bits(word, 19, 15), (uint8_t)bits(word, 24, 20),
                         chosen == ILLEGAL ? word : immediate};
}

static instruction decode_wide(uint32_t word) {
    uint32_t mode = bits(word, 31, 29), combination = bits(word, 28, 25);
    switch (bits(word, 14, 12)) {
    case 0:
        if (combination >= WIDE_OPERATION_COUNT) break;
        if (mode == MODE_NONE) return make(word, WIDE_COMBINE, combination);
        if (mode == MODE_POPCOUNT) return make(word, WIDE_COUNT, combination);
        if (mode == MODE_ANY) return make(word, WIDE_ANY, combination);
        break;
    case 1: return make(word, bits(word, 26, 25) ? ILLEGAL : WIDE_HALF_ADD, bits(word, 31, 27));
    case 4: return make(word, WIDE_LOAD, immediate_i(word));
    case 6: return make(word, WIDE_STORE, immediate_s(word));
    }
    return make(word, ILLEGAL, 0);
}

instruction decode(uint32_t word) {
    uint32_t funct3 = bits(word, 14, 12), funct7 = bits(word, 31, 25);
    switch (bits(word, 6, 0)) {
    case OPCODE_LUI: return make(word, LUI, word & 0xFFFFF000u);
    case OPCODE_AUIPC: return make(word, AUIPC, word & 0xFFFFF000u);
    case OPCODE_JAL: return make(word, JAL, immediate_j(word));
    case OPCODE_JALR: return make(word, funct3 ? ILLEGAL : JALR, immediate_i(word));
    case OPCODE_BRANCH: return make(word, branches[funct3], immediate_b(word));
    case OPCODE_LOAD: return make(word, loads[funct3], immediate_i(word));
    case OPCODE_STORE: return make(word, stores[funct3], immediate_s(word));
    case OPCODE_IMMEDIATE: {
        operation chosen = with_immediate[funct3];
        if (chosen != SLLI && chosen != SRLI) return make(word, chosen, immediate_i(word));
        if (funct7) chosen = chosen == SRLI && funct7 == ALTERNATE_FUNCT7 ? SRAI : ILLEGAL;
        return make(word, chosen, bits(word, 24, 20));
    }
    case OPCODE_REGISTER:
        if (funct7 == ALTERNATE_FUNCT7) return make(word, with_register_alternate[funct3], 0);
        return make(word, funct7 ? ILLEGAL : with_register[funct3], 0);
    case OPCODE_FENCE: return make(word, funct3 ? ILLEGAL : FENCE, 0);
    case OPCODE_SYSTEM: return make(word, word == ECALL_WORD || word == EBREAK_WORD ? TRAP : ILLEGAL, word);
    case OPCODE_WIDE: return decode_wide(word);
    default: return make(word, ILLEGAL, 0);
    }
}

/* Each known opcode is legal when all its other fields are zero. */
bool has_known_opcode(uint32_t word) { return decode(bits(word, 6, 0)).operation != ILLEGAL; }
