/* The wide instructions of Sparsr, for kernels in C or C++. A kernel's entry is `void kernel_main(void)`.
 * Wide registers, and rows and offsets other than `base`, are compile-time constants. */
#ifndef SPARSR_INTRINSICS_H
#define SPARSR_INTRINSICS_H

#ifndef __riscv
#error "sparsr_intrinsics.h is for kernels: compile this file for RV32I, for example with `ringlet sparsr build`"
#endif

#include <stdint.h>

#ifdef __cplusplus
extern "C" void kernel_main(void);
#else
void kernel_main(void);
#endif

typedef enum SparsrWideReg {
    SPARSR_W0, SPARSR_W1, SPARSR_W2, SPARSR_W3, SPARSR_W4, SPARSR_W5, SPARSR_W6, SPARSR_W7,
    SPARSR_W8, SPARSR_W9, SPARSR_W10, SPARSR_W11, SPARSR_W12, SPARSR_W13, SPARSR_W14, SPARSR_W15,
    SPARSR_W16, SPARSR_W17, SPARSR_W18, SPARSR_W19, SPARSR_W20, SPARSR_W21, SPARSR_W22, SPARSR_W23,
    SPARSR_W24, SPARSR_W25, SPARSR_W26, SPARSR_W27, SPARSR_W28, SPARSR_W29, SPARSR_W30, SPARSR_W31
} SparsrWideReg;

#define SPARSR_CUSTOM0 0x0B
#define SPARSR_F3_WALU 0
#define SPARSR_F3_WMULTI 1
#define SPARSR_F3_WL 4
#define SPARSR_F3_WS 6

/* The low four bits of funct7. */
#define SPARSR_WOP_AND 0
#define SPARSR_WOP_OR 1
#define SPARSR_WOP_XOR 2
#define SPARSR_WOP_NOR 3

/* The high three bits of funct7. */
#define SPARSR_WMODE_NONE 0
#define SPARSR_WMODE_POPCOUNT 4
#define SPARSR_WMODE_ANY 6

/* The compiler knows nothing of wide state: `volatile` is what keeps these instructions in order. The assembler
 * has no names for wide registers, so their numbers are spelt as scalar ones. */
#define SPARSR_WOP_R(funct3, funct7, wd, wa, wb)                                                                       \
    __asm__ volatile(".insn r %0, %1, %2, x%3, x%4, x%5"                                                               \
                     :                                                                                                 \
                     : "n"(SPARSR_CUSTOM0), "n"(funct3), "n"(funct7), "n"(wd), "n"(wa), "n"(wb))

#define _sparsr_wand(wd, wa, wb) SPARSR_WOP_R(SPARSR_F3_WALU, SPARSR_WOP_AND, wd, wa, wb)
#define _sparsr_wor(wd, wa, wb) SPARSR_WOP_R(SPARSR_F3_WALU, SPARSR_WOP_OR, wd, wa, wb)
#define _sparsr_wxor(wd, wa, wb) SPARSR_WOP_R(SPARSR_F3_WALU, SPARSR_WOP_XOR, wd, wa, wb)
#define _sparsr_wnor(wd, wa, wb) SPARSR_WOP_R(SPARSR_F3_WALU, SPARSR_WOP_NOR, wd, wa, wb)

/* sum = wa XOR wb and carry = wa AND wb, both from the values before the instruction. */
#define _sparsr_wcsa(sum, carry, wa, wb) SPARSR_WOP_R(SPARSR_F3_WMULTI, (carry) << 2, sum, wa, wb)

/* Loads and stores the row `base + offset`, where `base` may be computed at run time. */
#define _sparsr_wlr(wd, base, offset)                                                                                  \
    __asm__ volatile(".insn i %0, %1, x%2, %4(%z3)"                                                                    \
                     :                                                                                                 \
                     : "n"(SPARSR_CUSTOM0), "n"(SPARSR_F3_WL), "n"(wd), "rJ"((uint32_t)(base)), "n"(offset)            \
                     : "memory")
#define _sparsr_wsr(ws, base, offset)                                                                                  \
    __asm__ volatile(".insn s %0, %1, x%2, %4(%z3)"                                                                    \
                     :                                                                                                 \
                     : "n"(SPARSR_CUSTOM0), "n"(SPARSR_F3_WS), "n"(ws), "rJ"((uint32_t)(base)), "n"(offset)            \
                     : "memory")
#define _sparsr_wl(wd, row) _sparsr_wlr(wd, 0, row)
#define _sparsr_ws(ws, row) _sparsr_wsr(ws, 0, row)

/* Applies a SPARSR_WOP_ to two registers, and gives the result reduced to a uint32_t by a SPARSR_WMODE_. */
#define _sparsr_wreduce(operation, mode, wa, wb)                                                                       \
    __extension__({                                                                                                    \
        uint32_t sparsr_reduced_;                                                                                      \
        (void)sizeof(char[(mode) != SPARSR_WMODE_NONE ? 1 : -1]);                                                      \
        __asm__ volatile(".insn r %1, %2, %3, %0, x%4, x%5"                                                            \
                         : "=r"(sparsr_reduced_)                                                                       \
                         : "n"(SPARSR_CUSTOM0), "n"(SPARSR_F3_WALU), "n"((mode) << 4 | (operation)), "n"(wa),          \
                           "n"(wb));                                                                                   \
        sparsr_reduced_;                                                                                               \
    })
#define _sparsr_woverlap(wa, wb) _sparsr_wreduce(SPARSR_WOP_AND, SPARSR_WMODE_POPCOUNT, wa, wb)
#define _sparsr_wany(w) _sparsr_wreduce(SPARSR_WOP_OR, SPARSR_WMODE_ANY, w, w)

#endif
