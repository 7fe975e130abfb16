/* The `vm` backend: one machine in this process. */
#ifndef VM_H
#define VM_H

#include "sparsr_backend.h"

extern const sparsr_backend vm_backend;

#endif
