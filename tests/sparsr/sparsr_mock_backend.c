/* A backend that is not the VM. Each row reads as its own number, each word as its address, and a batch ends with
 * fault 0x42. The macros ASLEEP and WITHOUT_START each break it in one way. */
#include <sparsr_backend.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

static uint32_t fault;

static sparsr_failure reset(void) {
#ifdef ASLEEP
    return "the slot is empty";
#else
    return NULL;
#endif
}

static sparsr_failure write_words(const uint32_t *words, uint32_t address, uint32_t count) { return NULL; }

static sparsr_failure write_row(const uint8_t *bytes, uint32_t row) { return NULL; }

static sparsr_failure start(uint32_t address) {
    fault = 0x42;
    return NULL;
}

static sparsr_failure poll_batch(sparsr_batch_state *state) {
    state->done = 1;
    state->fault = fault;
    return NULL;
}

static sparsr_failure read_words(uint32_t *words, uint32_t address, uint32_t count) {
    for (uint32_t index = 0; index < count; index++) words[index] = address + index;
    return NULL;
}

static sparsr_failure read_row(uint8_t *bytes, uint32_t row) {
    for (uint32_t index = 0; index < SPARSR_WIDE_BYTES; index++) bytes[index] = (uint8_t)row;
    return NULL;
}

const sparsr_backend *sparsr_backend_v1(void) {
    static sparsr_backend table = {
        256, 100000, 64, reset, write_words, start, poll_batch, write_words, read_words, write_row, write_row, read_row,
    };
#ifdef WITHOUT_START
    table.start = NULL;
#endif
    return &table;
}
