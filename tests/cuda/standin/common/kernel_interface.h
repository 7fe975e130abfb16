/* What kernels that were compiled for the host show to the driver. It is both C and C++. */
#ifndef KERNEL_INTERFACE_H
#define KERNEL_INTERFACE_H

enum { STANDIN_MOST_PARAMETERS = 16 };

typedef struct {
    unsigned x, y, z;
} standin_triple;

/* A library's `standin_thread`: the thread that is running. */
typedef struct {
    standin_triple thread, block, block_size, grid_size;
    void (*barrier)(int site);
} standin_position;

typedef struct {
    unsigned bytes;
    unsigned is_pointer;
} standin_parameter;

/* A library's `standin_kernel_NAME`. Each argument has a slot of eight bytes. */
typedef struct {
    void (*call)(const unsigned long long *arguments);
    unsigned most_threads;
    unsigned has_barrier;
    char *shared_start, *shared_end;
    unsigned parameter_count;
    const standin_parameter *parameters;
} standin_kernel;

#endif
