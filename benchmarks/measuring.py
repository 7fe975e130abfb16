"""Timing that is fair on a machine whose speed drifts."""

import statistics
import time
import timeit

_BATCH_SECONDS = 0.005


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


def markdown(headings, rows):
    lines = [headings, ["-"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
