/* The `vmproc` backend: passes each call on to sparsr-vm. */
#include "connection.h"
#include "lil.h"
#include "wire.h"

static bool batch_may_run;

static sparsr_failure tell(uint32_t kind, uint32_t address, uint32_t count, const void *payload, size_t size) {
    sparsr_failure failure = connection_send(&(wire_request){kind, address, count}, sizeof(wire_request));
    return failure ? failure : connection_send(payload, size);
}

static sparsr_failure ask(uint32_t kind, uint32_t address, uint32_t count, void *answer, size_t size) {
    sparsr_failure failure = tell(kind, address, count, NULL, 0);
    return failure ? failure : connection_receive(answer, size);
}

static sparsr_failure greet(void) {
    wire_greeting greeting;
    sparsr_failure failure = ask(WIRE_RESET, WIRE_VERSION, 0, &greeting, sizeof greeting);
    if (failure) return failure;
    if (greeting.version != WIRE_VERSION)
        return connection_fail("the VM process speaks another protocol; use the sparsr-vm of this SDK");
    return *greeting.failure ? connection_fail("%.*s", (int)WIRE_REASON_BYTES, greeting.failure) : NULL;
}

static sparsr_failure reset(void) {
    batch_may_run = false;
    if (connection_is_open() && !greet()) return NULL;
    sparsr_failure failure = connection_open();
    return failure ? failure : greet();
}

static sparsr_failure write_code(const uint32_t *words, uint32_t address, uint32_t count) {
    return tell(WIRE_WRITE_CODE, address, count, words, 4 * (size_t)count);
}

static sparsr_failure start(uint32_t address) {
    batch_may_run = true;
    sparsr_failure failure = tell(WIRE_START, address, 0, NULL, 0);
    return failure ? failure : connection_flush();
}

static sparsr_failure poll_batch(sparsr_batch_state *state) {
    sparsr_failure failure = ask(WIRE_POLL, 0, 0, state, sizeof *state);
    batch_may_run = !state->done;
    return failure;
}

/* A running kernel may be waiting for this write, so it is not held back. */
static sparsr_failure deliver(sparsr_failure failure) {
    return failure || !batch_may_run ? failure : connection_flush();
}

static sparsr_failure write_words(const uint32_t *words, uint32_t address, uint32_t count) {
    return deliver(tell(WIRE_WRITE_WORDS, address, count, words, 4 * (size_t)count));
}

static sparsr_failure read_words(uint32_t *words, uint32_t address, uint32_t count) {
    return ask(WIRE_READ_WORDS, address, count, words, 4 * (size_t)count);
}

static sparsr_failure write_sparse_row(const uint8_t *bytes, uint32_t row) {
    uint8_t records[SPARSR_LIL_BYTES];
    lil_encode(bytes, records);
    return deliver(tell(WIRE_WRITE_SPARSE_ROW, row, 0, records, sizeof records));
}

static sparsr_failure write_row(const uint8_t *bytes, uint32_t row) {
    return deliver(tell(WIRE_WRITE_ROW, row, 0, bytes, SPARSR_WIDE_BYTES));
}

static sparsr_failure read_row(uint8_t *bytes, uint32_t row) {
    return ask(WIRE_READ_ROW, row, 0, bytes, SPARSR_WIDE_BYTES);
}

const sparsr_backend *sparsr_backend_v1(void) {
    static const sparsr_backend table = {
        .imem_words = SPARSR_IMEM_WORDS,
        .dmem_words = SPARSR_DMEM_WORDS,
        .wmem_rows = SPARSR_WMEM_SLOT_COUNT,
        .reset = reset,
        .write_code = write_code,
        .start = start,
        .poll = poll_batch,
        .write_words = write_words,
        .read_words = read_words,
        .write_sparse_row = write_sparse_row,
        .write_row = write_row,
        .read_row = read_row,
    };
    return &table;
}
