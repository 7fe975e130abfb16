/* mps3-an547 (Cortex-M55), with the weights in its QSPI flash */
MEMORY {
    CODE : ORIGIN = 0, LENGTH = 512K
    CONSTANTS : ORIGIN = 0x28000000, LENGTH = 8M
    RAM : ORIGIN = 0x20000000, LENGTH = 512K
}
INCLUDE sections.ld
