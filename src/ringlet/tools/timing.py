"""Times the steps of a stream, or the calls of a plain function."""

from __future__ import annotations

import gc
import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ringlet.errors import RingletError
from ringlet.runtime.binary import Context, PlainFunction
from ringlet.tools import internals, signals
from ringlet.tools.model import Advance, OpenModel, report_of
from ringlet.tools.signals import Arrays

_NOISE_STEPS = 64
_FEWEST_STEPS, _MOST_STEPS = 3, 1_000_000
_MOST_PROFILES = 200


@dataclass(frozen=True)
class Times:
    steps: int
    median_microseconds: float
    p99_microseconds: float
    worst_microseconds: float


@dataclass(frozen=True)
class KernelTime:
    number: int
    origin: str
    microseconds: float  # the median
    multiply_adds: int


@dataclass(frozen=True)
class Benchmark:
    model: str
    mode: str
    hop: int | None
    hop_microseconds: float | None  # None if the rate is unknown
    back_to_back: Times
    paced: Times | None
    late_steps: int | None  # paced steps that took longer than the hop lasts
    kernels: list[KernelTime]  # the slowest first


@dataclass(frozen=True)
class _Subject:
    feed: Callable[[], object]  # not timed
    step: Callable[[], object]
    context: Context
    tasks: list[dict[str, Any]]  # from the report


def benchmark(model: OpenModel, given: Arrays, rate: float | None, seconds: float, advance: Advance) -> Benchmark:
    """Spends about `seconds` on each way of running. Inputs that are not given are noise."""
    period = model.hop / rate if model.streams and rate else None
    total = round(1000 * seconds * (2 if period else 1))
    with _stream(model, given) if model.streams else _call(model, given) as subject:
        fast = _measure(subject, seconds, None, lambda spent: advance(round(1000 * spent), total))
        paced = None
        if period:
            paced = _measure(subject, seconds, period, lambda spent: advance(round(1000 * (seconds + spent)), total))
        tasks = subject.tasks
        profiles = [subject.context.profile(len(tasks)) for _ in range(min(len(fast), _MOST_PROFILES))]
    kernels = [
        KernelTime(number, task["origin"], max(float(nanoseconds), 0) / 1000, task["multiply_adds"])
        for number, (task, nanoseconds) in enumerate(zip(tasks, np.median(profiles, axis=0)))
    ]
    return Benchmark(
        model.label,
        model.mode,
        model.hop if model.streams else None,
        period and period * 1e6,
        _times(fast),
        None if paced is None else _times(paced),
        None if paced is None or period is None else int((paced > period * 1e6).sum()),
        sorted(kernels, key=lambda kernel: -kernel.microseconds),
    )


@contextmanager
def _stream(model: OpenModel, given: Arrays) -> Iterator[_Subject]:
    step = signals.ticks_per_step(model)
    ticks = signals.length_in_ticks(model, given) or _NOISE_STEPS * step
    arrays = signals.filled_with_noise(model, given, ticks, seed=0)
    lengths = {name: arrays[name].shape[model.inputs[name].time_axis or 0] for name in model.hops}
    if not (steps := min(length // model.hops[name] for name, length in lengths.items())):
        raise RingletError(f"the input is shorter than the hop of {model.hop} frames; give a longer one")
    hops = itertools.cycle([signals.between(model, arrays, at * step, (at + 1) * step) for at in range(steps)])
    with model.program.stream({name: arrays[name] for name in model.states if name in arrays}) as stream:
        for name in arrays.keys() - model.hops.keys() - set(model.states):
            stream.inputs[name][...] = arrays[name]

        def feed() -> None:
            hop = next(hops)
            for name in model.hops:
                stream.inputs[name][...] = hop[name]

        # The first steps of a stream do other work than those in its steady state.
        for _ in range((model.signature.startup_latency + (model.report["receptive_field"] or 0)) // model.hop + 8):
            feed()
            stream.step()
        yield _Subject(feed, stream.step, internals.context_of(stream), model.report["tasks"])


@contextmanager
def _call(model: OpenModel, given: Arrays) -> Iterator[_Subject]:
    arrays = signals.filled_with_noise(model, given, 0, seed=0)
    shapes = {name: arrays[name].shape for name in model.inputs}
    function = PlainFunction(*internals.plain_code(model.program, shapes))
    results = function(arrays)  # the context points into these, and into `arrays`, for as long as it is timed
    context = function.idle[0]
    yield _Subject(
        lambda: None,
        lambda: context.check(context.lib.ringlet_execute(context.handle, context.pointers, context.error)),
        context,
        report_of(function.binary, function.signature)["tasks"],
    )
    del results


def _measure(subject: _Subject, seconds: float, period: float | None, report: Callable[[float], None]) -> np.ndarray:
    """Microseconds for each step. With a period, the thread sleeps between steps as one that waits for audio does."""
    feed, step, clock, durations = subject.feed, subject.step, time.perf_counter_ns, list[int]()
    was_collecting, start = gc.isenabled(), time.perf_counter()
    gc.disable()
    try:
        while len(durations) < _FEWEST_STEPS or (
            time.perf_counter() - start < seconds and len(durations) < _MOST_STEPS
        ):
            if period:
                time.sleep(max(0, start + (len(durations) + 1) * period - time.perf_counter()))
            feed()
            before = clock()
            step()
            durations.append(clock() - before)
            report(time.perf_counter() - start)
    finally:
        if was_collecting:
            gc.enable()
    return np.array(durations) / 1000


def _times(microseconds: np.ndarray) -> Times:
    median, p99, worst = np.percentile(microseconds, [50, 99, 100], method="higher").tolist()
    return Times(len(microseconds), median, p99, worst)
