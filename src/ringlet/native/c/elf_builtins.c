/* The functions that clang calls where a processor lacks an instruction. */
#include <stdint.h>

#if defined(__x86_64__)
typedef union {
    _Float16 value;
    uint16_t bits;
} half;

typedef union {
    double value;
    uint64_t bits;
} wide;

enum { HALF_SIGN = 0x8000, HALF_INFINITY = 0x7c00, HALF_QUIET = 0x200, HALF_FRACTION_BITS = 10 };
enum { DROPPED_BITS = 42, BIAS_DIFFERENCE = 1023 - 15 };

float __extendhfsf2(_Float16 value) {
    uint16_t bits = (half){.value = value}.bits, magnitude = bits & ~HALF_SIGN;
    uint64_t shifted = (uint64_t)magnitude << DROPPED_BITS;
    double result = (wide){.bits = shifted + ((uint64_t)BIAS_DIFFERENCE << 52)}.value;
    if (magnitude >= HALF_INFINITY) result = (wide){.bits = shifted | (uint64_t)0x7ff << 52}.value;
    if (magnitude >> HALF_FRACTION_BITS == 0) result = magnitude * 0x1p-24;
    return (float)(bits & HALF_SIGN ? -result : result);
}

/* Rounds to nearest, and a tie to even. */
_Float16 __truncdfhf2(double value) {
    uint64_t bits = (wide){.value = __builtin_fabs(value)}.bits;
    uint16_t result;
    if (value != value) {
        result = HALF_INFINITY | HALF_QUIET;
    } else if (__builtin_fabs(value) >= 65520) {
        result = HALF_INFINITY;
    } else if (__builtin_fabs(value) < 0x1p-14) { /* the sum's last place is that of a denormal half */
        result = (uint16_t)(wide){.value = __builtin_fabs(value) + 0x1p28}.bits;
    } else {
        uint64_t rounded = bits + ((uint64_t)1 << (DROPPED_BITS - 1)) - 1 + (bits >> DROPPED_BITS & 1);
        result = (uint16_t)((rounded >> DROPPED_BITS) - (BIAS_DIFFERENCE << HALF_FRACTION_BITS));
    }
    return (half){.bits = result | (__builtin_signbit(value) ? HALF_SIGN : 0)}.value;
}

_Float16 __truncsfhf2(float value) { return __truncdfhf2(value); }

#elif defined(__aarch64__)
/* What the architecture asks for between writing code and running it. */
void __clear_cache(void *start, void *end) {
    uint64_t kinds;
    __asm__ volatile("mrs %0, ctr_el0" : "=r"(kinds));
    uintptr_t data_line = 4u << (kinds >> 16 & 15), code_line = 4u << (kinds & 15);
    for (uintptr_t at = (uintptr_t)start & -data_line; at < (uintptr_t)end; at += data_line)
        __asm__ volatile("dc cvau, %0" : : "r"(at) : "memory");
    __asm__ volatile("dsb ish" : : : "memory");
    for (uintptr_t at = (uintptr_t)start & -code_line; at < (uintptr_t)end; at += code_line)
        __asm__ volatile("ic ivau, %0" : : "r"(at) : "memory");
    __asm__ volatile("dsb ish\n\tisb" : : : "memory");
}
#endif
