/* What a program needs of Arm's MPS2 and MPS3 boards under QEMU. Files and text go to the host by semihosting. */
#ifndef BOARD_H
#define BOARD_H

#include <stddef.h>
#include <stdint.h>

void board_print(const char *text);
void board_print_number(uint32_t number);
/* Gives -1 if the host has no such file. */
int board_open(const char *path, int is_for_writing);
/* Gives how many bytes were read. */
size_t board_read(int file, void *bytes, size_t size);
void board_write(int file, const void *bytes, size_t size);
/* SysTick's count since the last call. It wraps at 2^24. */
uint32_t board_ticks(void);
/* The deepest that the stack has been. */
size_t board_stack_bytes(void);

#endif
