/* Finds out which C compiler this is, and hides what each spells differently. */
#ifndef RINGLET_DIALECT_H
#define RINGLET_DIALECT_H

#include <stdint.h>

#if __STDC_HOSTED__
#include <math.h>
#include <string.h>
#else
#include "freestanding.h"
#endif

/* One of the three kinds of vectors in vectors.h. */
#if defined(__clang__) && !defined(RINGLET_SCALAR) && !defined(RINGLET_GNU_VECTORS)
#if __has_builtin(__builtin_elementwise_fma) && __has_builtin(__builtin_elementwise_sqrt) && \
    __has_builtin(__builtin_elementwise_rint)
#define CLANG_VECTORS
#endif
#endif
#if !defined(CLANG_VECTORS) && !defined(RINGLET_SCALAR) && (defined(__clang__) || __GNUC__ >= 9)
#define GNU_VECTORS
#endif

#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
#define HAS_FUSED_MULTIPLY_ADD
#endif

#if defined(__GNUC__) || defined(__clang__)
#define INLINE static inline __attribute__((always_inline, unused))
#define ROUTINE static __attribute__((unused))
#define KERNEL static __attribute__((noinline))
#define COLD_KERNEL static __attribute__((noinline, cold))
#define EXTENSION __extension__
/* Into the second-level cache. The address may lie past the weights, which is harmless. */
#define fetch_ahead(weights, bytes) __builtin_prefetch((const void *)((uintptr_t)(weights) + (bytes)), 0, 2)
#else
#define INLINE static inline
#define ROUTINE static inline
#define KERNEL static
#define COLD_KERNEL static
#define EXTENSION
#define fetch_ahead(weights, bytes) ((void)0)
#endif

/* These go before a loop. */
#define PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define UNROLL_FULLY(count) PRAGMA(clang loop unroll(full))
#define UNROLL(times) PRAGMA(clang loop unroll_count(times))
#elif __GNUC__ >= 8
#define UNROLL_FULLY(count) PRAGMA(GCC unroll count)
#define UNROLL(times) PRAGMA(GCC unroll times)
#else
#define UNROLL_FULLY(count)
#define UNROLL(times)
#endif

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)

#endif
