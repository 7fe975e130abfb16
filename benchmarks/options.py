"""Measures what groups of streams, narrow weights and long filters gain, and how even the time of a step is.

Usage: python benchmarks/options.py     (needs `pip install '.[benchmark]'`)
"""

import contextlib
import dataclasses
import functools
import gc
import time

from workloads import WORKLOADS, Workload, long_filter  # isort: skip (it makes `networks` importable)

import numpy as np
from measuring import markdown, microseconds
from networks import streamed

from ringlet.tools.floors import measure_rates

_GROUP, _STEPS, _ROUNDS = 64, 4096, 7


def with_options(workload, **options):
    return dataclasses.replace(workload, options=workload.options | options)


def groups():
    yield "Model", "One alone, µs", f"Each of {_GROUP} in turn, µs", "Each together, µs", "Together / one alone"
    for name in ("silero-vad", "nsnet2", "dense-lstm", "tcn", "wavenet"):
        workload = with_options(WORKLOADS[name], group=_GROUP)
        streams = [workload.running_stream() for _ in range(_GROUP)]
        feeders = [workload.feeder(stream, start=3 * number) for number, stream in enumerate(streams)]
        ways = {
            "alone": workload.stepper(streams[0]),
            "in turn": lambda: [(feed(), stream.step()) for feed, stream in zip(feeders, streams)],
            "together": lambda: ([feed() for feed in feeders], workload.program.step(streams)),
        }
        times = np.divide([*microseconds(ways, 1).values()], [1, _GROUP, _GROUP])
        yield name, *(f"{each:.1f}" for each in times), f"{times[2] / times[0]:.2f}"


def _results(workload, steps=100):
    signal = {workload.signal: workload.feeds(steps * workload.hop)[workload.signal]}
    with workload.program.stream() as stream:
        return streamed(stream, signal, workload.options["time"], [0, steps * workload.hop], workload.output_axes)


def narrow_weights():
    yield "Model", "Weights", "µs", "Speed-up", "Error, of the largest output"
    for name in ("nsnet2", "dense-lstm", "silero-vad"):
        kinds = {kind: with_options(WORKLOADS[name], weights=kind) for kind in ("float32", "float16", "int8")}
        with contextlib.ExitStack() as stack:
            times = microseconds(
                {kind: each.stepper(stack.enter_context(each.running_stream())) for kind, each in kinds.items()}
            )
        exact = _results(kinds.pop("float32"))
        for kind, workload in kinds.items():
            error = max(abs(got - exact[key]).max() / abs(exact[key]).max() for key, got in _results(workload).items())
            yield name, kind, f"{times[kind]:.1f}", f"{times['float32'] / times[kind]:.2f}×", f"{error:.0e}"


def long_filters():
    yield "Taps", "Hop", "µs", "A direct filter's floor, µs"
    for taps, hop in ((1024, 64), (4096, 64), (48000, 256)):
        workload = Workload(functools.partial(long_filter, taps), {"time": {"x": 2}, "hop": hop})
        with workload.running_stream() as stream:
            step = microseconds({"step": workload.stepper(stream)})["step"]
        yield taps, hop, f"{step:.1f}", f"{measure_rates(0).floor(taps * hop, 0):.1f}"


def _durations(stream, feed):
    step, clock, durations = stream.step, time.perf_counter_ns, np.empty(_STEPS)
    for number in range(_STEPS):
        feed()
        start = clock()
        step()
        durations[number] = clock() - start
    return durations / 1000


def evenness():
    """Interrupts strike at random, but a ring wraps at the same steps in each round, so the least times keep that."""
    yield "Model", "Median, µs", "p99.9 / median", "The same without interrupts"
    gc.disable()
    for name in ("silero-vad", "swift-f0", "wakeword-embedding", "wavenet", "tcn", "concat-state"):
        with WORKLOADS[name].running_stream() as stream:
            start, rounds = stream.save(), []
            for _ in range(_ROUNDS):
                stream.restore(start)
                rounds.append(_durations(stream, WORKLOADS[name].feeder(stream)))
        ratios = [np.percentile(each, 99.9) / np.median(each) for each in (rounds, np.min(rounds, axis=0))]
        yield name, f"{np.median(rounds):.1f}", *(f"{each:.2f}" for each in ratios)


if __name__ == "__main__":
    for measurement in (groups, narrow_weights, long_filters, evenness):
        headings, *rows = measurement()
        print(markdown(headings, rows), end="\n\n")
