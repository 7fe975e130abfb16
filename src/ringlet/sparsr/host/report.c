#include "report.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local char *capture_buffer;
static _Thread_local size_t capture_size;

void ringlet_sparsr_capture_errors(char *buffer, size_t size) {
    capture_buffer = size ? buffer : NULL;
    capture_size = size;
}

bool errors_are_captured(void) { return capture_buffer != NULL; }

void report(const char *function, const char *format, ...) {
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    for (char *each = message; *each; each++)
        if ((unsigned char)*each < ' ') *each = '?'; /* a path or a name may hold a line break */
    if (capture_buffer) snprintf(capture_buffer, capture_size, "%s", message);
    else fprintf(stderr, "%s: %s\n", function, message);
}

void report_fault(const char *function, const sparsr_batch_state *state) {
#define STOPPED(format, ...) report(function, "the batch stopped at IMEM word %u: " format, state->word, __VA_ARGS__)
    const char *data_rule = "keep data accesses aligned and inside DMEM, which starts at 0x80000000";
    switch (state->fault) {
    case SPARSR_STATUS_FAULT_ILLEGAL_INSTRUCTION:
        STOPPED("illegal instruction 0x%08x; %s", state->detail,
                state->detail ? "build the kernel for plain RV32I" : "load a kernel there, and end it with a return");
        break;
    case SPARSR_STATUS_FAULT_FETCH:
        STOPPED("it goes on to 0x%08x, which is not a word of IMEM; check its jumps and its stack", state->detail);
        break;
    case SPARSR_STATUS_FAULT_LOAD: STOPPED("cannot load from 0x%08x; %s", state->detail, data_rule); break;
    case SPARSR_STATUS_FAULT_STORE: STOPPED("cannot store to 0x%08x; %s", state->detail, data_rule); break;
    case SPARSR_STATUS_FAULT_ROW: STOPPED("WMEM has no row %u; check the kernel's base row", state->detail); break;
    case SPARSR_STATUS_FAULT_DENSE_STORE:
        STOPPED("the vector for row %u has more than %u non-zero lanes; on the VM, unset SPARSR_VM_DENSE_STORE",
                state->detail, SPARSR_LIL_MAX_LANES);
        break;
    case SPARSR_STATUS_FAULT_TRAP:
        STOPPED("nothing handles ecall or ebreak (0x%08x); end the kernel with a return", state->detail);
        break;
    case SPARSR_STATUS_FAULT_RUNAWAY:
        STOPPED("%s", "it ran past the instruction limit; look for an endless loop, or raise "
                      "SPARSR_VM_INSTRUCTION_LIMIT");
        break;
    default: STOPPED("fault %u; see the backend's manual", state->fault);
    }
#undef STOPPED
}
