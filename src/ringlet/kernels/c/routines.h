/* Ringlet's own routines, which kernels call on dense arrays. */
#include "coupling.h"
#include "selection.h"
#include "trees.h"

INLINE void copy_rows(void *result, const void *rows, i64 count, i64 capacity, i64 row_bytes) {
    if (count > 0 && count <= capacity) memcpy(result, rows, (size_t)(count * row_bytes));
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
