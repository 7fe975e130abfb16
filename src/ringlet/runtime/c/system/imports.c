#include "imports.h"

#include "system.h"

#ifdef SYSTEM_MAPS_CODE
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "../device.h"

/* Each entry is a result, a name, its parameters, and what it does. */
#define OF_ONE(ENTRY, name)                         \
    ENTRY(double, name, (double x), return name(x)) \
    ENTRY(float, name##f, (float x), return name##f(x))
#define OF_TWO(ENTRY, name)                                      \
    ENTRY(double, name, (double x, double y), return name(x, y)) \
    ENTRY(float, name##f, (float x, float y), return name##f(x, y))

/* clang-format off */
#define IMPORTS(ENTRY)                                                                                           \
    OF_ONE(ENTRY, acos) OF_ONE(ENTRY, acosh) OF_ONE(ENTRY, asin) OF_ONE(ENTRY, asinh) OF_ONE(ENTRY, atan)        \
    OF_ONE(ENTRY, atanh) OF_ONE(ENTRY, cbrt) OF_ONE(ENTRY, ceil) OF_ONE(ENTRY, cos) OF_ONE(ENTRY, cosh)          \
    OF_ONE(ENTRY, erf) OF_ONE(ENTRY, erfc) OF_ONE(ENTRY, exp) OF_ONE(ENTRY, exp2) OF_ONE(ENTRY, expm1)           \
    OF_ONE(ENTRY, floor) OF_ONE(ENTRY, log) OF_ONE(ENTRY, log10) OF_ONE(ENTRY, log1p) OF_ONE(ENTRY, log2)        \
    OF_ONE(ENTRY, nearbyint) OF_ONE(ENTRY, rint) OF_ONE(ENTRY, round) OF_ONE(ENTRY, sin) OF_ONE(ENTRY, sinh)     \
    OF_ONE(ENTRY, sqrt) OF_ONE(ENTRY, tan) OF_ONE(ENTRY, tanh) OF_ONE(ENTRY, trunc)                              \
    OF_TWO(ENTRY, atan2) OF_TWO(ENTRY, fmax) OF_TWO(ENTRY, fmin) OF_TWO(ENTRY, fmod) OF_TWO(ENTRY, pow)          \
    ENTRY(double, fma, (double x, double y, double z), return fma(x, y, z))                                      \
    ENTRY(float, fmaf, (float x, float y, float z), return fmaf(x, y, z))                                        \
    ENTRY(double, hypot, (double x, double y), return hypot(x, y))                                               \
    ENTRY(float, hypotf, (float x, float y), return (float)hypot(x, y))                                          \
    ENTRY(double, ldexp, (double x, int power), return ldexp(x, power))                                          \
    ENTRY(float, ldexpf, (float x, int power), return (float)ldexp(x, power))                                    \
    ENTRY(void *, memcpy, (void *to, const void *from, size_t size), return memcpy(to, from, size))              \
    ENTRY(void *, memmove, (void *to, const void *from, size_t size), return memmove(to, from, size))            \
    ENTRY(void *, memset, (void *to, int byte, size_t size), return memset(to, byte, size))                      \
    ENTRY(int, memcmp, (const void *one, const void *other, size_t size), return memcmp(one, other, size))       \
    ENTRY(size_t, strlen, (const char *text), return strlen(text))                                               \
    ENTRY(void *, malloc, (size_t size), return malloc(size))                                                    \
    ENTRY(void *, calloc, (size_t count, size_t size), return calloc(count, size))                               \
    ENTRY(void *, realloc, (void *memory, size_t size), return realloc(memory, size))                            \
    ENTRY(void, free, (void *memory), free(memory))                                                              \
    /* The compiler turns other calls into these. */                                                             \
    ENTRY(int, bcmp, (const void *one, const void *other, size_t size), return memcmp(one, other, size))         \
    ENTRY(double, exp10, (double x), return pow(10, x))                                                          \
    ENTRY(float, exp10f, (float x), return powf(10, x))                                                          \
    ENTRY(void, sincos, (double x, double *sine, double *cosine), *sine = sin(x); *cosine = cos(x))              \
    ENTRY(void, sincosf, (float x, float *sine, float *cosine), *sine = sinf(x); *cosine = cosf(x))
/* clang-format on */

#define DEFINE(result, name, parameters, body) \
    static RINGLET_CODE result imported_##name parameters { body; }
IMPORTS(DEFINE)

uintptr_t imported_function(const char *wanted) {
#define LIST(result, name, parameters, body) {#name, (void (*)(void))imported_##name},
    static const struct {
        const char *name;
        void (*function)(void);
    } imports[] = {IMPORTS(LIST)};
    for (size_t number = 0; number < sizeof imports / sizeof *imports; number++)
        if (!strcmp(imports[number].name, wanted)) return (uintptr_t)imports[number].function;
    return 0;
}
#endif
