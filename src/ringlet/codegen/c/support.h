/* What generated code stands on: vectors, checked integer operations, elementary functions, and rings. */
#ifndef RINGLET_SUPPORT_H
#define RINGLET_SUPPORT_H

#include "module.h"
#include "vectors.h"

/* It needs the types of those. */
#include "integers.h"

INLINE i64 larger_integer(i64 a, i64 b) { return a > b ? a : b; }

/* Of `count` tiles of some width, those that start before a limit. */
INLINE i64 tiles_needed(i64 limit, i64 width, i64 count) {
    return limit > (count - 1) * width ? count : (limit + width - 1) / width;
}

INLINE int count_bits(u64 bits) {
#if defined(__GNUC__)
    return __builtin_popcountll(bits);
#else
    int count = 0;
    for (; bits; bits &= bits - 1) count++;
    return count;
#endif
}

#include "byte_products.h"

INLINE f64 float_modulo(f64 a, f64 b) {
    f64 left = fmod(a, b);
    return left == 0 ? copysign(0, b) : (left < 0) != (b < 0) ? left + b : left;
}

/* Copies the same run of bytes in each of some rows to a place before it. */
INLINE void copy_back(char *source, intptr_t distance, size_t bytes, intptr_t rows, intptr_t row_bytes) {
    for (intptr_t row = 0; row < rows; row++, source += row_bytes) memcpy(source - distance, source, bytes);
}

#include "routines.h"

INLINE u32 bits_of_f32(f32 number) {
    union {
        f32 number;
        u32 bits;
    } both = {number};
    return both.bits;
}

INLINE f32 f32_from_bits(u32 bits) {
    union {
        u32 bits;
        f32 number;
    } both = {bits};
    return both.number;
}

INLINE u32 low_bits_of_f64(f64 number) {
    union {
        f64 number;
        u64 bits;
    } both = {number};
    return (u32)both.bits;
}

#define WIDTH 1
#include "elementary.h"
#if REGISTER_LANES >= 4
#define WIDTH 4
#include "elementary.h"
#endif
#if REGISTER_LANES >= 8
#define WIDTH 8
#include "elementary.h"
#endif
#if REGISTER_LANES >= 16
#define WIDTH 16
#include "elementary.h"
#endif
#if REGISTER_LANES >= 32
#define WIDTH 32
#include "elementary.h"
#endif

/* Only exported source says what it was tiled for, since only that may be built for another processor. */
#if defined(GNU_VECTORS) && defined(TILED_LANES) && TILED_LANES > REGISTER_LANES
#include "narrow_vectors.h"
#endif

#endif
