/* The byte products of integers.h on each lane, added to a total. None of them saturates.
 *
 * `data` has a word in each lane. Where the processor lacks the instruction, the result is the same. */
#ifndef RINGLET_BYTE_PRODUCTS_H
#define RINGLET_BYTE_PRODUCTS_H

/* The word that the bytes from an element on make. Every target is little-endian. */
INLINE i32 load_word(const void *first) {
    i32 word;
#if defined(__GNUC__)
    __builtin_memcpy(&word, first, sizeof word);
#else
    memcpy(&word, first, sizeof word);
#endif
    return word;
}

#define ADD_PRODUCTS(name, V, W, sum) \
    INLINE V add_##name##_##V(V total, V data, W weights) { return (V)(sum); }

ADD_PRODUCTS(pair_product, i32, i16, (u32)total + (u32)pair_product(data, weights))
ADD_PRODUCTS(quad_product, i32, i32, (u32)total + (u32)quad_product(data, weights))
ADD_PRODUCTS(small_quad_product, i32, i32, (u32)total + (u32)small_quad_product(data, weights))
ADD_PRODUCTS(signed_quad_product, i32, i32, (u32)total + (u32)signed_quad_product(data, weights))

#if defined(CLANG_VECTORS) || defined(GNU_VECTORS)

#define add_products(name, lanes) add_##name##_i32x##lanes

#define WRAPPING_SUM(lanes, a, b) ((u32x##lanes)(a) + (u32x##lanes)(b))
#define SIGNED_FIELD(lanes, vector, first, bits) \
    ((i32x##lanes)((u32x##lanes)(vector) << (32 - (first) - (bits))) >> (32 - (bits)))
#define UNSIGNED_FIELD(lanes, vector, first, bits) ((vector) >> (first) & ((1 << (bits)) - 1))

#define PAIRS(lanes, products) \
    ADD_PRODUCTS(pair_product, i32x##lanes, i16x##lanes, WRAPPING_SUM(lanes, total, products))
#define PAIR_TERM(lanes, number)                  \
    (SIGNED_FIELD(lanes, data, 16 * number, 16) * \
     SIGNED_FIELD(lanes, vector_convert(i32x##lanes, weights), 8 * number, 8))
#define PLAIN_PAIRS(lanes) PAIRS(lanes, PAIR_TERM(lanes, 0) + PAIR_TERM(lanes, 1))
/* x86's instruction takes vectors of twice as many 16-bit numbers. */
#define X86_PAIRS(lanes, twice, instruction) \
    PAIRS(lanes, instruction((i16x##twice)data, vector_convert(i16x##twice, (i8x##twice)weights)))

#define QUAD_TERM(lanes, FIELD, number) \
    (FIELD(lanes, data, 8 * number, 8) * SIGNED_FIELD(lanes, weights, 8 * number, 8))
#define QUAD_TERMS(lanes, FIELD) \
    (QUAD_TERM(lanes, FIELD, 0) + QUAD_TERM(lanes, FIELD, 1) + QUAD_TERM(lanes, FIELD, 2) + QUAD_TERM(lanes, FIELD, 3))
#define PLAIN_QUADS(name, lanes, FIELD) \
    ADD_PRODUCTS(name, i32x##lanes, i32x##lanes, WRAPPING_SUM(lanes, total, QUAD_TERMS(lanes, FIELD)))

#if defined(__SSE2__)
X86_PAIRS(4, 8, __builtin_ia32_pmaddwd128)
#else
PLAIN_PAIRS(4)
#endif
#if defined(__AVX2__)
X86_PAIRS(8, 16, __builtin_ia32_pmaddwd256)
#else
PLAIN_PAIRS(8)
#endif
#if defined(__AVX512BW__) && defined(__clang__)
X86_PAIRS(16, 32, __builtin_ia32_pmaddwd512)
#else
PLAIN_PAIRS(16)
#endif

/* The first instruction would saturate if the weights were not small. */
#define SMALL_QUADS(lanes, twice, bytes, of_bytes, of_pairs)                                                          \
    INLINE i32x##lanes add_small_quad_product_i32x##lanes(i32x##lanes total, i32x##lanes data, i32x##lanes weights) { \
        typedef char chars __attribute__((vector_size(bytes)));                                                       \
        const i16x##twice pairs = (i16x##twice)of_bytes((chars)data, (chars)weights);                                 \
        return (i32x##lanes)WRAPPING_SUM(lanes, total, of_pairs(pairs, (i16x##twice){0} + 1));                        \
    }

#if defined(__SSSE3__)
SMALL_QUADS(4, 8, 16, __builtin_ia32_pmaddubsw128, __builtin_ia32_pmaddwd128)
#elif defined(__SSE2__)
INLINE i32x4 add_small_quad_product_i32x4(i32x4 total, i32x4 data, i32x4 weights) {
    const i16x8 even = (i16x8)((u16x8)weights << 8) >> 8, odd = (i16x8)weights >> 8;
    total = (i32x4)WRAPPING_SUM(4, total, __builtin_ia32_pmaddwd128((i16x8)data & 255, even));
    return (i32x4)WRAPPING_SUM(4, total, __builtin_ia32_pmaddwd128((i16x8)((u16x8)data >> 8), odd));
}
#else
PLAIN_QUADS(small_quad_product, 4, UNSIGNED_FIELD)
#endif
#if defined(__AVX2__)
SMALL_QUADS(8, 16, 32, __builtin_ia32_pmaddubsw256, __builtin_ia32_pmaddwd256)
#else
PLAIN_QUADS(small_quad_product, 8, UNSIGNED_FIELD)
#endif
#if defined(__AVX512BW__) && defined(__clang__)
SMALL_QUADS(16, 32, 64, __builtin_ia32_pmaddubsw512, __builtin_ia32_pmaddwd512)
#else
PLAIN_QUADS(small_quad_product, 16, UNSIGNED_FIELD)
#endif

/* Compilers disagree on the types that their built-in functions for these take, and agree on the assembly. */
#define QUADS_WITH(name, lanes, text, registers)                                                            \
    INLINE i32x##lanes add_##name##_i32x##lanes(i32x##lanes total, i32x##lanes data, i32x##lanes weights) { \
        __asm__(text : "+" registers(total) : registers(data), registers(weights));                         \
        return total;                                                                                       \
    }

#define VPDPBUSD "vpdpbusd {%2, %1, %0|%0, %1, %2}" /* in either syntax */
#if defined(__AVX512VNNI__) && defined(__AVX512VL__)
QUADS_WITH(quad_product, 4, VPDPBUSD, "v")
QUADS_WITH(quad_product, 8, VPDPBUSD, "v")
QUADS_WITH(quad_product, 16, VPDPBUSD, "v")
#elif defined(__AVXVNNI__)
QUADS_WITH(quad_product, 4, "%{vex%} " VPDPBUSD, "x")
QUADS_WITH(quad_product, 8, "%{vex%} " VPDPBUSD, "x")
PLAIN_QUADS(quad_product, 16, UNSIGNED_FIELD)
#else
PLAIN_QUADS(quad_product, 4, UNSIGNED_FIELD)
PLAIN_QUADS(quad_product, 8, UNSIGNED_FIELD)
PLAIN_QUADS(quad_product, 16, UNSIGNED_FIELD)
#endif

#if defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)
QUADS_WITH(signed_quad_product, 4, "sdot %0.4s, %1.16b, %2.16b", "w")
#else
PLAIN_QUADS(signed_quad_product, 4, SIGNED_FIELD)
#endif

#else

#define add_products(name, lanes) add_##name##_i32

#endif

#endif
