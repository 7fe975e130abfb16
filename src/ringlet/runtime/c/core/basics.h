/* All that the core takes from the C library, and small helpers. */
#ifndef RINGLET_CORE_BASICS_H
#define RINGLET_CORE_BASICS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if __STDC_HOSTED__
#include <string.h>
#else
void *memcpy(void *to, const void *from, size_t size);
void *memmove(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
int memcmp(const void *first, const void *second, size_t size);
#endif

#define ALIGNMENT 64

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t greatest(int64_t a, int64_t b) { return a > b ? a : b; }

/* A flag that notices a second user. Where the processor has no atomic operations, it assumes one thread. */
#if defined(__GCC_ATOMIC_BOOL_LOCK_FREE) && __GCC_ATOMIC_BOOL_LOCK_FREE == 2
static inline bool take_flag(bool *flag) { return !__atomic_test_and_set(flag, __ATOMIC_ACQUIRE); }
static inline void release_flag(bool *flag) { __atomic_clear(flag, __ATOMIC_RELEASE); }
#else
static inline bool take_flag(bool *flag) {
    bool was_free = !*flag;
    *flag = true;
    return was_free;
}
static inline void release_flag(bool *flag) { *flag = false; }
#endif

/* Cuts aligned pieces from a block of memory, one after another. Without a block it only adds up their sizes. */
typedef struct {
    char *block;
    uint64_t used;
} carver;

static inline void *carve(carver *memory, uint64_t bytes) {
    char *piece = memory->block ? memory->block + memory->used : NULL;
    memory->used += (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return piece;
}

#endif
