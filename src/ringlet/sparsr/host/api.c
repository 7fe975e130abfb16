/* The calls of sparsr.h that reach the device. Each checks all its arguments before it changes anything. */
#include <stdlib.h>
#include <string.h>

#include "device.h"
#include "image.h"
#include "lil.h"
#include "machine.h"
#include "report.h"

#define CALLER static caller from = {__func__, false}

static bool is_given(caller *from, const void *pointer, const char *what) {
    if (!pointer) report(from->name, "the pointer is null; pass %s", what);
    return pointer != NULL;
}

static bool is_range(caller *from, const char *memory, uint32_t start, uint32_t count, uint32_t size) {
    if (range_fits(start, count, size)) return true;
    report(from->name, "%u word%s from word %u would pass the end of %s; stay within its %u words", count,
           count == 1 ? "" : "s", start, memory, size);
    return false;
}

static bool is_row(caller *from, const sparsr_backend *backend, uint32_t row) {
    if (row < backend->wmem_rows) return true;
    report(from->name, "WMEM has no row %u; use a row below %u", row, backend->wmem_rows);
    return false;
}

static bool is_sparse(caller *from, const uint8_t *data, uint32_t row) {
    uint32_t lanes = lil_occupied_lanes(data);
    if (lanes <= SPARSR_LIL_MAX_LANES) return true;
    report(from->name,
           "the vector for row %u has %u non-zero lanes, and a compressed transfer carries %u; write it raw", row,
           lanes, SPARSR_LIL_MAX_LANES);
    return false;
}

void sparsr_kernel_init(void) {
    CALLER;
    device_initialise(&from);
}

uint32_t sparsr_wide_bytes(void) {
    CALLER;
    return device_enter(&from) && device_leave(&from, NULL) ? SPARSR_WIDE_BYTES : 0;
}

static sparsr_failure load_image(caller *from, const sparsr_backend *backend, const image *loaded, uint32_t address) {
    if (!is_range(from, "IMEM", address, loaded->code_words, backend->imem_words)) return NULL;
    if (loaded->data_words && !is_range(from, "DMEM", loaded->data_address, loaded->data_words, backend->dmem_words))
        return NULL;
    if (loaded->runs_only_at_zero && address) {
        report(from->name, "the image holds addresses of its own code, so it cannot run at word %u; load it at 0",
               address);
        return NULL;
    }
    sparsr_failure failure = device_wait_for_batch(from);
    if (!failure) failure = backend->write_code(loaded->code, address, loaded->code_words);
    if (!failure && loaded->data_words)
        failure = backend->write_words(loaded->data, loaded->data_address, loaded->data_words);
    return failure;
}

static sparsr_failure load_file(caller *from, const sparsr_backend *backend, const char *path, uint32_t address) {
    if (!is_given(from, path, "the path of a .spex file")) return NULL;
    if (strnlen(path, SPARSR_MAX_PATH_LENGTH + 1) > SPARSR_MAX_PATH_LENGTH) {
        report(from->name, "the path \"%.30s...\" has more than %u characters; use a shorter, relative one", path,
               SPARSR_MAX_PATH_LENGTH);
        return NULL;
    }
    uint32_t *words;
    size_t size;
    image loaded;
    sparsr_failure failure = NULL;
    const char *problem = image_read_file(path, &words, &size);
    if (problem) report(from->name, "cannot read \"%s\": %s; check the path", path, problem);
    else if ((problem = image_parse(words, size, &loaded)))
        report(from->name, "cannot load \"%s\": %s; build it with `ringlet sparsr build`", path, problem);
    else failure = load_image(from, backend, &loaded, address);
    free(words);
    return failure;
}

void sparsr_load_batch_from_bin(const char *inst_bin_file, uint32_t start_address) {
    CALLER;
    const sparsr_backend *backend = device_enter(&from);
    if (backend) device_leave(&from, load_file(&from, backend, inst_bin_file, start_address));
}

void sparsr_load_batch(const uint32_t *instructions, uint32_t start_address, uint32_t numb_of_inst) {
    CALLER;
    const sparsr_backend *backend = device_enter(&from);
    if (!backend) return;
    image loaded = {.code = instructions, .code_words = numb_of_inst};
    bool is_valid = is_given(&from, instructions, "the instruction words");
    device_leave(&from, is_valid ? load_image(&from, backend, &loaded, start_address) : NULL);
}

void sparsr_execute_batch(uint32_t start_address) {
    CALLER;
    const sparsr_backend *backend = device_enter(&from);
    if (!backend) return;
    sparsr_failure failure = NULL;
    if (start_address >= backend->imem_words)
        report(from.name, "IMEM has no word %u; start below %u", start_address, backend->imem_words);
    else failure = device_start(&from, start_address);
    device_leave(&from, failure);
}

uint32_t sparsr_read_status(void) {
    CALLER;
    return device_status(&from);
}

static void write_row(caller *from, const uint8_t *data, uint32_t row, bool is_compressed) {
    const sparsr_backend *backend = device_enter(from);
    if (!backend) return;
    sparsr_failure failure = NULL;
    if (is_given(from, data, "a vector of 512 bytes") && is_row(from, backend, row)) {
        if (!is_compressed) failure = backend->write_row(data, row);
        else if (is_sparse(from, data, row)) failure = backend->write_sparse_row(data, row);
    }
    device_leave(from, failure);
}

static uint8_t *read_row(caller *from, uint32_t row, uint8_t *buffer) {
    const sparsr_backend *backend = device_enter(from);
    if (!backend) return NULL;
    bool is_valid = is_row(from, backend, row);
    return device_leave(from, is_valid ? backend->read_row(buffer, row) : NULL) && is_valid ? buffer : NULL;
}

#define ROW_CALLS(name, is_compressed)                                                                                 \
    void sparsr_write_data_##name(const uint8_t *data, uint32_t row) {                                                 \
        CALLER;                                                                                                        \
        write_row(&from, data, row, is_compressed);                                                                    \
    }                                                                                                                  \
    uint8_t *sparsr_read_data_##name(uint32_t row) {                                                                   \
        CALLER;                                                                                                        \
        static _Alignas(64) uint8_t buffer[SPARSR_WIDE_BYTES];                                                         \
        return read_row(&from, row, buffer);                                                                           \
    }

ROW_CALLS(wmem, true)
ROW_CALLS(wmem_raw, false)
ROW_CALLS(cmem, true)
ROW_CALLS(cmem_raw, false)

void sparsr_write_data_dmem(const uint32_t *data, uint32_t start_address, uint32_t numb_of_data) {
    CALLER;
    const sparsr_backend *backend = device_enter(&from);
    if (!backend) return;
    bool is_valid = is_given(&from, data, "the words to write") &&
                    is_range(&from, "DMEM", start_address, numb_of_data, backend->dmem_words);
    device_leave(&from, is_valid ? backend->write_words(data, start_address, numb_of_data) : NULL);
}

uint32_t *sparsr_read_data_dmem(uint32_t start_address, uint32_t numb_of_data) {
    CALLER;
    static uint32_t *buffer; /* as large as DMEM, so that it never moves */
    const sparsr_backend *backend = device_enter(&from);
    if (!backend) return NULL;
    bool is_valid = is_range(&from, "DMEM", start_address, numb_of_data, backend->dmem_words);
    if (is_valid && !buffer && !(buffer = calloc(backend->dmem_words, sizeof *buffer))) {
        report(from.name, "there is no memory for the result; free some and call again");
        is_valid = false;
    }
    sparsr_failure failure = is_valid ? backend->read_words(buffer, start_address, numb_of_data) : NULL;
    return device_leave(&from, failure) && is_valid ? buffer : NULL;
}
