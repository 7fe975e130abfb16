"""Computational models: what is known about a domain, from which programs are planned."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

from ringlet.api.sources import is_network, network_sources
from ringlet.api.torch_modules import exported
from ringlet.compiler.model_source import ModelSource
from ringlet.compiler.source import Source, only_function
from ringlet.errors import RingletError, blaming
from ringlet.limits import MAXIMUM_NODES
from ringlet.model import families
from ringlet.model.code import Code, PythonCode
from ringlet.model.operation import Operation, loose_ends
from ringlet.options import checked_options
from ringlet.plan.nesting import NestedModel
from ringlet.plan.planner import Plan, plan
from ringlet.pretrained import catalogue
from ringlet.pretrained.fetching import Notify
from ringlet.pretrained.named import Located, chosen_rate

Variables = Sequence[str] | Mapping[str, str]
_NETWORK_OPTIONS = ("states", "constants", "shapes", "time", "hop", "window", "mode", "max_length", "join", "function")
_OWN_OPTIONS = ("inputs", "outputs", "shapes", "time", "hop", "eager")


class Model:
    """A bipartite graph of variables and the operations between them. A variable may have several producers."""

    def __init__(self, *, rate: int | None = None, **options: Any) -> None:
        """`options` are those that `ringlet.compile` takes unless it is given others. `rate` is as `--rate`."""
        if unknown := options.keys() - _OWN_OPTIONS:
            raise RingletError(f"a model takes only `rate` and {', '.join(_OWN_OPTIONS)}, not `{min(unknown)}`")
        if rate is not None and not (isinstance(rate, Integral) and rate > 0):
            raise RingletError(f"`rate` must be a positive whole number of hertz, not {rate!r:.80}")
        checked_options(**options)
        self._rate, self._options = rate, options
        self._operations: dict[str, Operation] = {}
        self._names: set[str] = set()  # of the operations, and of the models that were added as operations

    def add(
        self,
        code: Any,
        inputs: Variables,
        outputs: Variables,
        cost: float | None = None,
        name: str | None = None,
        *,
        each: Mapping[str, int | Iterable[int]] | None = None,
        example: Mapping[str, Any] | None = None,
        **network_options: Any,
    ) -> None:
        """Adds an operation, or one for each choice of the indices in `each`. See docs/models.md."""
        with blaming(f"operation {name!r}" if name else f"the operation for {outputs!r:.80}"):
            given, wanted = _variables("inputs", inputs), _variables("outputs", outputs)
            if name is not None and not isinstance(name, str):
                raise RingletError("its `name` must be text")
            if cost is not None and not (isinstance(cost, Real) and 0 <= cost < math.inf):
                raise RingletError(f"its `cost` must be a finite number that is not negative, not {cost!r}")
            if example is not None:
                code = exported(code, example, checked_options(**network_options))
            listed = code if isinstance(code, Mapping) else {"cpu": code}
            if not listed or not wanted:
                raise RingletError("it needs code, and at least one output")
            located = {device: locate_model(own) for device, own in listed.items()}
            has_network = any(is_network(own.source) for own in located.values())
            if unknown := network_options.keys() - (_NETWORK_OPTIONS if has_network else ()):
                raise RingletError(f"`{min(unknown)}` is not an option for this kind of code")
            if not isinstance(code, Mapping) and isinstance(inner := located["cpu"].source, Model):
                nested, codes = inner._nested(inputs, outputs), {}
                stem = "model"
                cost = nested.cost if cost is None else cost
            else:
                nested, codes = None, _codes(located, inputs, outputs, network_options)
                first = next(iter(codes.values()))
                stem = first.name
                cost = first.cost if cost is None else cost
            added, names = list[Operation](), set[str]()
            for indices in families.combinations(each or {}):
                reads, writes = (
                    tuple(families.member(variable, indices) for variable in side) for side in (given, wanted)
                )
                if len(set(writes)) < len(writes):
                    raise RingletError(f"its outputs {list(writes)} name one variable twice")
                own_name = self._name(name, stem, indices, names)
                operation = Operation(own_name, reads, writes, float(cost), codes)
                parts = nested.parts(operation) if nested else [operation]
                if taken := [part.name for part in parts if part.name in self._names]:
                    raise RingletError(f"the model already has an operation {taken[0]!r}; give each its own name")
                added += parts
                names.update([own_name, *(part.name for part in parts)])
                if len(added) > MAXIMUM_NODES:
                    raise RingletError(f"it stands for more than {MAXIMUM_NODES} operations, which is the limit")
        self._operations |= {operation.name: operation for operation in added}
        self._names |= names

    def _name(self, name: str | None, stem: str, indices: Mapping[str, int], added: set[str]) -> str:
        suffix = str(list(indices.values())) if indices else ""
        chosen, number = (name or stem) + suffix, len(self._names) + len(added)
        while chosen in self._names or chosen in added:
            if name:
                raise RingletError(f"the model already has an operation {chosen!r}; give each its own name")
            chosen, number = f"{stem}_{number}{suffix}", number + 1
        return chosen

    def _nested(self, inputs: Variables, outputs: Variables) -> NestedModel:
        operations = list(self._operations.values())
        own_inputs, own_outputs = loose_ends(operations)
        return NestedModel(
            operations,
            _connected("inputs", inputs, self._options.get("inputs") or own_inputs, "the model"),
            _connected("outputs", outputs, self._options.get("outputs") or own_outputs, "the model"),
        )

    def family(self, name: str) -> list[str]:
        """The variables `name[...]`, in the order in which they were first named."""
        named = (
            variable for operation in self._operations.values() for variable in (*operation.inputs, *operation.outputs)
        )
        if not (found := [variable for variable in dict.fromkeys(named) if variable.startswith(f"{name}[")]):
            raise RingletError(f"the model has no variables {name}[...]")
        return found

    def plan(self, inputs: Sequence[str], outputs: Sequence[str]) -> Plan:
        """The cheapest operations that compute the outputs from the inputs, in an order for running them."""
        return plan(list(self._operations.values()), _variables("inputs", inputs), _variables("outputs", outputs))


def locate_model(model: Any, notify: Notify | None = None, rate: int | None = None) -> Located:
    """What a name stands for, and the options and the rate that a model brings along."""
    located = catalogue.locate(model, notify, rate)
    if isinstance(located.source, Model):
        return replace(located, options=located.source._options, rate=chosen_rate(located.rate, located.source._rate))
    return located


def sources_of(model: Any, function: str | None = None) -> Mapping[str, Source]:
    """The function named, or all of a model's functions with the default one first."""
    if not isinstance(model, Model):
        return network_sources(model, function)
    return only_function(ModelSource(list(model._operations.values())), function)


def source_of(model: Any, function: str | None = None) -> Source:
    """The function named, or the default one."""
    return next(iter(sources_of(model, function).values()))


def _variables(side: str, named: Any) -> list[str]:
    if isinstance(named, Mapping):
        names = list(named.values())
    elif isinstance(named, Iterable) and not isinstance(named, str):
        names = list(named)
    else:
        names = [named]
    if not all(isinstance(name, str) and name for name in names):
        raise RingletError(f"`{side}` must be a list of the names of variables")
    return names


def _connected(side: str, named: Variables, own: Sequence[str], label: str) -> list[str]:
    """The inner names. A list of variables goes with the inner model's own inputs or outputs, in order."""
    if isinstance(named, Mapping):
        return list(named)
    count, own = len(_variables(side, named)), _variables(side, own)
    if count > len(own):
        raise RingletError(f"{label} has only the {side} {own}; connect them with a dict")
    return own[:count]


def _codes(
    located: Mapping[str, Located], inputs: Variables, outputs: Variables, options: Mapping[str, Any]
) -> dict[str, Code]:
    codes = {
        device: _as_code(own.source, inputs, outputs, own.options_with(options)) for device, own in located.items()
    }
    for code in codes.values():
        code.check_counts(len(_variables("inputs", inputs)), len(_variables("outputs", outputs)))
    return codes


def _as_code(code: Any, inputs: Variables, outputs: Variables, options: Mapping[str, Any]) -> Code:
    if isinstance(code, Code):
        return code
    if isinstance(code, Model):
        raise RingletError("a model cannot be the code for one device; give its own operations their devices")
    if callable(code):
        return PythonCode(code)
    if not is_network(code):
        raise RingletError(
            f"its code must be a Python function, a fragment, a C function or a model, not {type(code).__name__}"
        )
    from ringlet.compiler.network_code import NetworkCode

    source, *_ = network_sources(code, options.get("function")).values()
    checked = checked_options(**options)
    states = {**source.states, **(checked.states or {})}
    own_inputs = [name for name in source.inputs if name not in (*states, *checked.constants)]
    own_outputs = [name for name in source.outputs if name not in states.values()]
    ports: dict[str, Any] = {
        "inputs": _connected("inputs", inputs, own_inputs, source.label),
        "outputs": _connected("outputs", outputs, own_outputs, source.label),
    }
    connected = source.completed(checked_options(**options, **ports))
    return NetworkCode(source, connected, dict(options.get("join", {})))
