/* What a backend of Ringlet's Sparsr host library provides.
 *
 * The backend NAME is the library libsparsr_backend_NAME.so, which exports sparsr_backend_v1. The host library makes
 * one call at a time, and has already checked every pointer and range. */
#ifndef SPARSR_BACKEND_H
#define SPARSR_BACKEND_H

#include "sparsr.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sparsr_batch_state {
    uint32_t done;
    uint32_t fault;  /* a SPARSR_STATUS_FAULT_ code */
    uint32_t word;   /* where in IMEM the fault happened */
    uint32_t detail; /* the instruction, address or row at fault */
} sparsr_batch_state;

/* NULL for success. Otherwise why the device does not answer, in text that lasts until the next call; the host library
 * then calls nothing but `reset`. */
typedef const char *sparsr_failure;

/* Every call is required. Addresses and counts are in 32-bit words. */
typedef struct sparsr_backend {
    uint32_t imem_words, dmem_words, wmem_rows;
    /* Connects if need be, stops any batch, and clears every memory. */
    sparsr_failure (*reset)(void);
    /* These two are never called while a batch runs. `start` does not wait for the end. */
    sparsr_failure (*write_code)(const uint32_t *words, uint32_t address, uint32_t count);
    sparsr_failure (*start)(uint32_t address);
    /* Does not wait. `state` arrives zeroed. Before the first batch, the state is done. */
    sparsr_failure (*poll)(sparsr_batch_state *state);
    sparsr_failure (*write_words)(const uint32_t *words, uint32_t address, uint32_t count);
    sparsr_failure (*read_words)(uint32_t *words, uint32_t address, uint32_t count);
    /* Rows are SPARSR_WIDE_BYTES long. That of `write_sparse_row` is known to fit the LIL form. */
    sparsr_failure (*write_sparse_row)(const uint8_t *bytes, uint32_t row);
    sparsr_failure (*write_row)(const uint8_t *bytes, uint32_t row);
    sparsr_failure (*read_row)(uint8_t *bytes, uint32_t row);
} sparsr_backend;

__attribute__((visibility("default"))) const sparsr_backend *sparsr_backend_v1(void);

#ifdef __cplusplus
}
#endif

#endif
