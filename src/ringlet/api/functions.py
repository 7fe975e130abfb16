"""One function of a program: loaded from a file, or compiled as it is needed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ringlet.api import descriptions
from ringlet.api.banded_streams import BandedStreams
from ringlet.api.descriptions import Descriptions
from ringlet.api.job import Job
from ringlet.api.ranges import Shapes
from ringlet.api.specialisations import Specialisations
from ringlet.api.whole_signals import equals_one_call, run_as_stream, without_supplied
from ringlet.compiler.model_source import ModelSource
from ringlet.compiler.source import MAIN
from ringlet.errors import BadSizeError, MisfitError, NoMemoryError, RingletError
from ringlet.native import targets
from ringlet.runtime.binary import Binary, Signature
from ringlet.runtime.plain import PlainFunction
from ringlet.runtime.tensors import check_names, require_names
from ringlet.runtime.types import Kind

Arrays = dict[str, np.ndarray]

_LARGER_CAPACITIES = (1 << 16, 1 << 20, 1 << 24)  # that `run` tries where the user has set none


class Function(ABC):
    """What stands behind a `Program`. Ringlet's tools work on this, and it may change in any release."""

    job: Job | None = None  # the model and its options, which a program file does not have
    python_operation: str | None = None  # the name of the first planned operation that calls Python

    @abstractmethod
    def run(self, inputs: Mapping[str, Any]) -> Arrays: ...

    @property
    @abstractmethod
    def is_streamed(self) -> bool: ...

    @abstractmethod
    def streaming(self) -> tuple[Binary, Signature]:
        """The code of its stream."""

    @abstractmethod
    def plain(self, shapes: Shapes) -> tuple[Binary, Signature]:
        """The code of one call. A program file has its own shapes."""

    @abstractmethod
    def describe(self) -> Descriptions:
        """Its stream if it is streamed, and otherwise its call."""

    @property
    def weights(self) -> str:
        """The option of that name."""
        assert self.job is not None
        return self.job.options.weights

    def without_python(self) -> Function:
        """The same on a plan that is all native, if it has one."""
        return self


class LoadedFunction(Function):
    def __init__(self, binary: Binary, name: str) -> None:
        self.binary, self._name = binary, name
        signature = binary.find(name, Kind.PLAIN)
        self._call = PlainFunction(binary, signature) if signature else None

    def __reduce__(self) -> tuple[Any, ...]:
        return LoadedFunction, (self.binary, self._name)

    def run(self, inputs: Mapping[str, Any]) -> Arrays:
        return self._call(inputs) if self._call else run_as_stream(*self.streaming(), inputs)

    @property
    def run_signature(self) -> Signature:
        """That of the code which `run` uses."""
        return self._call.signature if self._call else self.streaming()[1]

    @property
    def is_streamed(self) -> bool:
        return self.binary.find(self._name, Kind.STREAMING) is not None

    def plain(self, shapes: Shapes) -> tuple[Binary, Signature]:
        if self._call is None:
            raise RingletError("the program takes signals of any length, and so runs only as a stream")
        return self.binary, self._call.signature

    def describe(self) -> Descriptions:
        signature = self.streaming()[1] if self.is_streamed else self.run_signature
        return descriptions.of_arguments(signature.arguments)

    @property
    def weights(self) -> str:
        return self.binary.report_of(self.run_signature)["weights"]

    def streaming(self) -> tuple[Binary, Signature]:
        if (signature := self.binary.find(self._name, Kind.STREAMING)) is None:
            raise RingletError("the program was not compiled for streaming; compile it again with `time` or `hop`")
        return self.binary, signature


class CompiledFunction(Function):
    """Compiles its stream and its calls when they are first needed."""

    job: Job

    def __init__(self, job: Job, is_streamed: bool = False) -> None:
        """`is_streamed` makes it a stream even if its options do not ask for one."""
        self.job, self._is_streamed = job, is_streamed or job.options.asks_for_stream
        self._stream: Binary | None = None
        self._declared: Binary | None = None
        self._calls = Specialisations(job)
        self._banded = BandedStreams(job)

    def __reduce__(self) -> tuple[Any, ...]:
        """The code stays behind. The receiver finds it in the cache, or compiles it for its own processor."""
        return CompiledFunction, (self.job, self.is_streamed)

    @property
    def is_streamed(self) -> bool:
        return self._is_streamed or self._stream is not None

    def file_from_compiled(self, notes: Mapping[str, Any]) -> Sequence[bytes | memoryview] | None:
        """The parts of its program file, which reuse the code that is there. None if there is no such code."""
        from ringlet.emit.file import with_notes

        if self._stream:
            # An accelerator's entries share their weights only if they are built together.
            return None if self.job.options.execution.accelerators else self.job.stream_file(self._stream, notes)
        return with_notes(self._declared.contents(), notes) if self._declared else None

    @property
    def _runs_here(self) -> bool:
        return any(map(targets.runs_here, targets.named(self.job.options.target)))

    def describe(self) -> Descriptions:
        if self._runs_here:
            binary = self.streaming()[0] if self.is_streamed else self._declared or self.job.declared_binary()
            if binary:
                return descriptions.of_arguments(binary.signatures[0].arguments)
        elif self.is_streamed or self.job.interface.fixed_shapes is not None:
            return descriptions.of_arguments(self.job.entries(MAIN, self.is_streamed)[0].arguments)
        return descriptions.of_interface(self.job.interface, is_network=not isinstance(self.job.source, ModelSource))

    def plain(self, shapes: Shapes) -> tuple[Binary, Signature]:
        binary = self.job.call_binary(shapes, {})
        return binary, binary.signatures[0]

    def prepare(self) -> None:
        """Compiles what the options ask for, so that a model which cannot be compiled is refused at once."""
        if not self._runs_here:
            self.job.check(self.is_streamed)
        elif self.is_streamed:
            self.streaming()
        elif binary := self.job.declared_binary():
            self._declared = binary
            self._calls.declare(binary)

    def streaming(self) -> tuple[Binary, Signature]:
        self._stream = self._stream or self.job.stream_binary()
        return self._stream, self._stream.signatures[0]

    def run(self, inputs: Mapping[str, Any]) -> Arrays:
        try:
            return self._run_by(self._calls, inputs)
        except BadSizeError as refusal:
            if refusal.is_past_capacity and self.job.options.capacity is None:
                return self._run_with_more_capacity(inputs, refusal)
            raise

    def _run_with_more_capacity(self, inputs: Mapping[str, Any], refusal: BadSizeError) -> Arrays:
        """The code that succeeds serves the later calls too."""
        for capacity in _LARGER_CAPACITIES:
            calls = Specialisations(self.job.with_options(replace(self.job.options, capacity=capacity)))
            try:
                results = self._run_by(calls, inputs)
            except BadSizeError as failure:
                if failure.is_past_capacity:
                    continue
                raise
            except (MisfitError, NoMemoryError):  # its tensors would be too large
                break
            self._calls = calls
            return results
        raise refusal

    def _run_by(self, calls: Specialisations, inputs: Mapping[str, Any]) -> Arrays:
        if call := calls.known_call(inputs):
            return call(inputs)
        interface = self.job.interface
        check_names(inputs, [*interface.offered, *interface.constants], "input")
        require_names(inputs, interface.inputs)
        interface.check_constants(inputs)
        arrays = interface.converted(inputs)
        binary = self.streaming()[0] if self.is_streamed else self._banded.stream_for(arrays)
        if binary and equals_one_call(binary, arrays):
            return run_as_stream(binary, binary.signatures[0], without_supplied(binary, arrays))
        return calls.run(arrays)

    def specialised(self, arrays: Arrays) -> PlainFunction:
        return self._calls.function_for(arrays)
