"""Exports a `torch.nn.Module` to ONNX. This is the only module that imports PyTorch."""

from __future__ import annotations

import inspect
import io
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, ClassVar

import numpy as np
import onnx
import torch

from ringlet.errors import ExportError, RingletError

Arrays = dict[str, np.ndarray]
OpenAxes = Mapping[str, Collection[int]]  # by input

_OPSET = 18
_TO_PYTHON = frozenset({"__bool__", "__int__", "__float__", "__index__", "__array__", "item", "tolist", "numpy"})


def _named(value: Any, name: str) -> dict[str, Any]:
    """Every tensor in a result. A key or a field names its own, and a position is added to the name of the whole."""
    if isinstance(value, torch.Tensor):
        return {name: value}
    if value is None:
        return {}
    if isinstance(value, Mapping) or hasattr(value, "_asdict"):
        prefix = "" if name == "output" else f"{name}."
        fields = value if isinstance(value, Mapping) else value._asdict()
        parts = {f"{prefix}{key}": part for key, part in fields.items()}
    elif isinstance(value, tuple | list):
        parts = {f"{name}_{position}": part for position, part in enumerate(value)}
    else:
        raise RingletError(f"the module returns a {type(value).__name__}; return tensors, or a tuple or dict of them")
    return {inner: tensor for own, part in parts.items() for inner, tensor in _named(part, own).items()}


class _Flat(torch.nn.Module):
    """Takes and gives plain tuples, which both exporters understand."""

    def __init__(self, module: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.module, self._names = module, names
        self._takes_names = not isinstance(module, torch.jit.ScriptModule) and _has_parameters(module.forward, names)

    def results(self, *tensors: Any) -> dict[str, Any]:
        returned = self.module(**dict(zip(self._names, tensors))) if self._takes_names else self.module(*tensors)
        return _named(returned, "output")

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        return tuple(self.results(*tensors).values())


def _has_parameters(function: Callable[..., Any], names: list[str]) -> bool:
    return set(names) <= inspect.signature(function).parameters.keys()


def _watched_type() -> Any:
    class Watched(torch.Tensor):
        """What is computed from such a tensor is one too. It notes each time that Python takes a value from one."""

        escapes: ClassVar[list[str]] = []

        @classmethod
        def __torch_function__(cls, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
            if (name := getattr(function, "__name__", "")) in _TO_PYTHON:
                cls.escapes.append(name)
            return super().__torch_function__(function, types, arguments, options)

    return Watched


class ModuleRaisedError(RingletError):
    """The module's own code fails on some inputs."""


class TorchModule:
    """The example's keys are parameters of `forward`, or else stand for its arguments in order."""

    def __init__(self, module: torch.nn.Module, example: Any) -> None:
        if not isinstance(example, Mapping) or not example or not all(isinstance(name, str) for name in example):
            raise RingletError("a PyTorch module needs `example`, a dict of tensors by input, such as {'audio': x}")
        try:
            self.example = {name: torch.as_tensor(value).numpy(force=True).copy() for name, value in example.items()}
        except (TypeError, ValueError, RuntimeError) as failure:
            raise RingletError(f"`example` must hold tensors of types that NumPy has: {failure}") from failure
        self._flat = _Flat(module, list(example))
        self.outputs = list(self.run(self.example))
        if not self.outputs:
            raise RingletError("the module returns no tensor; return at least one")
        if shared := set(self.outputs).intersection(example):
            raise RingletError(f"{min(shared)!r} names both an input and a result of the module; rename either")

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        """Each layer gets its own mode back, and the caller's random numbers go on as if nothing had run."""
        modes = {layer: layer.training for layer in self._flat.modules()}
        self._flat.eval()
        try:
            with torch.no_grad(), torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
                yield
        finally:
            for layer, is_training in modes.items():
                layer.training = is_training

    def _tensors(self, inputs: Arrays) -> tuple[Any, ...]:
        return tuple(torch.tensor(inputs[name]) for name in self.example)

    def run(self, inputs: Arrays) -> Arrays:
        try:
            with self._evaluating():
                results = self._flat.results(*self._tensors(inputs))
                return {name: tensor.numpy(force=True).copy() for name, tensor in results.items()}
        except RingletError:
            raise
        except Exception as failure:
            raise ModuleRaisedError(
                f"the module raised {type(failure).__name__}: {failure}; check `example`, and that it is on the CPU"
            ) from failure

    def exporters(self) -> dict[str, Callable[[OpenAxes], onnx.ModelProto]]:
        """In the order to try them. Tracing is quick, and only it leaves time open through a recurrent layer."""
        return {"TorchScript": self._trace, "torch.export": self._export}

    def _trace(self, open_axes: OpenAxes) -> onnx.ModelProto:
        watched, tensors = _watched_type(), self._tensors(self.example)
        with self._exporting():
            self._flat(*(tensor.clone().as_subclass(watched) for tensor in tensors))
            if watched.escapes:
                raise ExportError(
                    f"the module takes a value out of its data with {watched.escapes[0]}, and tracing would freeze "
                    "that of the example; use torch.where or torch.cond"
                )
            names = {name: {axis: f"{name}_{axis}" for axis in axes} for name, axes in open_axes.items()}
            file: Any = io.BytesIO()
            torch.onnx.export(self._flat, tensors, file, dynamo=False, dynamic_axes=names, **self._common_options())
        return onnx.load_model_from_string(file.getvalue())

    def _export(self, open_axes: OpenAxes) -> onnx.ModelProto:
        shapes = tuple(dict.fromkeys(open_axes.get(name, ()), torch.export.Dim.DYNAMIC) for name in self.example)
        with self._exporting():
            exported = torch.onnx.export(
                self._flat, self._tensors(self.example), dynamo=True, dynamic_shapes=(shapes,), **self._common_options()
            )
            assert exported is not None
            return exported.model_proto

    def _common_options(self) -> dict[str, Any]:
        names = {"input_names": list(self.example), "output_names": self.outputs}
        return {**names, "opset_version": _OPSET, "verbose": False}

    @contextmanager
    def _exporting(self) -> Iterator[None]:
        """The exporters print their progress and whole graphs, and wrap a failure in pages of advice."""
        try:
            with self._evaluating(), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                yield
        except RingletError:
            raise
        except ImportError as failure:
            raise ExportError(f"{failure}; install it with `pip install 'ringlet[torch]'`") from failure
        except Exception as failure:
            cause = failure.__cause__ or failure
            first_line = str(cause).strip().partition("\n")[0]
            raise ExportError(f"{type(cause).__name__}: {first_line:.300}") from failure
