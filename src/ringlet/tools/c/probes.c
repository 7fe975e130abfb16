/* Does nothing but multiply-adds, or nothing but reads, as fast as one core can. */
#include <stdint.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
#if defined(__aarch64__)
#define CHAINS 24
#else
#define CHAINS 12
#endif
#define EXPORTED __attribute__((visibility("default")))

typedef float vector __attribute__((vector_size(4 * LANES)));

/* Gives the number of multiply-adds. */
EXPORTED int64_t multiply_add(vector *memory, int64_t rounds) {
    vector sums[CHAINS], factor = memory[CHAINS];
    for (int chain = 0; chain < CHAINS; chain++) sums[chain] = memory[chain];
    for (int64_t round = 0; round < rounds; round++) {
#pragma unroll
        for (int chain = 0; chain < CHAINS; chain++) sums[chain] = sums[chain] * factor + factor;
    }
    for (int chain = 0; chain < CHAINS; chain++) memory[chain] = sums[chain];
    return rounds * CHAINS * LANES;
}

/* Gives the number of bytes read. */
EXPORTED int64_t read_all(volatile vector *memory, int64_t bytes, int64_t rounds) {
    int64_t count = bytes / (int64_t)sizeof(vector) / CHAINS * CHAINS;
    for (int64_t round = 0; round < rounds; round++) {
        for (int64_t at = 0; at < count; at += CHAINS) {
#pragma unroll
            for (int chain = 0; chain < CHAINS; chain++) (void)memory[at + chain];
        }
    }
    return rounds * count * (int64_t)sizeof(vector);
}
