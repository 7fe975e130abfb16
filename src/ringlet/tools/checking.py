"""Compares a program with its reference."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ringlet.api.program import interface_of
from ringlet.errors import RingletError
from ringlet.formats.descriptions import Notify
from ringlet.runtime.report import accepts_length, next_accepted_length
from ringlet.tools import signals
from ringlet.tools.assumptions import assumptions, contradictions
from ringlet.tools.bisecting import blame
from ringlet.tools.chance import draws_anywhere, random_node, unrepeatable
from ringlet.tools.comparing import Comparison, compare_all, compare_bits
from ringlet.tools.reference.expectation import Arrays, Expectation, ReferenceFailedError, Trial
from ringlet.tools.reference.layouts import fitted
from ringlet.tools.reference.onnx_reference import OnnxReference
from ringlet.tools.reference.recorded import Recorded
from ringlet.tools.subjects import Subject
from ringlet.tools.unstreamed import Unstreamed

_FEWEST_STEPS = 100
_STEPS_BETWEEN_CHANGES = 3
_NARROW_TOLERANCES = {"float16": 1e-2, "int8": 1e-1}


@dataclass(frozen=True)
class Case:
    name: str
    frames: int | None  # of the first streamed input
    outputs: list[Comparison]
    skipped: str | None = None  # why

    @property
    def failures(self) -> list[Comparison]:
        return [comparison for comparison in self.outputs if comparison.problem]


@dataclass(frozen=True)
class Verdict:
    model: str
    mode: str
    reference: str
    passed: bool
    cases: list[Case]
    node: str | None = None  # the first that differs
    cause: str | None = None
    weights: str = "float32"
    error: float = 0  # the largest against the reference
    independent: bool = True  # whether the reference is anything but Ringlet itself
    assumed: list[str] = field(default_factory=list)  # inferred options that the reference was called with too
    warnings: list[str] = field(default_factory=list)  # why results that match may still not be what was meant


_SMALLER_SIZES = {"sizes within their ranges": 0.3, "least sizes": 0}  # how far up its range each size lies

_Run = tuple[Case, Trial | str]  # with its inputs if it is against the reference, and else with what a failure means


class Checker:
    """Inputs that are not given are noise."""

    def __init__(self, subject: Subject, given: Arrays, tolerance: float | None, notify: Notify) -> None:
        self._subject, self._model, self._notify = subject, subject.model, notify
        self._reference = subject.reference(given, notify)
        self._given = self._reference.inputs if isinstance(self._reference, Recorded) else given
        self._is_own_file = isinstance(self._reference, OnnxReference)
        self._weights = self._model.program.implementation.weights
        self._tolerance = _NARROW_TOLERANCES.get(self._weights) if tolerance is None else tolerance
        states = [name for name in given if name in self._model.states]
        if states and not isinstance(self._reference, OnnxReference | Recorded):
            raise RingletError(f"{self._reference.name} starts every state from zeros, so leave out {states[0]!r}")

    def check(self, steps: int | None, seed: int) -> Verdict:
        subject, model, reference = self._subject, self._model, self._reference
        verdict = Verdict(model.label, model.mode, reference.name, False, [], weights=self._weights)
        verdict = replace(verdict, independent=not isinstance(reference, Unstreamed))
        verdict = replace(verdict, warnings=model.report.get("warnings", []) if model.streams else [])
        if self._is_own_file and subject.file is not None and not subject.is_loaded:
            for contradiction in contradictions(subject.file, subject.question, model.options):
                return replace(verdict, cause=contradiction)
            verdict = replace(verdict, assumed=list(assumptions(subject.file, subject.question, model.options)))
        runs = list(self._streamed(steps, seed) if model.streams else self._called(seed))
        comparisons = [comparison for case, _ in runs for comparison in case.outputs]
        error = max((comparison.error or 0 for comparison in comparisons), default=0)
        verdict = replace(verdict, cases=[case for case, _ in runs], error=error)
        chance = None
        for case, trial in runs:
            for failure in case.failures:
                if isinstance(trial, str):
                    return replace(verdict, cause=trial)
                if (node := self._random_node(failure.output)) is None:
                    node, cause = self._explain(failure, trial, error, steps, seed)
                    return replace(verdict, node=node, cause=cause)
                chance = chance or replace(verdict, node=node, cause=unrepeatable(failure.output, node))
        if chance:
            return chance
        self._notify_of_gaps(comparisons)
        if not any(comparison.compared for comparison in comparisons):
            return replace(verdict, cause="there was no finite value to compare; give real inputs")
        return replace(verdict, passed=True)

    def _random_node(self, output: str) -> str | None:
        """One that the reference's output depends on."""
        file, question = self._subject.file, self._subject.question
        if file is None or not self._is_own_file or not draws_anywhere(file.proto):
            return None
        interface = interface_of(self._subject.against.source, self._subject.options())
        return random_node(interface, output, question.states)

    def _notify_of_gaps(self, comparisons: Sequence[Comparison]) -> None:
        reference = self._reference
        for name in self._model.output_names:
            if not any(comparison.compared for comparison in comparisons if comparison.output == name):
                self._notify(f"output {name!r} has no finite value on these inputs; give others to check it")
        if isinstance(reference, Recorded) and reference.unchecked:
            self._notify(f"{reference.name} has no result for {', '.join(map(repr, reference.unchecked))}")
        if isinstance(reference, Recorded) and reference.unused:
            self._notify(f"not used from {reference.name}: {', '.join(map(repr, reference.unused))}")

    def _called(self, seed: int) -> Iterator[_Run]:
        trial = Trial(signals.filled_with_noise(self._model, self._given, 0, seed))
        yield Case("one call", None, self._compared(trial)), trial
        if any(self._model.ranges(name) for name in self._model.inputs.keys() - self._given.keys()):
            for name, fullness in _SMALLER_SIZES.items():
                trial = Trial(signals.filled_with_noise(self._model, self._given, 0, seed, fullness))
                yield self._optional_case(name, None, trial), trial

    def _streamed(self, steps: int | None, seed: int) -> Iterator[_Run]:
        model, given = self._model, self._given
        step = signals.ticks_per_step(model)
        unit = model.hop // step  # frames of the first streamed input in a tick
        ticks = signals.length_in_ticks(model, given) or self._ticks_of_noise(steps, step)
        arrays = signals.filled_with_noise(model, given, ticks, seed, _SMALLER_SIZES["sizes within their ranges"])
        for name, axis in self._subject.question.time.items():
            arrays[name] = given[name] if name in given else signals.with_levels(arrays[name], axis)
        trial = Trial(arrays)
        yield Case("whole signal", ticks * unit, self._compared(trial)), trial
        if not isinstance(self._reference, Recorded):
            yield from self._shorter_signals(arrays, ticks, step)
        whole, ragged = (
            signals.results_of(model, trial, cuts) for cuts in ([], signals.ragged_cuts(model, ticks, seed))
        )
        bits = [compare_bits(name, ragged[name], whole[name]) for name in whole]
        yield (
            Case("ragged chunks, same bits", ticks * unit, bits),
            "the result depends on how the signal is cut into chunks",
        )
        if model.mode == "per-call":
            if (late := self._late_outputs(trial, ticks // step)).failures:
                yield late, "a per-call stream must answer each hop at once"
            if self._is_own_file and (varied := self._varied(arrays, ticks // step, seed)):
                yield self._optional_case("other states and controls", ticks * unit, varied), varied

    def _ticks_of_noise(self, steps: int | None, step: int) -> int:
        """Unless the steps are given, enough for the stream to reach its steady state and stay there for a while."""
        model, signature = self._model, self._model.signature
        unit = model.hop // step
        reach = (model.report["receptive_field"] or 0) + signature.startup_latency + signature.min_length
        steps = steps or _FEWEST_STEPS + 2 * reach // model.hop
        ticks = next_accepted_length(model.report.get("lengths"), step * steps, unit)
        return min(ticks, signature.max_length // unit) if signature.max_length else ticks

    def _shorter_signals(self, arrays: Arrays, ticks: int, step: int) -> Iterator[_Run]:
        model = self._model
        unit = model.hop // step
        shortest = max(-(-model.signature.min_length // unit), 1)
        lengths = {"partial last hop": (ticks - 1) // step * step - step // 2, "shortest signal": shortest}
        for name, length in lengths.items():
            is_accepted = shortest <= length < ticks and accepts_length(model.report.get("lengths"), length * unit)
            if is_accepted and (length % step or name == "shortest signal"):
                part = Trial(signals.between(model, arrays, 0, length))
                yield self._optional_case(name, length * unit, part), part

    def _late_outputs(self, trial: Trial, steps: int) -> Case:
        """Counts the entries that whole hops give before the flush, whatever latency the program claims."""
        model, late = self._model, []
        arrays = signals.between(model, trial.arrays, 0, steps * signals.ticks_per_step(model))
        pushed = signals.pieces_of(model, Trial(arrays), [])[0] if steps else {}
        for name, entries in pushed.items():
            if len(entries) != steps:
                late.append(Comparison(name, list(entries.shape), None, 0, f"{steps} hops gave {len(entries)} entries"))
        return Case("no latency", steps * model.hop, late)

    def _varied(self, arrays: Arrays, steps: int, seed: int) -> Trial | None:
        """The same signals, with noise for the first states and controls that change. Integers may index, so stay."""
        model, question, random = self._model, self._subject.question, np.random.default_rng(seed + 1)
        floats = {
            name: target
            for name, target in model.inputs.items()
            if np.dtype(target.dtype).kind == "f" and name not in self._given and name not in question.time
            if not model.ranges(name)
        }
        states = {
            name: np.abs(signals.noise(random, [size or 0 for size in target.shape], np.dtype(target.dtype)))
            for name, target in floats.items()
            if name in question.states
        }
        controls = [name for name in floats if name in question.inputs]
        changes = {
            step: {name: signals.noise(random, arrays[name].shape, arrays[name].dtype) for name in controls}
            for step in range(1, steps, _STEPS_BETWEEN_CHANGES)
        }
        return Trial(arrays | states, changes) if states or controls else None

    def _optional_case(self, name: str, frames: int | None, trial: Trial) -> Case:
        try:
            expectation = self._reference.expect(trial)
        except ReferenceFailedError:
            return Case(name, frames, [], "the reference does not accept these inputs")
        return Case(name, frames, self._compared(trial, expectation))

    def _compared(self, trial: Trial, expectation: Expectation | None = None) -> list[Comparison]:
        expectation = expectation or self._reference.expect(trial)
        got = signals.results_of(self._model, trial)
        if not self._is_own_file:
            expectation = expectation.mapped(lambda values: fitted(values, got, self._model.mode == "per-call"))
        if self._weights in _NARROW_TOLERANCES:  # their cost is spread over all frames, and is not float32's rounding
            return compare_all(got, Expectation(expectation.values), self._tolerance, {})
        axes = {name: self._frame_axis(name, result) for name, result in got.items()}
        # An evaluation in float64 would draw other numbers each time, and their scatter would pass for rounding.
        random = {name for name in got if self._random_node(name)}
        settled = compare_all(got, expectation, self._tolerance, axes)
        plain = compare_all(got, Expectation(expectation.values), self._tolerance, axes) if random else settled
        return [own if own.output in random else other for own, other in zip(plain, settled)]

    def _frame_axis(self, name: str, result: np.ndarray) -> int | None:
        """In one call, that is the longest axis that the file leaves open."""
        if self._model.streams:
            return self._model.outputs(None)[name].axis
        declared = (self._subject.file and self._subject.file.shape(name)) or ()
        open_axes = [axis for axis, size in enumerate(declared[: result.ndim]) if size is None]
        return max(open_axes, key=lambda axis: result.shape[axis], default=None)

    def _explain(
        self, failure: Comparison, trial: Trial, error: float, steps: int | None, seed: int
    ) -> tuple[str | None, str]:
        """The first node that differs, if one can be found, and the cause."""
        subject, model = self._subject, self._model
        has_source = self._is_own_file or isinstance(self._reference, Unstreamed) or not subject.is_loaded
        if self._weights in _NARROW_TOLERANCES:
            cost = f"{self._weights} weights cost an error of {error:.1e}; use wider ones, or allow it with --tolerance"
            if not has_source:
                return None, f"output {failure.output!r} differs, or {cost}"
            exact = Checker(subject.recompiled(weights="float32"), self._given, None, self._notify).check(steps, seed)
            return exact.node, exact.cause or cost
        if isinstance(self._reference, Unstreamed):
            return None, f"output {failure.output!r} differs; narrow it down with --output"
        if not self._is_own_file:
            return None, f"output {failure.output!r} differs; if the two round their weights apart, give --tolerance"
        self._notify(f"output {failure.output!r} differs; looking for the first node that does")
        if subject.is_loaded and not self._differs(model.output_names, trial):
            return None, f"{model.label} was not compiled from this model with these constants, or is out of date"
        interface = interface_of(subject.against.source, subject.options())
        return blame(model, interface, failure, trial, self._differs)

    def _differs(self, tensors: Sequence[str], trial: Trial) -> bool | None:
        try:
            checker = Checker(self._subject.recompiled(tensors), self._given, self._tolerance, self._notify)
            return any(comparison.problem for comparison in checker._compared(trial))
        except RingletError:  # not every inner tensor can be the output of a stream
            return None
