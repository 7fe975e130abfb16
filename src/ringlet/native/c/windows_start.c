/* All that a DLL takes from a start-up library, besides Windows' own ucrtbase.dll. */
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

/* The directory from which the loader makes each thread's variables. The linker sorts sections by name. */
uint32_t _tls_index;
__attribute__((section(".tls"))) static char first_of_thread = 0;
__attribute__((section(".tls$ZZZ"))) static char last_of_thread = 0;
static void (*const no_callbacks[1])(void);

__attribute__((used)) const struct {
    const void *start, *end, *index, *callbacks;
    uint32_t zeros, characteristics;
} _tls_used = {&first_of_thread, &last_of_thread, &_tls_index, no_callbacks, 0, 0};

int __stdio_common_vsprintf(uint64_t options, char *text, size_t size, const char *format, void *locale,
                            va_list values);

int vsnprintf(char *text, size_t size, const char *format, va_list values) {
    enum { AS_IN_STANDARD_C = 2 };
    return __stdio_common_vsprintf(AS_IN_STANDARD_C, text, size, format, NULL, values);
}

int snprintf(char *text, size_t size, const char *format, ...) {
    va_list values;
    va_start(values, format);
    int count = vsnprintf(text, size, format, values);
    va_end(values);
    return count;
}
