"""Compares a program with the reference of its model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import ringlet
from ringlet.errors import RingletError
from ringlet.formats.descriptions import Notify
from ringlet.tools import internals, signals
from ringlet.tools.bisecting import first_difference
from ringlet.tools.comparing import Comparison, compare_all, compare_bits
from ringlet.tools.model import OpenModel, Source
from ringlet.tools.reference import ENGINES, Reference, ReferenceFailedError, default_engine
from ringlet.tools.signals import Arrays

_FEWEST_STEPS = 100
_NARROW_TOLERANCES = {"float16": 1e-2, "int8": 1e-1}


@dataclass(frozen=True)
class Case:
    name: str
    frames: int | None  # of the first streamed input
    outputs: list[Comparison]
    skipped: str | None = None  # why

    @property
    def failures(self) -> list[Comparison]:
        return [each for each in self.outputs if each.problem]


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


def _require_comparable(model: OpenModel, engine: str | None) -> None:
    """A computational model has no reference but itself."""
    if engine is not None:
        raise RingletError("a computational model is compared with one `run` of itself; leave out --reference")
    if not model.streams:
        raise RingletError(f"{model.label} is checked by comparing its stream with one `run`; give --time or --stream")


class Checker:
    """`constants` are those that a loaded program was compiled with. With no engine, the source settles it."""

    def __init__(
        self,
        model: OpenModel,
        source: Source,
        constants: Mapping[str, Any],
        engine: str | None,
        tolerance: float | None,
    ) -> None:
        self._is_onnx = not isinstance(source, ringlet.Model)
        if not self._is_onnx:
            _require_comparable(model, engine)
        engine = engine or (default_engine() if self._is_onnx else "run")
        self._model, self._source, self._engine, self._constants = model, source, engine, constants
        self._weights = internals.weights_of(model.program)
        self._tolerance = _NARROW_TOLERANCES.get(self._weights) if tolerance is None else tolerance
        self._settings = model.report["settings"] if model.streams else None
        self._options = self._settled_options(constants)
        self._interface = internals.interface_for(source, self._options | {"weights": "float32"})
        self._reference = Reference(engine, self._interface, model.output_names, self._settings)

    def _settled_options(self, constants: Mapping[str, Any]) -> dict[str, Any]:
        """The options that compile the source to the same program, whichever outputs are then asked for."""
        model = self._model
        # The states of a computational model belong to its networks, and are not among its variables.
        inputs = {name: each for name, each in model.inputs.items() if self._is_onnx or name not in model.states}
        options = {**model.options, "inputs": list(inputs), "outputs": model.output_names, "weights": self._weights}
        options["constants"] = {**options.get("constants", {}), **constants}
        if internals.job_of(model.program) is None:
            options["shapes"] = {
                name: [None if axis == each.time_axis else size for axis, size in enumerate(each.shape)]
                for name, each in inputs.items()
            }
        if self._settings:
            options |= self._settings | {"window": self._settings["window"] or None, "mode": model.mode}
            for name, window in self._settings["window"].items():
                if (shape := options.get("shapes", {}).get(name)) is not None:
                    fixed = [window if axis == self._settings["time"][name] else n for axis, n in enumerate(shape)]
                    options["shapes"] = {**options["shapes"], name: fixed}
        return options

    def check(self, given: Arrays, steps: int | None, seed: int, notify: Notify) -> Verdict:
        """Inputs that are not given are noise."""
        if not self._is_onnx and (states := [name for name in given if name in self._model.states]):
            raise RingletError(f"one `run` starts every state from zeros, so leave out {states[0]!r}")
        runs = list(self._streamed(given, steps, seed) if self._model.streams else self._called(given, seed))
        cases = [case for case, _ in runs]
        error = max((each.error or 0 for case in cases for each in case.outputs), default=0)
        model, engine = self._model, ENGINES[self._engine]
        verdict = Verdict(model.label, model.mode, engine, False, cases, weights=self._weights, error=error)
        if not any(case.failures for case in cases):
            for name in self._model.output_names:
                if not any(each.compared for case in cases for each in case.outputs if each.output == name):
                    notify(f"output {name!r} has no finite value on these inputs; give others to check it")
            if not any(each.compared for case in cases for each in case.outputs):
                return replace(verdict, cause="there was no finite value to compare; give real inputs")
            return replace(verdict, passed=True)
        case, arrays = next(run for run in runs if run[0].failures)
        if arrays is None:
            return replace(verdict, cause="the result depends on how the signal is cut into chunks")
        if self._weights in _NARROW_TOLERANCES:
            exact = self._with_exact_weights().check(given, steps, seed, notify)
            cost = f"{self._weights} weights cost an error of {error:.1e}; use wider ones, or allow it with --tolerance"
            return replace(verdict, node=exact.node, cause=exact.cause or cost)
        if not self._is_onnx:
            return replace(verdict, cause=f"output {case.failures[0].output!r} differs; narrow it down with --output")
        notify(f"output {case.failures[0].output!r} differs; looking for the first node that does")
        node, cause = self._blame(case.failures[0], arrays)
        return replace(verdict, node=node, cause=cause)

    def _with_exact_weights(self) -> Checker:
        options: dict[str, Any] = self._options | {"weights": "float32"}
        model = replace(self._model, program=ringlet.compile(self._source, **options), options=options)
        return Checker(model, self._source, self._constants, self._engine if self._is_onnx else None, None)

    def _called(self, given: Arrays, seed: int) -> Iterator[tuple[Case, Arrays | None]]:
        arrays = signals.filled_with_noise(self._model, given, 0, seed)
        got = signals.results_of(self._model, arrays)
        yield Case("one call", None, compare_all(got, self._reference(arrays), self._tolerance)), arrays

    def _streamed(self, given: Arrays, steps: int | None, seed: int) -> Iterator[tuple[Case, Arrays | None]]:
        """Each case, with its inputs if it is against the reference."""
        model, step = self._model, signals.ticks_per_step(self._model)
        unit, signature = model.hop // step, model.signature
        reach = (model.report["receptive_field"] or 0) + signature.startup_latency + signature.min_length
        ticks = signals.length_in_ticks(model, given) or step * (steps or _FEWEST_STEPS + 2 * reach // model.hop)
        arrays = signals.filled_with_noise(model, given, ticks, seed)
        whole = signals.results_of(model, arrays)
        yield Case("whole signal", ticks * unit, compare_all(whole, self._reference(arrays), self._tolerance)), arrays
        shortest = max(-(-signature.min_length // unit), 1)
        for name, length in ("partial last hop", (ticks - 1) // step * step - step // 2), ("shortest signal", shortest):
            if shortest <= length < ticks and (length % step or name == "shortest signal"):
                part = signals.between(model, arrays, 0, length)
                yield self._shortened(name, length * unit, part), part
        ragged = signals.results_of(model, arrays, signals.ragged_cuts(model, ticks, seed))
        bits = [compare_bits(name, ragged[name], whole[name]) for name in whole]
        yield Case("ragged chunks, same bits", ticks * unit, bits), None

    def _shortened(self, name: str, frames: int, arrays: Arrays) -> Case:
        try:
            expected = self._reference(arrays)
        except ReferenceFailedError:
            return Case(name, frames, [], "the reference does not accept this length")
        return Case(name, frames, compare_all(signals.results_of(self._model, arrays), expected, self._tolerance))

    def _differs(self, tensors: Sequence[str], arrays: Arrays) -> bool | None:
        options: dict[str, Any] = self._options | {"outputs": list(tensors)}
        try:
            model = replace(self._model, program=ringlet.compile(self._source, **options), options=options)
            got = signals.results_of(model, arrays)
            expected = Reference(self._engine, self._interface, list(got), self._settings)(arrays)
        except RingletError:  # not every inner tensor can be the output of a stream
            return None
        return any(each.problem for each in compare_all(got, expected, self._tolerance))

    def _blame(self, failure: Comparison, arrays: Arrays) -> tuple[str | None, str]:
        model, interface = self._model, self._interface
        if internals.job_of(model.program) is None and not self._differs(model.output_names, arrays):
            return None, f"{model.label} was not compiled from this model with these constants, or is out of date"
        culprit, is_finished = None, True
        if model.mode == "per-call" and self._settings and self._settings["states"]:
            # A wrong state spoils every node of the next call, so the calls before the first wrong output come first.
            step, updates = signals.ticks_per_step(model), list(self._settings["states"].values())
            earlier = signals.between(model, arrays, 0, failure.first_entry * step)
            arrays = signals.between(model, arrays, 0, (failure.first_entry + 1) * step)
            if failure.first_entry:
                culprit, is_finished = first_difference(
                    interface, updates, lambda tensors: self._differs(tensors, earlier), are_wrong=False
                )
        if culprit is None:
            culprit, is_finished = first_difference(
                interface, [failure.output], lambda tensors: self._differs(tensors, arrays), are_wrong=True
            )
        if culprit is None:
            return None, f"output {failure.output!r} differs, though no node computes it"
        found = "the first node that differs is" if is_finished else "the difference starts at or before"
        return culprit.name, f"{found} {culprit.name}"
