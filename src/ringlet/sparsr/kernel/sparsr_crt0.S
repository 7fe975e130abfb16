/* Begins every batch: clears .bss and jumps to kernel_main, whose return ends the batch. The device sets sp and ra. */
    .section .text.sparsr_start, "ax", @progbits
    .globl _start
_start:
    /* Absolute addresses for data and relative ones for code let the image run anywhere in IMEM. */
    lui t0, %hi(__bss_start)
    addi t0, t0, %lo(__bss_start)
    lui t1, %hi(__bss_end)
    addi t1, t1, %lo(__bss_end)
    j 2f
1:  sw zero, 0(t0)
    addi t0, t0, 4
2:  bltu t0, t1, 1b
    j kernel_main
