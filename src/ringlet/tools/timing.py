"""Times the steps of a stream, or the calls of a plain function."""

from __future__ import annotations

import functools
import gc
import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from ringlet.errors import RingletError
from ringlet.runtime.binary import Context
from ringlet.runtime.plain import PlainFunction
from ringlet.runtime.report import TaskReport
from ringlet.runtime.stream import context_of
from ringlet.tools import signals
from ringlet.tools.floors import Rates, measure_rates
from ringlet.tools.model import Advance, OpenModel
from ringlet.tools.signals import Arrays

_NOISE_STEPS = 64
_FEWEST_STEPS, _MOST_STEPS = 3, 1_000_000
_MOST_PROFILES = 200


@dataclass(frozen=True)
class Times:
    steps: int
    median_microseconds: float
    p99_microseconds: float
    p999_microseconds: float
    worst_microseconds: float


@dataclass(frozen=True)
class KernelTime:
    number: int
    origin: str
    microseconds: float  # the median
    floor_microseconds: float
    multiply_adds: int
    weight_bytes: int


@dataclass(frozen=True)
class Benchmark:
    model: str
    mode: str
    hop: int | None
    hop_microseconds: float | None  # None if the rate is unknown
    back_to_back: Times
    paced: Times | None
    together: Times | None  # per stream of a full group
    late_steps: int | None  # paced steps that took longer than the hop lasts
    group: int
    rates: Rates
    floor_microseconds: float
    kernels: list[KernelTime]  # the slowest first


@dataclass(frozen=True)
class _Subject:
    feed: Callable[[], object]  # not timed
    step: Callable[[], object]
    context: Context
    tasks: list[TaskReport]


def benchmark(model: OpenModel, given: Arrays, rate: float | None, seconds: float, advance: Advance) -> Benchmark:
    """Spends about `seconds` on each way of running. Inputs that are not given are noise."""
    period = model.hop / rate if model.streams and rate else None
    group = model.report["group"] if model.streams else 1
    ways = itertools.count()
    total = round(1000 * seconds * (1 + bool(period) + (group > 1)))

    def measured(subject: _Subject, pace: float | None = None) -> np.ndarray:
        start = seconds * next(ways)
        return _measure(subject, seconds, pace, lambda spent: advance(round(1000 * (start + spent)), total))

    with _stream(model, given) if model.streams else _call(model, given) as subject:
        fast = measured(subject)
        paced = measured(subject, period) if period else None
        tasks = subject.tasks
        profiles = [subject.context.profile(len(tasks)) for _ in range(min(len(fast), _MOST_PROFILES))]
    together = None
    if group > 1:
        with _stream(model, given, group) as subject:
            together = _times(measured(subject) / group)
    work = [(task["multiply_adds"], task["weight_bytes"]) for task in tasks]
    multiply_adds = sum(task["multiply_adds"] for task in tasks)
    weight_bytes = sum(task["weight_bytes"] for task in tasks)
    rates = measure_rates(weight_bytes)
    kernels = [
        KernelTime(number, task["origin"], max(float(nanoseconds), 0) / 1000, rates.floor(*own), *own)
        for number, (task, own, nanoseconds) in enumerate(zip(tasks, work, np.median(profiles, axis=0)))
    ]
    return Benchmark(
        model.label,
        model.mode,
        model.hop if model.streams else None,
        period and period * 1e6,
        _times(fast),
        None if paced is None else _times(paced),
        together,
        None if paced is None or period is None else int((paced > period * 1e6).sum()),
        group,
        rates,
        rates.floor(multiply_adds, weight_bytes),
        sorted(kernels, key=lambda kernel: -kernel.microseconds),
    )


@contextmanager
def _stream(model: OpenModel, given: Arrays, count: int = 1) -> Iterator[_Subject]:
    step = signals.ticks_per_step(model)
    ticks = signals.length_in_ticks(model, given) or _NOISE_STEPS * step
    arrays = signals.filled_with_noise(model, given, ticks, seed=0)
    lengths = {name: arrays[name].shape[model.time_axes[name]] for name in model.hops}
    if not (steps := min(length // model.hops[name] for name, length in lengths.items())):
        raise RingletError(f"the input is shorter than the hop of {model.hop} frames; give a longer one")
    hops = itertools.cycle([signals.between(model, arrays, at * step, (at + 1) * step) for at in range(steps)])
    states = {name: arrays[name] for name in model.states if name in arrays}
    with ExitStack() as stack:
        streams = [stack.enter_context(model.program.stream(states)) for _ in range(count)]
        for stream in streams:
            stream.push({name: arrays[name] for name in arrays.keys() - model.hops.keys() - set(model.states)})
        steps_fed, most_steps = itertools.count(), (model.signature.max_length or 0) // model.hop

        def feed() -> None:
            hop = next(hops)
            if most_steps and next(steps_fed) % most_steps == 0:
                for stream in streams:
                    stream.reset()
            for stream, name in itertools.product(streams, model.hops):
                stream.inputs[name][...] = hop[name]

        run = streams[0].step if count == 1 else functools.partial(model.program.step, streams)
        # The first steps of a stream do other work than those in its steady state.
        for _ in range((model.signature.startup_latency + (model.report["receptive_field"] or 0)) // model.hop + 8):
            feed()
            run()
        yield _Subject(feed, run, context_of(streams[0]), model.report["tasks"])


@contextmanager
def _call(model: OpenModel, given: Arrays) -> Iterator[_Subject]:
    arrays = signals.filled_with_noise(model, given, 0, seed=0)
    shapes = {
        name: tuple(model.ranges(name).get(axis, size) for axis, size in enumerate(arrays[name].shape))
        for name in model.inputs
    }
    function = PlainFunction(*model.program.implementation.plain(shapes))
    arrays = function.converted(arrays)
    results = function(arrays)  # the context points into these, and into `arrays`, while it is profiled
    tasks = function.binary.report_of(function.signature)["tasks"]
    yield _Subject(lambda: None, lambda: results.update(function(arrays)), function.idle[0].context, tasks)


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
    return Times(len(microseconds), *np.percentile(microseconds, [50, 99, 99.9, 100], method="higher").tolist())
