/* What generated code stands on: number and vector types, checked integer operations, and rings. */
#include <math.h>
#include <string.h>

#include "module.h"

#define INLINE static inline __attribute__((always_inline, unused))

/* For each type T: the vectors Tx4, Tx8, Tx16 and Tx32, and Tx4u and so on for accesses at any element's address. */
#define VECTOR_TYPE(name, lanes)                                         \
    typedef name name##x##lanes __attribute__((ext_vector_type(lanes))); \
    typedef name##x##lanes name##x##lanes##u __attribute__((aligned(sizeof(name)), may_alias));
#define NUMBER_TYPE(name, type) \
    typedef type name;          \
    VECTOR_TYPE(name, 4) VECTOR_TYPE(name, 8) VECTOR_TYPE(name, 16) VECTOR_TYPE(name, 32)

NUMBER_TYPE(i8, int8_t)
NUMBER_TYPE(i16, int16_t)
NUMBER_TYPE(i32, int32_t)
NUMBER_TYPE(i64, int64_t)
NUMBER_TYPE(u8, uint8_t)
NUMBER_TYPE(u16, uint16_t)
NUMBER_TYPE(u32, uint32_t)
NUMBER_TYPE(u64, uint64_t)
NUMBER_TYPE(f16, _Float16)
NUMBER_TYPE(f32, float)
NUMBER_TYPE(f64, double)

/* Contraction is off, so this is the only place where a product is not rounded. */
#if defined(__FMA__) || defined(__aarch64__)
#define multiply_add(a, b, c) __builtin_elementwise_fma(a, b, c)
#else
#define multiply_add(a, b, c) ((a) * (b) + (c))
#endif

/* Into the second-level cache. The address may lie past the weights, which is harmless. */
#define fetch_ahead(weights, bytes) __builtin_prefetch((const void *)((uintptr_t)(weights) + (bytes)), 0, 2)

#include "integers.h"

/* pair_product on each lane. `multiply_pairs` takes the operands as vectors of twice as many 16-bit numbers. */
#define PAIR_PRODUCTS(lanes, twice, multiply_pairs)                                                                   \
    INLINE __attribute__((overloadable)) i32x##lanes pair_products(i32x##lanes wide, i16x##lanes narrow) {            \
        i32x##lanes extended = __builtin_convertvector(narrow, i32x##lanes);                                          \
        return (void)extended, (i32x##lanes)multiply_pairs((i16x##twice)wide,                                         \
                                                           __builtin_convertvector((i8x##twice)narrow, i16x##twice)); \
    }
#define PORTABLE_PAIRS(...) ((wide << 16 >> 16) * (extended << 24 >> 24) + (wide >> 16) * (extended >> 8))
#if defined(__SSE2__)
PAIR_PRODUCTS(4, 8, __builtin_ia32_pmaddwd128)
#else
PAIR_PRODUCTS(4, 8, PORTABLE_PAIRS)
#endif
#if defined(__AVX2__)
PAIR_PRODUCTS(8, 16, __builtin_ia32_pmaddwd256)
#endif
#if defined(__AVX512BW__)
PAIR_PRODUCTS(16, 32, __builtin_ia32_pmaddwd512)
#endif

INLINE f64 float_modulo(f64 a, f64 b) {
    f64 left = fmod(a, b);
    return left == 0 ? copysign(0, b) : (left < 0) != (b < 0) ? left + b : left;
}

/* For each place, the last of the targets that names it, or -1. */
INLINE void last_writers(const i64 *targets, i64 *writers, intptr_t count, intptr_t places) {
    memset(writers, -1, (size_t)places * sizeof *writers);
    for (intptr_t number = 0; number < count; number++) writers[targets[number]] = number;
}

/* Copies the data, and joins each update, a slice of `width` elements, with the slice that its target numbers. */
#define SCATTER(name, T, joined)                                                                     \
    INLINE void scatter_##name##_##T(const T *data, const T *updates, const i64 *targets, T *result, \
                                     intptr_t elements, intptr_t count, intptr_t width) {            \
        memcpy(result, data, (size_t)elements * sizeof *result);                                     \
        for (intptr_t number = 0; number < count; number++)                                          \
            for (intptr_t at = 0; at < width; at++) {                                                \
                T old = result[targets[number] * width + at], update = updates[number * width + at]; \
                result[targets[number] * width + at] = joined;                                       \
            }                                                                                        \
    }
#define SCATTER_EXTREMES(T)                                    \
    SCATTER(max, T, old > update || old != old ? old : update) \
    SCATTER(min, T, old < update || old != old ? old : update)
#define SCATTERS(T) SCATTER(sum, T, old + update) SCATTER(product, T, (old * update)) SCATTER_EXTREMES(T)
SCATTERS(f32)
SCATTERS(f64)
SCATTERS(u64)
SCATTER_EXTREMES(i64)

/* Copies the same run of bytes in each of some rows to a place before it. */
INLINE void copy_back(char *source, intptr_t distance, size_t bytes, intptr_t rows, intptr_t row_bytes) {
    for (intptr_t row = 0; row < rows; row++, source += row_bytes) memcpy(source - distance, source, bytes);
}

#include "selection.h"

#define PASTE(a, b) a##b
#define WITH_WIDTH(name, width) PASTE(name, width)
#define WIDTH 4
#include "elementary.h"
#define WIDTH 8
#include "elementary.h"
#define WIDTH 16
#include "elementary.h"
#define WIDTH 32
#include "elementary.h"
