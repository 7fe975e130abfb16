"""Takes a PyTorch module through the first exporter whose result, once compiled, equals the module."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ringlet.api.functions import Arrays, CompiledFunction
from ringlet.api.job import Job
from ringlet.compiler.onnx_source import OnnxSource
from ringlet.errors import BadDataError, BadSizeError, ExportError, RefusalError, RingletError
from ringlet.options import WEIGHTS, Execution, Options

if TYPE_CHECKING:
    import onnx

    from ringlet.frontend.pytorch import TorchModule

_TOLERANCE, _NEGLIGIBLE = 1e-3, 1e-6  # of a result's peak; and absolute


def is_torch_module(model: Any) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def exported(model: Any, example: Any, options: Options) -> onnx.ModelProto:
    if not is_torch_module(model):
        raise RingletError("`example` is for a torch.nn.Module; leave it out")
    from ringlet.frontend.pytorch import TorchModule

    module = TorchModule(model, example)
    open_axes, failures = _open_axes(module.example, options), []
    trials = list(_trials(module, open_axes, options))
    sizes = {tuple(array.shape for array in inputs.values()) for inputs, _ in trials}
    if len(sizes) == 1 and not options.shapes:  # the module takes no other length, so it is a per-call model
        open_axes = {}
    exact = replace(options, weights=WEIGHTS[0], target="native", execution=Execution())
    for name, export in module.exporters().items():
        try:
            candidate = export(open_axes)
            function = CompiledFunction(Job(OnnxSource.of_proto(candidate), exact))
            function.prepare()
            for inputs, expected in trials:
                _compare(function, inputs, expected)
            return candidate
        except (ExportError, RefusalError, BadSizeError, BadDataError) as failure:  # a frozen size gives the last two
            failures.append(f"through {name}: {failure}")
    raise RingletError("\n  ".join(["cannot compile the module", *failures]))


def _open_axes(example: Arrays, options: Options) -> dict[str, set[int]]:
    """Time, and the axes to which `shapes` gives another size or several."""
    if options.asks_for_stream and not options.time:
        raise RingletError("to stream a module, name the time axis of its input with `time`")
    time = options.time or {}
    for name in (*time, *options.shapes, *options.constants, *(options.states or ()), *(options.inputs or ())):
        if name not in example:
            raise RingletError(f"the options name {name!r}, which `example` lacks; it has {', '.join(example)}")
    axes: dict[str, set[int]] = {name: set() for name in example}
    for name, axis in time.items():
        if not -example[name].ndim <= axis < example[name].ndim:
            raise RingletError(f"`time` names axis {axis} of {name!r}, whose shape is {list(example[name].shape)}")
        axes[name].add(axis % example[name].ndim)
    for name, shape in options.shapes.items():
        if len(shape) != example[name].ndim:
            raise RingletError(f"`shapes` gives {name!r} {len(shape)} axes, and its example has {example[name].ndim}")
        axes[name] |= {axis for axis, size in enumerate(shape) if size != example[name].shape[axis]}
    return {name: own for name, own in axes.items() if own}


def _trials(
    module: TorchModule, open_axes: Mapping[str, set[int]], options: Options
) -> Iterator[tuple[Arrays, Arrays]]:
    """Inputs and the module's results: the example, and noise like it at each size that the module takes."""
    from ringlet.frontend.pytorch import ModuleRaisedError

    random = np.random.default_rng(0)

    def noise_like(name: str, shape: list[int]) -> np.ndarray:
        array = module.example[name]
        if name in options.constants:
            return np.asarray(options.constants[name], array.dtype).reshape(array.shape)
        repeated = np.resize(array, shape)
        if array.dtype.kind != "f":
            return repeated
        return np.asarray(repeated + (array.std() or 0.1) * random.standard_normal(shape), array.dtype)

    first = module.example | {name: noise_like(name, []) for name in options.constants}
    yield first, module.run(first)
    for number, shapes in enumerate(_shapes(module.example, open_axes, options)):
        inputs = {name: noise_like(name, shape) for name, shape in shapes.items()}
        try:
            yield inputs, module.run(inputs)
        except ModuleRaisedError:  # it need not take other sizes than the example's
            if not number:
                raise


def _shapes(example: Arrays, open_axes: Mapping[str, set[int]], options: Options) -> list[dict[str, list[int]]]:
    """Of each input, for each trial. Growing by one element finds a frozen length that doubling would hide."""

    def size(name: str, axis: int, factor: int, extra: int) -> int:
        own, asked = example[name].shape[axis], options.shapes.get(name, [None] * example[name].ndim)[axis]
        if axis not in open_axes.get(name, ()):
            return own
        if isinstance(asked, range):
            return min(max(own * factor + extra, asked[0]), asked[-1])
        return own * factor + extra if asked is None else asked

    own = {name: list(array.shape) for name, array in example.items()}
    others = [
        {name: [size(name, axis, factor, extra) for axis in range(array.ndim)] for name, array in example.items()}
        for factor, extra in ((2, 0), (3, 1))
    ]
    return [own, *(shapes for number, shapes in enumerate(others) if shapes not in (own, *others[:number]))]


def _compare(function: CompiledFunction, inputs: Arrays, expected: Arrays) -> None:
    results = function.run({name: inputs[name] for name in function.job.interface.inputs})
    shapes = ", ".join(f"{name!r} {list(array.shape)}" for name, array in inputs.items())
    for name in results.keys() & expected.keys():
        got, wanted = results[name].astype(np.float64), expected[name].astype(np.float64)
        if got.shape != wanted.shape:
            difference = f"has the shape {list(got.shape)}, and the module's {list(wanted.shape)}"
        else:
            peak = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            allowed = _TOLERANCE * peak + _NEGLIGIBLE if expected[name].dtype.kind == "f" else 0
            wrong = ~np.isclose(got, wanted, rtol=0, atol=allowed, equal_nan=True)
            if not wrong.any():
                continue
            difference = f"has {got[wrong][0]:.6g} where the module has {wanted[wrong][0]:.6g}"
        raise ExportError(
            f"for {shapes}, {name!r} {difference}; look for Python code that depends on a size, "
            "for random numbers, and for a state kept in an attribute"
        )
