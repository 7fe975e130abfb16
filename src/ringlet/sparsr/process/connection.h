/* The `vmproc` backend's link to sparsr-vm. No call waits without a deadline, and any failure closes the link. */
#ifndef CONNECTION_H
#define CONNECTION_H

#include <stdbool.h>

#include "sparsr_backend.h"

bool connection_is_open(void);

/* Connects to SPARSR_VM_ENDPOINT, or else starts a VM process. */
sparsr_failure connection_open(void);

/* Closes the link, ends the VM process if this process started it, and gives the message. */
__attribute__((format(printf, 1, 2))) sparsr_failure connection_fail(const char *format, ...);

/* Bytes are held until there are many, or until a flush or a receive. */
sparsr_failure connection_send(const void *bytes, size_t size);
sparsr_failure connection_flush(void);
sparsr_failure connection_receive(void *bytes, size_t size);

#endif
