/* What the `vmproc` backend and sparsr-vm say to each other over a Unix stream socket, in little-endian words.
 * Only resets, polls and reads are answered, so a run of writes costs no round trip. */
#ifndef WIRE_H
#define WIRE_H

#include <stdint.h>

#define WIRE_VERSION 0x31565053u /* "SPV1" */
#define WIRE_REASON_BYTES 252u

enum {
    WIRE_RESET = 1,        /* `address` is WIRE_VERSION; answered by a wire_greeting */
    WIRE_WRITE_CODE,       /* `count` words follow */
    WIRE_START,
    WIRE_POLL,             /* answered by a sparsr_batch_state */
    WIRE_WRITE_WORDS,      /* `count` words follow */
    WIRE_READ_WORDS,       /* answered by `count` words */
    WIRE_WRITE_SPARSE_ROW, /* the row follows in LIL form */
    WIRE_WRITE_ROW,        /* the row follows */
    WIRE_READ_ROW,         /* answered by the row */
};

typedef struct wire_request {
    uint32_t kind, address, count;
} wire_request;

typedef struct wire_greeting {
    uint32_t version;
    char failure[WIRE_REASON_BYTES]; /* empty if the VM is ready */
} wire_greeting;

#endif
