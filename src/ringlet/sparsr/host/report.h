/* How the host library tells its caller what went wrong. */
#ifndef REPORT_H
#define REPORT_H

#include <stdbool.h>

#include "sparsr_backend.h"

#define MESSAGE_BYTES 1024

/* One line, "function: message", to standard error or to the thread's capture buffer. */
__attribute__((format(printf, 2, 3))) void report(const char *function, const char *format, ...);
void report_fault(const char *function, const sparsr_batch_state *state);
bool errors_are_captured(void);

#endif
