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

#define FUSE_LANES(V)                                                                       \
    INLINE V fuse_##V(V a, V b, V c) {                                                      \
        for (int at = 0; at < LANE_COUNT(c); at++) c[at] = scalar_fma(a[at], b[at], c[at]); \
        return c;                                                                           \
    }
#define FUSE_WITH(V, call) \
    INLINE V fuse_##V(V a, V b, V c) { return call; }

#if defined(__FMA__)
FUSE_WITH(f32x4, __builtin_ia32_vfmaddps(a, b, c))
FUSE_WITH(f32x8, __builtin_ia32_vfmaddps256(a, b, c))
#elif defined(__ARM_NEON) && defined(HAS_FUSED_MULTIPLY_ADD)
#include <arm_neon.h>
FUSE_WITH(f32x4, (f32x4)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b))
FUSE_LANES(f32x8)
#else
FUSE_LANES(f32x4)
FUSE_LANES(f32x8)
#endif
#if defined(__AVX512F__)
FUSE_WITH(f32x16, __builtin_ia32_vfmaddps512_mask(a, b, c, (u16)-1, 4 /* the current rounding */))
#else
FUSE_LANES(f32x16)
#endif
FUSE_LANES(f64x4)
FUSE_LANES(f64x8)
FUSE_LANES(f64x16)
FUSE_WITH(f32, __builtin_fmaf(a, b, c))
FUSE_WITH(f64, __builtin_fma(a, b, c))

// clang-format off
#define FUSE_FOR(T) T: fuse_##T, T##x4: fuse_##T##x4, T##x8: fuse_##T##x8, T##x16: fuse_##T##x16
#define fused_multiply_add(a, b, c) \
    (__extension__ _Generic((c), FUSE_FOR(f32), FUSE_FOR(f64)))(a, b, c)
// clang-format on

#endif
