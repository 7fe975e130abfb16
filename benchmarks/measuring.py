"""Timing that is fair on a machine whose speed drifts, and the rates that bound any program on one core."""

import ctypes
import functools
import statistics
import time
import timeit

import numpy as np

from ringlet.native import targets, toolchain

_BATCH_SECONDS = 0.005
_SOURCE = """
#include <stdint.h>
#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
#define CHAINS 12
#define EXPORTED __attribute__((visibility("default"), min_vector_width(32 * LANES)))
typedef float vector __attribute__((vector_size(4 * LANES)));

/* Gives the number of multiply-adds. */
EXPORTED int64_t multiply_add(vector *memory, int64_t rounds) {
    vector sums[CHAINS], factor = memory[CHAINS];
    for (int chain = 0; chain < CHAINS; chain++) sums[chain] = memory[chain];
    for (int64_t round = 0; round < rounds; round++)
        _Pragma("unroll") for (int chain = 0; chain < CHAINS; chain++) sums[chain] = sums[chain] * factor + factor;
    for (int chain = 0; chain < CHAINS; chain++) memory[chain] = sums[chain];
    return rounds * CHAINS * LANES;
}

/* Gives the number of bytes read. */
EXPORTED int64_t read_all(volatile vector *memory, int64_t bytes, int64_t rounds) {
    int64_t count = bytes / sizeof(vector) / CHAINS * CHAINS;
    for (int64_t round = 0; round < rounds; round++)
        for (int64_t at = 0; at < count; at += CHAINS)
            _Pragma("unroll") for (int chain = 0; chain < CHAINS; chain++) (void)memory[at + chain];
    return rounds * count * sizeof(vector);
}
"""


def microseconds(calls, seconds=0.3):
    """The median time of each call, by name. They take turns in short batches, each for about `seconds` in all."""
    timers, sizes = {name: timeit.Timer(call) for name, call in calls.items()}, {}
    for name, timer in timers.items():
        timer.timeit(2)
        sizes[name] = max(1, round(_BATCH_SECONDS / min(timer.repeat(3, 1))))
    samples, end = [], time.perf_counter() + seconds * len(calls)
    while len(samples) < 3 or time.perf_counter() < end:
        samples.append({})
        for name, timer in timers.items():
            timer.timeit(1)  # brings its weights back into the caches
            samples[-1][name] = 1e6 * timer.timeit(sizes[name]) / sizes[name]
    return {name: statistics.median(each[name] for each in samples) for name in calls}


@functools.cache
def _probes():
    library = ctypes.CDLL(toolchain.cached_library({"probes.c": _SOURCE}, targets.native(), ["-ffp-contract=fast"]))
    library.multiply_add.restype = library.read_all.restype = ctypes.c_int64
    return library


def _best_rate(probe, size, *counts):
    """Per microsecond."""
    memory = np.full(size // 4 + 16, 0.5, np.float32)
    call = functools.partial(probe, ctypes.c_void_p(-(-memory.ctypes.data // 64) * 64), *map(ctypes.c_int64, counts))
    return call() / (1e6 * min(timeit.repeat(call, repeat=30, number=1)))


@functools.cache
def multiply_add_rate():
    return _best_rate(_probes().multiply_add, 1024, 200_000)


def read_rate(size):
    """Bytes per microsecond from whichever cache holds this many."""
    size = max(size, 4096)
    return _best_rate(_probes().read_all, size, size, max(1, (64 << 20) // size))


def markdown(headings, rows):
    lines = [headings, ["-"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
