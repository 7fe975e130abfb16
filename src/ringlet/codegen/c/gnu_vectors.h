/* The part of vectors.h that GCC, and clang before 18, have no operator or built-in function for. */
#ifndef RINGLET_GNU_VECTORS_H
#define RINGLET_GNU_VECTORS_H

#define LANE_COUNT(vector) ((int)(sizeof(vector) / sizeof((vector)[0])))

/* Adding would turn -0 into 0. */
#define vector_spread(V, number) ((V)((number) - (V){0}))
#define vector_pick(V, M, test, yes, no) ((V)(((M)(test) & (M)(yes)) | (~(M)(test) & (M)(no))))
#define vector_any(test) 1

#define vector_math(V, name, vector) MATH_##name(V, name, vector)
#define MATH_ceil LANE_BY_LANE
#define MATH_fabs LANE_BY_LANE
#define MATH_floor LANE_BY_LANE
#define MATH_rint LANE_BY_LANE
#define LANE_BY_LANE(V, name, vector)                                                            \
    __extension__({                                                                              \
        V lanes = (vector);                                                                      \
        UNROLL(32)                                                                               \
        for (int at = 0; at < LANE_COUNT(lanes); at++) lanes[at] = scalar_math(name, lanes[at]); \
        lanes;                                                                                   \
    })

/* GCC will not make vector code of square roots, since each may set errno. */
#if defined(__SSE2__) && !defined(__clang__)
#define MATH_sqrt(V, name, vector)                                        \
    __extension__({                                                       \
        union {                                                           \
            V all;                                                        \
            f32x4 parts[(sizeof(V) + 15) / 16];                           \
        } roots = {vector};                                               \
        if (sizeof roots.all[0] != sizeof(f32))                           \
            roots.all = LANE_BY_LANE(V, sqrt, roots.all);                 \
        else                                                              \
            UNROLL(4)                                                     \
            for (int at = 0; at < LANE_COUNT(roots.parts); at++)          \
                roots.parts[at] = __builtin_ia32_sqrtps(roots.parts[at]); \
        roots.all;                                                        \
    })
#else
#define MATH_sqrt LANE_BY_LANE
#endif

#if defined(__AVX512F__)
#define REGISTER_LANES 16
#elif defined(__AVX2__)
#define REGISTER_LANES 8
#else
#define REGISTER_LANES 4
#endif

#define vector_call(name, lanes, x) name##_f32x##lanes(x)
#define vector_call2(name, lanes, a, b) name##_f32x##lanes(a, b)

/* `v` holds the two factors and the addend. GCC prints a note wherever a wide vector is a parameter. */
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
