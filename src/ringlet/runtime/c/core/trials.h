/* Finds the faster of two ways to take steps, by timing the first few uses of each. Both must give the same bits. */
#ifndef RINGLET_CORE_TRIALS_H
#define RINGLET_CORE_TRIALS_H

#include "basics.h"

#define TRIAL_COUNT 4 /* the first may find the caches cold, and any may be interrupted */

/* The processor's own counter, which takes no system call. Where there is none, the preferred way always wins. */
static inline uint64_t read_ticks(void) {
#if defined(__GNUC__) && defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__GNUC__) && defined(__aarch64__) && __STDC_HOSTED__
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
    return 0;
#endif
}

/* Of one way. Zeros are the start. */
typedef struct {
    int32_t count;
    float fastest; /* ticks a step */
} trial_record;

static inline void note_trial(trial_record *record, uint64_t start_ticks, int64_t steps) {
    if (record->count == TRIAL_COUNT || steps < 1) return;
    float ticks = (float)(read_ticks() - start_ticks) / (float)steps;
    if (record->count == 0 || ticks < record->fastest) record->fastest = ticks;
    record->count++;
}

static inline bool takes_preferred(const trial_record *preferred, const trial_record *other) {
    if (preferred->count < TRIAL_COUNT) return true;
    if (other->count < TRIAL_COUNT) return false;
    return preferred->fastest <= other->fastest;
}

#endif
