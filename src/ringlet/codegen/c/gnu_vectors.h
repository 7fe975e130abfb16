/* The part of vectors.h that GCC, and clang before 18, have no operator or built-in function for. */
#ifndef RINGLET_GNU_VECTORS_H
#define RINGLET_GNU_VECTORS_H

#define LANE_COUNT(vector) ((int)(sizeof(vector) / sizeof((vector)[0])))

/* Adding would turn -0 into 0. */
#define vector_spread(V, number) ((V)((number) - (V){0}))
#define vector_pick(V, M, test, yes, no) ((V)(((M)(test) & (M)(yes)) | (~(M)(test) & (M)(no))))
#define vector_any(test) 1

#define vector_math(V, name, vector)                                                             \
    __extension__({                                                                              \
        V lanes = (vector);                                                                      \
        UNROLL(32)                                                                               \
        for (int at = 0; at < LANE_COUNT(lanes); at++) lanes[at] = scalar_math(name, lanes[at]); \
        lanes;                                                                                   \
    })

/* GCC makes scalar code of comparisons on a vector that is wider than a register, and prints a note wherever one is
 * a parameter. So functions take such a vector apart, or take it by its address. */
#if defined(__AVX512F__)
#define REGISTER_LANES 16
#define CALL_16 CALL_WHOLE
#define CALL_8 CALL_WHOLE
#elif defined(__AVX2__)
#define REGISTER_LANES 8
#define CALL_16 CALL_IN_PARTS
#define CALL_8 CALL_WHOLE
#else
#define REGISTER_LANES 4
#define CALL_16 CALL_IN_PARTS
#define CALL_8 CALL_IN_PARTS
#endif
#define CALL_4 CALL_WHOLE
#define CALL_1 CALL_WHOLE

#define CALL_WHOLE(name, lanes, ARGUMENTS, a, b) name##_f32x##lanes ARGUMENTS(a, b)
#define CALL_IN_PARTS(name, lanes, ARGUMENTS, a, b)                                                        \
    __extension__({                                                                                        \
        union {                                                                                            \
            f32x##lanes whole;                                                                             \
            JOIN(f32x, REGISTER_LANES) parts[lanes / REGISTER_LANES];                                      \
        } left = {a}, right __attribute__((unused)) = {b};                                                 \
        for (int at = 0; at < lanes / REGISTER_LANES; at++)                                                \
            left.parts[at] = JOIN(name##_f32x, REGISTER_LANES) ARGUMENTS(left.parts[at], right.parts[at]); \
        left.whole;                                                                                        \
    })
#define ONE_ARGUMENT(a, b) (a)
#define TWO_ARGUMENTS(a, b) (a, b)
#define vector_call(name, lanes, x) CALL_##lanes(name, lanes, ONE_ARGUMENT, x, x)
#define vector_call2(name, lanes, a, b) CALL_##lanes(name, lanes, TWO_ARGUMENTS, a, b)

/* `v` holds the two factors and the addend. */
#define FUSE_LANES(V)                                                                                   \
    INLINE V fuse_##V(const V *v) {                                                                     \
        V sum = v[2];                                                                                   \
        for (int at = 0; at < LANE_COUNT(sum); at++) sum[at] = scalar_fma(v[0][at], v[1][at], sum[at]); \
        return sum;                                                                                     \
    }
#define FUSE_WITH(V, call) \
    INLINE V fuse_##V(const V *v) { return call; }

#if defined(__FMA__)
FUSE_WITH(f32x4, __builtin_ia32_vfmaddps(v[0], v[1], v[2]))
FUSE_WITH(f32x8, __builtin_ia32_vfmaddps256(v[0], v[1], v[2]))
#elif defined(__ARM_NEON) && defined(HAS_FUSED_MULTIPLY_ADD)
#include <arm_neon.h>
FUSE_WITH(f32x4, (f32x4)vfmaq_f32((float32x4_t)v[2], (float32x4_t)v[0], (float32x4_t)v[1]))
FUSE_LANES(f32x8)
#else
FUSE_LANES(f32x4)
FUSE_LANES(f32x8)
#endif
#if defined(__AVX512F__)
FUSE_WITH(f32x16, __builtin_ia32_vfmaddps512_mask(v[0], v[1], v[2], (u16)-1, 4 /* the current rounding */))
#else
FUSE_LANES(f32x16)
#endif
FUSE_LANES(f64x4)
FUSE_LANES(f64x8)
FUSE_LANES(f64x16)
FUSE_WITH(f32, __builtin_fmaf(v[0], v[1], v[2]))
FUSE_WITH(f64, __builtin_fma(v[0], v[1], v[2]))

// clang-format off
#define FUSE_FOR(T) T: fuse_##T, T##x4: fuse_##T##x4, T##x8: fuse_##T##x8, T##x16: fuse_##T##x16
#define fused_multiply_add(a, b, c) \
    (__extension__ _Generic((c), FUSE_FOR(f32), FUSE_FOR(f64)))((__typeof__(c)[]){a, b, c})
// clang-format on

#endif
