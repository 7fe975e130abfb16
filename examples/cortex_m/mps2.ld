/* mps2-an386 (Cortex-M4) and mps2-an500 (Cortex-M7) */
MEMORY {
    CODE : ORIGIN = 0, LENGTH = 512K
    CONSTANTS : ORIGIN = 512K, LENGTH = 3584K
    RAM : ORIGIN = 0x20000000, LENGTH = 4M
}
INCLUDE sections.ld
