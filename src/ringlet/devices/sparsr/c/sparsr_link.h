/* A context's use of a Sparsr host library. */
#ifndef RINGLET_SPARSR_LINK_H
#define RINGLET_SPARSR_LINK_H

#include <stdio.h>

#include "sparsr_batch.h"
#include "sparsr_plan.h"

#define SPARSR_CALLS(X)           \
    X(sparsr_kernel_init)         \
    X(sparsr_wide_bytes)          \
    X(sparsr_load_batch)          \
    X(sparsr_execute_batch)       \
    X(sparsr_read_status)         \
    X(sparsr_write_data_wmem_raw) \
    X(sparsr_read_data_wmem)      \
    X(sparsr_write_data_dmem)     \
    X(sparsr_read_data_dmem)
#define SPARSR_DECLARE(name) __typeof__(name) *name;

#define SPARSR_COMPLAIN(error, ...) (snprintf((error)->message, sizeof(error)->message, __VA_ARGS__), false)

typedef struct {
    SPARSR_CALLS(SPARSR_DECLARE)
    SPARSR_DECLARE(ringlet_sparsr_capture_errors) /* NULL in another maker's library */
    const sparsr_code *code;
    bool is_ready; /* false until the device is initialised, and again after a failure */
    char refusal[400];
} sparsr_link;

bool sparsr_link_open(sparsr_link *link, ringlet_error *error);

/* Does `work`, if any, while no other context of the process uses a device. Nothing on it lasts to the next turn. */
typedef bool sparsr_work(sparsr_link *link, const ringlet_launch *launch, ringlet_error *error);
bool sparsr_link_take_turn(sparsr_link *link, sparsr_work *work, const ringlet_launch *launch, ringlet_error *error);

/* Runs the loaded kernel to its end, and fetches so many counts. */
bool sparsr_link_run(sparsr_link *link, sparsr_batch *batch, uint32_t counts, ringlet_error *error);

/* Gives false, with the library's own message if it has left one. */
bool sparsr_link_fail(const sparsr_link *link, const char *what, ringlet_error *error);

/* Runs a task's plans, tile by tile. */
sparsr_work sparsr_run_task;

#endif
