/* What the stand-in for NVRTC gives, and the stand-in for the driver loads: one line of facts, then the CUDA source.
 * Either of them has the source compiled for the host, once. */
#ifndef IMAGE_H
#define IMAGE_H

#include <stdbool.h>
#include <stddef.h>

#define EXPORT __attribute__((visibility("default")))

/* The kind, "cubin" or "ptx"; NVRTC's version, such as 12040; the card, such as 86; whether denormals are flushed. */
#define IMAGE_LINE "stand-in %5s %d %d %d\n"

typedef struct {
    char path[4096];
    char log[4096]; /* the compiler's complaint */
} host_library;

bool build_for_host(const char *source, host_library *library);

/* The number in an environment variable. */
long long setting(const char *name, long long otherwise);

#endif
