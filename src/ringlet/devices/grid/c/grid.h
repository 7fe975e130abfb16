/* What the grid generator gives an OpenCL or CUDA context. */
#ifndef RINGLET_GRID_H
#define RINGLET_GRID_H

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "device.h"

/* Kernel n is named `kernelN`, and takes (memory, slots, weights). */
typedef struct {
    int64_t task, groups, items;
} grid_kernel;

typedef struct {
    int64_t image_offset, image_bytes; /* the source or the binary, among the weights */
    int64_t kernel_count;
    const grid_kernel *kernels; /* sorted by task, of which each has at most one */
} grid_code;

/* The driver's handles for the kernels of one procedure. */
typedef struct {
    const grid_code *code;
    void *module;
    void *functions[];
} grid_kernels;

#define NO_KERNEL (-1)

static inline int64_t kernel_of(const grid_code *code, int64_t task) {
    int64_t low = 0, high = code->kernel_count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (code->kernels[middle].task < task)
            low = middle + 1;
        else
            high = middle;
    }
    return low < code->kernel_count && code->kernels[low].task == task ? low : NO_KERNEL;
}

#define COMPLAIN(error, ...) (snprintf((error)->message, sizeof(error)->message, __VA_ARGS__), false)

static inline void *allocate_zeros(size_t bytes, ringlet_error *error) {
    void *memory = calloc(1, bytes);
    if (!memory) (void)COMPLAIN(error, "there is not enough memory");
    return memory;
}

static inline grid_kernels *new_kernels(const grid_code *code, ringlet_error *error) {
    grid_kernels *kernels = allocate_zeros(sizeof *kernels + (size_t)code->kernel_count * sizeof(void *), error);
    if (kernels) kernels->code = code;
    return kernels;
}

/* A driver's functions are listed once, as X(result, name, parameters). A driver is never unloaded. */
#define DECLARE_FUNCTION(result, name, parameters) result(*name) parameters;
#define FIND_FUNCTION(result, name, parameters)             \
    if (!(*(void **)&driver->name = dlsym(library, #name))) \
        return COMPLAIN(error, "its driver lacks %s; update it", #name);

#endif
