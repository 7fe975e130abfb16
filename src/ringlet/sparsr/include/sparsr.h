/* The host interface of the Sparsr processor, as Ringlet implements it. Link with -lsparsr_host.
 *
 * A call that cannot be carried out writes one line to standard error, changes nothing, and returns NULL if it
 * returns a pointer. Any thread may call. A returned buffer belongs to the library: do not free it. It stays as it is
 * until the next call of the same function from any thread. */
#ifndef SPARSR_H
#define SPARSR_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SPARSR_WIDE_BYTES 512u
#define SPARSR_WIDE_LANES 128u
#define SPARSR_LIL_BYTES 240u
#define SPARSR_LIL_MAX_LANES 48u
#define SPARSR_MAX_PATH_LENGTH 30u /* not counting the terminator */

/* The VM's memories. Another backend may have other sizes. */
#define SPARSR_IMEM_WORDS 16384u
#define SPARSR_DMEM_WORDS 16384u
#define SPARSR_WMEM_SLOT_COUNT 32u
#define SPARSR_DMEM_ORIGIN 0x80000000u /* where a kernel sees word 0 of DMEM */

#define SPARSR_STATUS_DONE 1u
#define SPARSR_STATUS_FAULT_SHIFT 8
#define SPARSR_STATUS_FAULT_MASK 0xFF00u
#define SPARSR_STATUS_FAULT(status) (((status) & SPARSR_STATUS_FAULT_MASK) >> SPARSR_STATUS_FAULT_SHIFT)

#define SPARSR_STATUS_FAULT_NONE 0u
#define SPARSR_STATUS_FAULT_ILLEGAL_INSTRUCTION 1u
#define SPARSR_STATUS_FAULT_FETCH 2u
#define SPARSR_STATUS_FAULT_LOAD 3u
#define SPARSR_STATUS_FAULT_STORE 4u
#define SPARSR_STATUS_FAULT_ROW 5u
#define SPARSR_STATUS_FAULT_DENSE_STORE 6u
#define SPARSR_STATUS_FAULT_TRAP 7u
#define SPARSR_STATUS_FAULT_RUNAWAY 8u
#define SPARSR_STATUS_FAULT_NOT_INITIALISED 0xFDu
#define SPARSR_STATUS_FAULT_DEVICE_LOST 0xFEu
#define SPARSR_STATUS_FAULT_NO_DEVICE 0xFFu

#pragma GCC visibility push(default)

/* Comes first. Chooses the backend from SPARSR_BACKEND, once per process; stops any batch; clears every memory. */
void sparsr_kernel_init(void);

/* SPARSR_WIDE_BYTES, or 0 without a device. */
uint32_t sparsr_wide_bytes(void);

/* IMEM and DMEM addresses count 32-bit words. These two first wait for every batch to end. */
void sparsr_load_batch_from_bin(const char *inst_bin_file, uint32_t start_address);
void sparsr_load_batch(const uint32_t *instructions, uint32_t start_address, uint32_t numb_of_inst);
/* Returns at once. If a batch is running, this one starts after it. */
void sparsr_execute_batch(uint32_t start_address);

/* 0 while a batch runs; then SPARSR_STATUS_DONE, with the fault code if the backend reports one. */
uint32_t sparsr_read_status(void);

/* Rows of SPARSR_WIDE_BYTES. Only the first call is limited, to SPARSR_LIL_MAX_LANES non-zero lanes. */
void sparsr_write_data_wmem(const uint8_t *data, uint32_t address);
uint8_t *sparsr_read_data_wmem(uint32_t address);
void sparsr_write_data_wmem_raw(const uint8_t *data, uint32_t row);
uint8_t *sparsr_read_data_wmem_raw(uint32_t row);

/* The older names of the four calls above. */
void sparsr_write_data_cmem(const uint8_t *data, uint32_t address);
uint8_t *sparsr_read_data_cmem(uint32_t address);
void sparsr_write_data_cmem_raw(const uint8_t *data, uint32_t row);
uint8_t *sparsr_read_data_cmem_raw(uint32_t row);

void sparsr_write_data_dmem(const uint32_t *data, uint32_t start_address, uint32_t numb_of_data);
uint32_t *sparsr_read_data_dmem(uint32_t start_address, uint32_t numb_of_data);

/* Between SPARSR_WIDE_BYTES and SPARSR_LIL_BYTES. They need no device. A non-zero flag prints the records. */
uint8_t *sparsr_lil_comp_32b(const uint8_t *uncomp_data, uint8_t show_compression);
uint8_t *sparsr_lil_decomp_32b(const uint8_t *comp_data, uint8_t show_compression);

/* Only in Ringlet's library. Until it is called with NULL, the calling thread's errors are written to `buffer`, each
 * replacing the last, and not to standard error. */
void ringlet_sparsr_capture_errors(char *buffer, size_t size);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
