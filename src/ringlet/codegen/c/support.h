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

/* pair_product on each lane. x86's instruction takes the operands as vectors of twice as many 16-bit numbers. */
#if defined(CLANG_VECTORS) || defined(GNU_VECTORS)
#define pair_products(lanes) pair_products_##lanes
#define PAIRS_WITH(lanes, twice, instruction)                                                                \
    INLINE i32x##lanes pair_products_##lanes(i32x##lanes wide, i16x##lanes narrow) {                         \
        return (i32x##lanes)instruction((i16x##twice)wide, vector_convert(i16x##twice, (i8x##twice)narrow)); \
    }
#define PORTABLE_PAIRS(lanes)                                                                \
    INLINE i32x##lanes pair_products_##lanes(i32x##lanes wide, i16x##lanes narrow) {         \
        i32x##lanes extended = vector_convert(i32x##lanes, narrow);                          \
        return (wide << 16 >> 16) * (extended << 24 >> 24) + (wide >> 16) * (extended >> 8); \
    }
#if defined(__SSE2__)
PAIRS_WITH(4, 8, __builtin_ia32_pmaddwd128)
#else
PORTABLE_PAIRS(4)
#endif
#if defined(__AVX2__)
PAIRS_WITH(8, 16, __builtin_ia32_pmaddwd256)
#else
PORTABLE_PAIRS(8)
#endif
#if defined(__AVX512BW__) && defined(__clang__)
PAIRS_WITH(16, 32, __builtin_ia32_pmaddwd512)
#else
PORTABLE_PAIRS(16)
#endif
#else
#define pair_products(lanes) pair_product
#endif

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
#if defined(CLANG_VECTORS) || defined(GNU_VECTORS)
#define WIDTH 4
#include "elementary.h"
#define WIDTH 8
#include "elementary.h"
#define WIDTH 16
#include "elementary.h"
#endif
#if defined(CLANG_VECTORS)
#define WIDTH 32
#include "elementary.h"
#endif

#endif
