/* The part of the example's board.h that session.c uses, for this machine. */
#include <stdio.h>

#include "board.h"

static FILE *files[2];

int board_open(const char *path, int is_for_writing) {
    files[is_for_writing] = fopen(path, is_for_writing ? "wb" : "rb");
    return is_for_writing;
}

size_t board_read(int file, void *bytes, size_t size) { return fread(bytes, 1, size, files[file]); }
void board_write(int file, const void *bytes, size_t size) { fwrite(bytes, 1, size, files[file]); }
uint32_t board_ticks(void) { return 0; }
size_t board_stack_bytes(void) { return 0; }
