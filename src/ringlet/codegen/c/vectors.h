/* Number and vector types, and every operation on vectors that is not one of C's own operators.
 *
 * For each number type T there are the vectors Tx4, Tx8, Tx16 and Tx32; Tx1 is T itself. There are three kinds:
 * clang's, GNU C's, and none. With none, a "vector" is one number, and EACH_LANE runs a tile once for each lane. All
 * three read the same weights and do the same arithmetic in the same order.
 *
 * A test is the result of comparing vectors. V is a vector type, and M the signed integer vector of the same shape. */
#ifndef RINGLET_VECTORS_H
#define RINGLET_VECTORS_H

#include "dialect.h"

#if defined(CLANG_VECTORS)
#define VECTOR_OF(T, lanes) __attribute__((ext_vector_type(lanes)))
#elif defined(GNU_VECTORS)
#define VECTOR_OF(T, lanes) __attribute__((vector_size(lanes * sizeof(T))))
#else
#define VECTOR_OF(T, lanes)
#endif

/* Tx4u and so on are for accesses at any element's address. */
#if defined(CLANG_VECTORS) || defined(GNU_VECTORS)
#define UNALIGNED(T) __attribute__((aligned(sizeof(T)), may_alias))
#else
#define UNALIGNED(T)
#endif

#define VECTOR_TYPE(T, lanes)                  \
    typedef T T##x##lanes VECTOR_OF(T, lanes); \
    typedef T##x##lanes T##x##lanes##u UNALIGNED(T);
#define NUMBER_TYPE(T, type)         \
    EXTENSION typedef type T, T##x1; \
    VECTOR_TYPE(T, 4) VECTOR_TYPE(T, 8) VECTOR_TYPE(T, 16) VECTOR_TYPE(T, 32)

NUMBER_TYPE(i8, int8_t)
NUMBER_TYPE(i16, int16_t)
NUMBER_TYPE(i32, int32_t)
NUMBER_TYPE(i64, int64_t)
NUMBER_TYPE(u8, uint8_t)
NUMBER_TYPE(u16, uint16_t)
NUMBER_TYPE(u32, uint32_t)
NUMBER_TYPE(u64, uint64_t)
NUMBER_TYPE(f32, float)
NUMBER_TYPE(f64, double)
#if defined(__FLT16_MAX__)
NUMBER_TYPE(f16, _Float16)
#endif

/* A function of math.h, in the precision of its first argument. */
#if defined(__GNUC__)
#define scalar_math(name, x) (sizeof(x) == 8 ? __builtin_##name(x) : __builtin_##name##f((f32)(x)))
#define scalar_fma(a, b, c) (sizeof(c) == 8 ? __builtin_fma(a, b, c) : __builtin_fmaf((f32)(a), (f32)(b), (f32)(c)))
#else
#define scalar_math(name, x) (sizeof(x) == 8 ? name(x) : name##f((f32)(x)))
#define scalar_fma(a, b, c) (sizeof(c) == 8 ? fma(a, b, c) : fmaf((f32)(a), (f32)(b), (f32)(c)))
#endif

#if defined(CLANG_VECTORS) || defined(GNU_VECTORS)

#define EACH_LANE(lanes)
#define is_lane(number) 1
#define vector_lane(vector, number) ((vector)[number])
#define vector_list(V, lanes, ...) ((V){__VA_ARGS__})
#define vector_convert(V, vector) __builtin_convertvector(vector, V)
#define vector_truth(V, test) __builtin_convertvector(-(test), V)
#define vector_load(V, first) (*(const V##u *)&(first))
/* One of four neighbours, which share a load. */
#define one_of_four(first, number) vector_lane(vector_load(f32x4, first), number)
#define vector_store(V, first, vector) (*(V##u *)&(first) = (vector))
/* With a stride of -1, and of 2. The second half of the latter starts early, so as not to read past the last lane. */
#define vector_load_backward(V, M, lanes, first) \
    vector_shuffle(M, vector_load(V, (&(first))[1 - lanes]), vector_load(V, (&(first))[1 - lanes]), BACKWARD_##lanes)
#define vector_load_alternate(V, M, lanes, first) \
    vector_shuffle(M, vector_load(V, first), vector_load(V, (&(first))[lanes - 1]), ALTERNATE_##lanes)

#define BACKWARD_4 3, 2, 1, 0
#define BACKWARD_8 7, 6, 5, 4, BACKWARD_4
#define BACKWARD_16 15, 14, 13, 12, 11, 10, 9, 8, BACKWARD_8
#define ALTERNATE_4 0, 2, 5, 7
#define ALTERNATE_8 0, 2, 4, 6, 9, 11, 13, 15
#define ALTERNATE_16 0, 2, 4, 6, 8, 10, 12, 14, 17, 19, 21, 23, 25, 27, 29, 31
#if defined(__clang__)
#define vector_shuffle(M, first, second, ...) __builtin_shufflevector(first, second, __VA_ARGS__)
#else
#define vector_shuffle(M, first, second, ...) __builtin_shuffle(first, second, (M){__VA_ARGS__})
#endif

#else

#define EACH_LANE(lanes) for (intptr_t lane = 0; lane < lanes; lane++)
#define is_lane(number) (lane == (number))
#define vector_lane(vector, number) (vector)
#define vector_list(V, lanes, ...) ((V)ONE_OF_##lanes(__VA_ARGS__))
#define vector_convert(V, vector) ((V)(vector))
#define vector_truth(V, test) ((V)(test))
#define vector_load(V, first) ((&(first))[lane])
#define one_of_four(first, number) ((&(first))[number])
#define vector_store(V, first, vector) ((&(first))[lane] = (vector))
#define vector_load_backward(V, M, lanes, first) ((&(first))[-lane])
#define vector_load_alternate(V, M, lanes, first) ((&(first))[2 * lane])

#define ONE_OF_4(a, b, c, d) (lane & 2 ? (lane & 1 ? (d) : (c)) : (lane & 1 ? (b) : (a)))
#define ONE_OF_8(a, b, c, d, e, f, g, h) (lane & 4 ? ONE_OF_4(e, f, g, h) : ONE_OF_4(a, b, c, d))
#define ONE_OF_16(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p) \
    (lane & 8 ? ONE_OF_8(i, j, k, l, m, n, o, p) : ONE_OF_8(a, b, c, d, e, f, g, h))

#endif

/* Contraction is off, so `multiply_add` is the only place where a product is not rounded. */
#if defined(CLANG_VECTORS)

#define vector_spread(V, number) ((V)(number))
#define vector_pick(V, M, test, yes, no) ((test) ? (yes) : (no))
#define REGISTER_LANES 32 /* as far as the functions of elementary.h go */
#define vector_call(name, lanes, x) name##_f32x##lanes(x)
#define vector_call2(name, lanes, a, b) name##_f32x##lanes(a, b)
#define vector_any(test) __builtin_reduce_or(test)
#define vector_math(V, name, vector) ELEMENTWISE_##name(vector)
#define ELEMENTWISE_ceil __builtin_elementwise_ceil
#define ELEMENTWISE_fabs __builtin_elementwise_abs
#define ELEMENTWISE_floor __builtin_elementwise_floor
#define ELEMENTWISE_rint __builtin_elementwise_rint
#define ELEMENTWISE_sqrt __builtin_elementwise_sqrt
#define fused_multiply_add __builtin_elementwise_fma

#elif defined(GNU_VECTORS)

#include "gnu_vectors.h"

#else

#define vector_spread(V, number) ((V)(number))
#define vector_pick(V, M, test, yes, no) ((V)((test) ? (yes) : (no)))
#define REGISTER_LANES 1
#define vector_call(name, lanes, x) name##_f32x1(x)
#define vector_call2(name, lanes, a, b) name##_f32x1(a, b)
#define vector_math(V, name, vector) ((V)scalar_math(name, vector))
#define fused_multiply_add scalar_fma

#endif

#if defined(HAS_FUSED_MULTIPLY_ADD)
#define multiply_add(a, b, c) fused_multiply_add(a, b, c)
#else
#define multiply_add(a, b, c) ((a) * (b) + (c))
#endif

/* Clang would move loads up, and a full tile has no register to spare. A program file's flags stop that; exported
 * source cannot count on its flags. */
#if defined(CLANG_VECTORS) && defined(TILED_LANES) && defined(__AVX__) && !defined(__AVX512VL__)
#define keep_in_order(total) __asm__ volatile("" : "+x"(total))
#else
#define keep_in_order(total) (void)0
#endif

/* Clang takes a vector that is wider than a register apart into interleaved instructions, whose latencies overlap.
 * GCC makes it scalar, and Helium has too few registers for it. */
#if defined(CLANG_VECTORS) && !defined(__ARM_FEATURE_MVE)
#define IF_JOINED(...) __VA_ARGS__
#define joined_or_alone(joined, alone) (joined)
#else
#define IF_JOINED(...)
#define joined_or_alone(joined, alone) (alone)
#endif

#endif
