"""Computational models: what is known about a domain, from which programs are planned."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

from ringlet.api.origins import ModelOrigin, OnnxOrigin, is_onnx
from ringlet.errors import RingletError, blaming
from ringlet.model import families
from ringlet.model.code import Code, PythonCode
from ringlet.model.operation import Operation
from ringlet.options import checked_options
from ringlet.plan.planner import Plan, plan

Variables = Sequence[str] | Mapping[str, str]
_ONNX_OPTIONS = ("states", "constants", "shapes", "time", "hop", "window", "mode", "join")


class Model:
    """A bipartite graph of variables and the operations between them. A variable may have several producers."""

    def __init__(self) -> None:
        self._operations: dict[str, Operation] = {}

    def add(
        self,
        code: Any,
        inputs: Variables,
        outputs: Variables,
        cost: float | None = None,
        name: str | None = None,
        *,
        each: Mapping[str, int | Iterable[int]] | None = None,
        **onnx_options: Any,
    ) -> None:
        """Adds an operation, or one for each choice of the indices in `each`. See docs/models.md."""
        with blaming(f"operation {name!r}" if name else f"the operation for {outputs!r:.80}"):
            given, wanted = _variables("inputs", inputs), _variables("outputs", outputs)
            if name is not None and not isinstance(name, str):
                raise RingletError("its `name` must be text")
            if cost is not None and not (isinstance(cost, Real) and 0 <= cost < math.inf):
                raise RingletError(f"its `cost` must be a finite number that is not negative, not {cost!r}")
            listed = code if isinstance(code, Mapping) else {"cpu": code}
            if not listed or not wanted:
                raise RingletError("it needs code, and at least one output")
            if unknown := onnx_options.keys() - (_ONNX_OPTIONS if any(map(is_onnx, listed.values())) else ()):
                raise RingletError(f"`{min(unknown)}` is not an option for this kind of code")
            codes = {device: _as_code(own, inputs, outputs, onnx_options) for device, own in listed.items()}
            for own in codes.values():
                own.check_counts(len(given), len(wanted))
            first = next(iter(codes.values()))
            price, added = float(first.cost if cost is None else cost), dict[str, Operation]()
            for indices in families.combinations(each or {}):
                reads, writes = (
                    tuple(families.member(variable, indices) for variable in side) for side in (given, wanted)
                )
                own_name = self._name(name, first.name, indices, added)
                if len(set(writes)) < len(writes):
                    raise RingletError(f"its outputs {list(writes)} name one variable twice")
                added[own_name] = Operation(own_name, reads, writes, price, codes)
        self._operations |= added

    def _name(self, name: str | None, stem: str, indices: Mapping[str, int], added: Mapping[str, Operation]) -> str:
        suffix = str(list(indices.values())) if indices else ""
        chosen, number = (name or stem) + suffix, len(self._operations) + len(added)
        while chosen in self._operations or chosen in added:
            if name:
                raise RingletError(f"the model already has an operation {chosen!r}; give each its own name")
            chosen, number = f"{stem}_{number}{suffix}", number + 1
        return chosen

    def family(self, name: str) -> list[str]:
        """The variables `name[...]`, in the order in which they were first named."""
        named = (variable for each in self._operations.values() for variable in (*each.inputs, *each.outputs))
        if not (found := [variable for variable in dict.fromkeys(named) if variable.startswith(f"{name}[")]):
            raise RingletError(f"the model has no variables {name}[...]")
        return found

    def plan(self, inputs: Sequence[str], outputs: Sequence[str]) -> Plan:
        """The cheapest operations that compute the outputs from the inputs, in an order for running them."""
        return plan(list(self._operations.values()), _variables("inputs", inputs), _variables("outputs", outputs))


def origin_of(model: Any) -> ModelOrigin | OnnxOrigin:
    return ModelOrigin(list(model._operations.values())) if isinstance(model, Model) else OnnxOrigin(model)


def _variables(side: str, named: Any) -> list[str]:
    names = named.values() if isinstance(named, Mapping) else [named] if isinstance(named, str) else named
    listed = list(names) if isinstance(names, Iterable) else [""]
    if not all(isinstance(name, str) and name for name in listed):
        raise RingletError(f"`{side}` must be a list of the names of variables")
    return listed


def _as_code(code: Any, inputs: Variables, outputs: Variables, options: Mapping[str, Any]) -> Code:
    if isinstance(code, Code):
        return code
    if callable(code):
        return PythonCode(code)
    if not is_onnx(code):
        raise RingletError(
            f"its code must be a Python function, a fragment, a C function or an ONNX model, not {type(code).__name__}"
        )
    from ringlet.compiler.onnx_code import OnnxCode

    origin, checked = OnnxOrigin(code), checked_options(**options)
    source, states = origin.source, checked.states or {}
    # A list of variables goes with the file's own inputs or outputs, in order and less the states and constants.
    own_inputs = [name for name in source.inputs if name not in (*states, *checked.constants)]
    own_outputs = [name for name in source.outputs if name not in states.values()]
    ports: dict[str, Any] = {}
    for side, named, own in (("inputs", inputs, own_inputs), ("outputs", outputs, own_outputs)):
        count = len(_variables(side, named))
        if not isinstance(named, Mapping) and count > len(own):
            raise RingletError(f"{source.label} has only the {side} {own}; connect them with a dict")
        ports[side] = list(named) if isinstance(named, Mapping) else own[:count]
    return OnnxCode(source, origin.digest, checked_options(**options, **ports), options.get("join", {}))
