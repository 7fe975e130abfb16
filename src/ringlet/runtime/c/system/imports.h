/* The functions of the C library that a program can call on every system. */
#ifndef RINGLET_SYSTEM_IMPORTS_H
#define RINGLET_SYSTEM_IMPORTS_H

#include <stdint.h>

/* The address of one that a program's code can call, or 0. */
uintptr_t imported_function(const char *name);

#endif
