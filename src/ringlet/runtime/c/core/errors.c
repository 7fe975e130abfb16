#include "errors.h"

#include <stdarg.h>

text_writer start_text(char *buffer, size_t size) {
    buffer[0] = 0;
    return (text_writer){buffer, buffer + size - 1};
}

static void write_character(text_writer *writer, char character) {
    if (writer->end == writer->last) return;
    *writer->end++ = character;
    *writer->end = 0;
}

void write_text(text_writer *writer, const char *text) {
    for (; *text; text++) write_character(writer, *text);
}

static void write_natural(text_writer *writer, unsigned long long value) {
    if (value >= 10) write_natural(writer, value / 10);
    write_character(writer, (char)('0' + value % 10));
}

void write_integer(text_writer *writer, long long value) {
    unsigned long long magnitude = (unsigned long long)value;
    if (value < 0) {
        write_character(writer, '-');
        magnitude = 0 - magnitude;
    }
    write_natural(writer, magnitude);
}

/* Moves past the prefix if the format starts with it. */
static bool take_prefix(const char **format, const char *prefix) {
    size_t length = 0;
    for (; prefix[length]; length++)
        if ((*format)[length] != prefix[length]) return false;
    *format += length;
    return true;
}

ringlet_status fail(ringlet_error *error, ringlet_status status, const char *format, ...) {
    if (!error) return status;
    error->status = status;
    text_writer writer = start_text(error->message, sizeof error->message);
    va_list values;
    va_start(values, format);
    while (*format) {
        if (take_prefix(&format, "%s"))
            write_text(&writer, va_arg(values, const char *));
        else if (take_prefix(&format, "%d"))
            write_integer(&writer, va_arg(values, int));
        else if (take_prefix(&format, "%lld"))
            write_integer(&writer, va_arg(values, long long));
        else if (take_prefix(&format, "%u"))
            write_natural(&writer, va_arg(values, unsigned));
        else if (take_prefix(&format, "%zu"))
            write_natural(&writer, va_arg(values, size_t));
        else
            write_character(&writer, *format++);
    }
    va_end(values);
    return status;
}
