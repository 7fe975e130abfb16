"""Finds a lowering of a model that streams, and takes it up to the plan of its step."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from ringlet import cache
from ringlet.compiler.attention import with_bands
from ringlet.compiler.interface import Interface
from ringlet.compiler.lowering import lower_calls, lower_sequence, sequence_graph
from ringlet.compiler.optimising import optimisation_of
from ringlet.compiler.settings import SUPPLIED, Settings, input_tensors, settle
from ringlet.emit.entries import StreamEntry
from ringlet.errors import CannotStreamError, MisfitError, blaming
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder
from ringlet.kernels.length import Signal, SomeLengthsError
from ringlet.kernels.unknowns import capacities
from ringlet.limits import MAXIMUM_PERIOD
from ringlet.optimise.passes import simplify
from ringlet.runtime.report import SettingsReport
from ringlet.schedule.loops import UnorderedError
from ringlet.stream.failures import without_checks
from ringlet.stream.masks import is_square
from ringlet.stream.plan import StreamPlan, choose_hop
from ringlet.stream.reads import check_length_as_number, rate
from ringlet.stream.step import Step

_MOST_GUESSES = 24


@dataclass(frozen=True)
class _Request:
    """What all attempts at one stream have in common."""

    interface: Interface
    settings: Settings
    function: str
    hop: int | None  # in frames of the signal; None for the smallest that the strides allow
    units: Mapping[str, int]  # the frames of each streamed input for each frame of the signal


def stream_entry(interface: Interface, function: str) -> StreamEntry:
    settings = settle(interface)
    if settings.hops:
        hop = math.gcd(*settings.hops.values())
        units = {name: frames // hop for name, frames in settings.hops.items()}
    else:
        hop = None
        units = _rates(interface, settings)
    request = _Request(interface, settings, function, hop, units)
    return _per_call_entry(request) if settings.mode == "per-call" else _sequence_entry(request)


def _per_call_entry(request: _Request) -> StreamEntry:
    """Overlapping windows share their frames if the indices alone prove that each call stays within its own window."""
    with suppress(CannotStreamError, UnorderedError):
        entry = _entry(request, Signal())
        if entry.plan.is_prompt:
            return entry
    return _entry(request, Signal(), shares_frames=False)


def _sequence_entry(request: _Request) -> StreamEntry:
    """It starts out accepting signals of every length, and gives up those that the model cannot stream."""
    signal = Signal(follows_short_signals=True)
    while True:
        try:
            return _entry(request, signal)
        except SomeLengthsError as refusal:
            signal = Signal(signal.follows_short_signals, refusal.accepted)
        except CannotStreamError as refusal:
            if isinstance(refusal, arrays.RateError) and len(request.units) > 1:
                raise MisfitError(
                    f"{refusal}. Give `hop` a number for each input, in the ratio of their rates"
                ) from None
            if not signal.follows_short_signals:
                raise
            # The model may treat short signals in a way that cannot stream. Then those are refused, and not the model.
            signal = Signal(accepted=signal.accepted)


def _rates(interface: Interface, settings: Settings) -> dict[str, int]:
    """Where inputs meet at different rates, tries making each one faster by that ratio until they all fit."""
    guesses = [dict.fromkeys(settings.time, 1)]
    if len(settings.time) == 1:
        return guesses[0]
    for units in itertools.islice(guesses, _MOST_GUESSES):  # `guesses` grows meanwhile
        signal = Signal()
        given = input_tensors(interface, settings, {name: signal.length * unit for name, unit in units.items()})
        try:
            sequence_graph(interface, settings, given)
            return {name: unit // math.gcd(*units.values()) for name, unit in units.items()}
        except arrays.RateError as mismatch:
            up, down = mismatch.ratio.as_integer_ratio()
            more = ({name: unit * (up if name == faster else down) for name, unit in units.items()} for faster in units)
            guesses += [guess for guess in more if max(guess.values()) <= MAXIMUM_PERIOD]
        except CannotStreamError:
            continue
    return guesses[0]


def _entry(request: _Request, signal: Signal, shares_frames: bool = True) -> StreamEntry:
    interface, settings, units = request.interface, request.settings, request.units
    given = input_tensors(interface, settings, {name: signal.accepted_length * unit for name, unit in units.items()})
    given = {name: tensor for name, tensor in given.items() if name not in settings.states}
    unit = next(iter(units.values()))
    if settings.mode == "sequence":
        graph, lowered = lower_sequence(interface, settings, given)
    else:
        builder = Builder()
        given = {name: interface.tensor(name, capacities(tensor.shape)) for name, tensor in given.items()}
        lowered = lower_calls(interface, settings, builder, given, shares_frames)
        graph = lowered.finish(builder, given)
    graph, reaches = with_bands(interface, without_checks(graph), signal, unit)
    with blaming(interface.source.label):
        check_length_as_number(graph)
        hop = choose_hop(simplify(graph), request.hop, unit)
        plan_of = functools.partial(StreamPlan, signal=signal, hop=hop, rings=lowered.rings)
        try:
            optimisation = optimisation_of(graph, interface.options, hop, lambda graph: Step(plan_of(graph)).procedure)
            plan = plan_of(optimisation.result)
        except CannotStreamError:
            plan_of(graph)  # before fusion, a refusal names the very node at fault
            raise
    hops = {name: hop * unit for name, unit in units.items()}
    settled: SettingsReport = {
        "time": settings.time,
        "hop": hops,
        "window": settings.windows,
        "states": settings.states,
    }
    source = interface.source
    digest = cache.key(cache.key(source.digest, interface.options.digest), *source.external_digests().values())
    return StreamEntry(
        request.function,
        optimisation,
        plan,
        interface.options,
        settings.mode,
        digest,
        lowered.states,
        settled,
        lowered.warnings,
        tuple(reaches),
        lowered.supplied | {name: SUPPLIED[name] for name in settings.supplied},
    )


def shortest_banded_signal(interface: Interface, smallest_square: int) -> int | None:
    """The frames from which a stream saves work over one call. None unless it has attention, all of it bounded."""
    settings, signal = settle(interface), Signal()
    given = input_tensors(interface, settings, dict.fromkeys(settings.time, signal.length))
    graph, _ = lower_sequence(interface, settings, given)
    squares = [kernel.output for kernel in graph.kernels if is_square(kernel.output)]
    if not squares:
        return None
    _, reaches = with_bands(interface, without_checks(graph), signal, 1)
    widths = [reach.behind + reach.ahead for reach in reaches if reach.behind is not None]
    if not reaches or len(widths) < len(reaches):
        return None
    return math.ceil(max(smallest_square, 2 * max(widths)) / max(map(rate, squares)))
