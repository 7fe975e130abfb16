/* Error messages, written without the C library. */
#ifndef RINGLET_CORE_ERRORS_H
#define RINGLET_CORE_ERRORS_H

#include "../ringlet.h"
#include "basics.h"

#if defined(__GNUC__)
#define FORMATS_FROM(position) __attribute__((format(printf, position, position + 1)))
#else
#define FORMATS_FROM(position)
#endif

/* Text that always ends in a zero byte. What does not fit before `last` is dropped. */
typedef struct {
    char *end, *last;
} text_writer;

text_writer start_text(char *buffer, size_t size);
void write_text(text_writer *writer, const char *text);
void write_integer(text_writer *writer, long long value);

/* Fills in the error, unless it is NULL, and gives the status. The format may hold %s, %d, %u, %zu and %lld. */
ringlet_status fail(ringlet_error *error, ringlet_status status, const char *format, ...) FORMATS_FROM(3);

#endif
