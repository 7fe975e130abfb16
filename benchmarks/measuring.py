"""Timing that is fair on a machine whose speed drifts, and tables of the results."""

import argparse
import json
import statistics
import time
import timeit
from dataclasses import asdict

import numpy as np

from ringlet.tools.floors import Rates, measure_rates

_BATCH_SECONDS = 0.005
_HOP_SECONDS, _SWEPT_BYTES = 0.01, 8 << 20


def peak_bytes():
    """Of this process, on Linux. `getrusage` would count the peak of the process that started it too."""
    with open("/proc/self/status") as lines:
        return 1024 * int(next(line for line in lines if line.startswith("VmHWM")).split()[1])


def microseconds(calls, seconds=0.3, rest=0):
    """The median time of each call, by name. They take turns in short batches, each for about `seconds` in all."""
    timers, sizes = {name: timeit.Timer(call) for name, call in calls.items()}, {}
    for name, timer in timers.items():
        timer.timeit(2)
        sizes[name] = max(1, round(max(_BATCH_SECONDS, rest / 2) / min(timer.repeat(3, 1))))
    samples, end = [], time.perf_counter() + seconds * len(calls)
    while len(samples) < 3 or time.perf_counter() < end:
        samples.append({})
        for name, timer in timers.items():
            if rest:
                time.sleep(rest)
            timer.timeit(1)  # brings its weights back into the caches
            samples[-1][name] = 1e6 * timer.timeit(sizes[name]) / sizes[name]
    return {name: statistics.median(each[name] for each in samples) for name in calls}


def paced_microseconds(calls, seconds):
    """The same when each call follows a wait for the next hop, in which other work has emptied the core's caches."""
    other_work, samples = np.zeros(_SWEPT_BYTES, np.uint8), {name: [] for name in calls}
    for _ in range(max(15, round(seconds / _HOP_SECONDS))):
        for name, call in calls.items():
            other_work += 1
            time.sleep(_HOP_SECONDS)
            samples[name].append(1e6 * timeit.timeit(call, number=1))
    return {name: statistics.median(each) for name, each in samples.items()}


def markdown(headings, rows):
    lines = [headings, ["-"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def parser_for(description, models, seconds):
    def known(name):
        if name not in models:
            raise argparse.ArgumentTypeError(f"there is no model {name!r}; choose from {', '.join(models)}")
        return name

    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", type=known, metavar="MODEL", help=f"Default: {', '.join(models)}.")
    parser.add_argument("--seconds", type=float, default=seconds, help="Time spent on each runtime and model.")
    parser.add_argument("--json", action="store_true", help="Print the results as JSON.")
    return parser


def comparison(times, left_out, report):
    """`report` is that of Ringlet's program."""
    work, weights = report["multiply_adds"], report["weight_bytes"]
    return {
        "microseconds": times,
        "ratio": min(time for name, time in times.items() if name != "Ringlet") / times["Ringlet"],
        "multiply_adds": work,
        "weight_bytes": weights,
        **asdict(measure_rates(weights)),
        "left_out": left_out,
    }


def print_comparisons(rows, peers, as_json):
    """Each row is a model's name, its own columns by heading, and its comparison."""
    if as_json:
        print(json.dumps([{"model": name, **columns, **result} for name, columns, result in rows], indent=2))
        return

    def cells(name, columns, result):
        rates = Rates(peak, result["bytes_per_microsecond"])
        floor = rates.floor(result["multiply_adds"], result["weight_bytes"]) / columns.get("Threads", 1)
        times = [*map(result["microseconds"].get, ("Ringlet", *peers)), floor]
        shown = ["-" if time is None else f"{time:,.{int(time < 1000)}f}" for time in times]
        return [name, *columns.values(), *shown, f"{result['ratio']:.2f}×"]

    peak = max(result["multiply_adds_per_microsecond"] for _, _, result in rows)
    print(f"Microseconds. A core's peak is {peak / 1000:.0f} G multiply-adds a second.\n")
    headings = ["Model", *rows[0][1], "Ringlet", *peers, "Floor", "Fastest peer / Ringlet"]
    print(markdown(headings, [cells(*row) for row in rows]), end="\n\n")
    print(f"Geometric mean: {statistics.geometric_mean(result['ratio'] for _, _, result in rows):.2f}×\n")
    for name, _, result in rows:
        for peer, reason in result["left_out"].items():
            print(f"- {peer} does not run {name}: {reason}")
