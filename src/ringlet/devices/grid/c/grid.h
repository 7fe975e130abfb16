/* What the grid generator gives an OpenCL or CUDA context. */
#ifndef RINGLET_GRID_H
#define RINGLET_GRID_H

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "device.h"

#define GROUP_SIZE 64

/* Kernel n is named `kernelN`, and takes (memory, weights, step, phase, length, edge). */
typedef struct {
    int64_t task, groups;
} grid_kernel;

typedef struct {
    int64_t image_offset, image_bytes; /* the source or the binary, among the weights */
    int64_t kernel_count;
    const grid_kernel *kernels; /* sorted by task */
} grid_code;

static inline int64_t first_kernel_of(const grid_code *code, int64_t task) {
    int64_t low = 0, high = code->kernel_count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (code->kernels[middle].task < task)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

#define COMPLAIN(error, ...) (snprintf((error)->message, sizeof(error)->message, __VA_ARGS__), false)

/* A driver's functions are listed once, as X(result, name, parameters). A driver is never unloaded. */
#define DECLARE_FUNCTION(result, name, parameters) result(*name) parameters;
#define FIND_FUNCTION(result, name, parameters)             \
    if (!(*(void **)&driver->name = dlsym(library, #name))) \
        return COMPLAIN(error, "its driver lacks %s; update it", #name);

#endif
