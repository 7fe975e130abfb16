"""Writes an export's header, and the functions that it declares."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ringlet.codegen.block import braced
from ringlet.codegen.c_text import c_list, c_string
from ringlet.emit.entries import Entry, StreamEntry
from ringlet.emit.export.names import distinct_words
from ringlet.emit.export.sizes import Memory, result_steps
from ringlet.runtime.tensors import Argument
from ringlet.runtime.types import Role

_ELEMENT_TYPES = {"float32": "float", "float64": "double", "float16": "uint16_t", "bool": "uint8_t"}
_PREFIXES = {Role.INPUT: "in", Role.CONTROL: "in", Role.STATE: "state", Role.OUTPUT: "out"}
_STATUSES = {
    "BAD_ARGUMENT": (2, "nothing was changed"),
    "BAD_ORDER": (3, "the call is not allowed now; nothing was changed"),
    "BAD_DATA": (4, "an index was out of range or an integer was divided by zero; reset a stream"),
    "BAD_SIZE": (9, "the model cannot combine these sizes, or one that it computed is past its capacity"),
}
_WIDTH = 116


@dataclass(frozen=True)
class Port:
    """An argument, as the header knows it."""

    position: int
    argument: Argument
    word: str

    @property
    def array(self) -> str:
        return f"{_PREFIXES[self.argument.role]}_{self.word}"

    @property
    def count(self) -> str:
        """The name of the parameter that has its frames."""
        return f"count_{self.word}"

    @property
    def element_type(self) -> str:
        return _ELEMENT_TYPES.get(self.argument.dtype.name, f"{self.argument.dtype.name}_t")

    @property
    def is_output(self) -> bool:
        return self.argument.role is Role.OUTPUT

    @property
    def is_streamed(self) -> bool:
        return self.argument.time_axis is not None

    @property
    def shape(self) -> str | None:
        """The name of the parameter that has its sizes, if any of them varies."""
        return f"shape_{self.word}" if self.argument.least_sizes else None

    def parameters(self, with_count: bool) -> list[str]:
        qualifier = "" if self.is_output else "const "
        parameters = [f"{qualifier}{self.element_type} *{self.array}"]
        if self.shape:
            parameters.append(f"{qualifier}size_t {self.shape}[{len(self.argument.shape)}]")
        if with_count and self.is_streamed:
            parameters.append(f"size_t {'*' if self.is_output else ''}{self.count}")
        return parameters


@dataclass(frozen=True)
class CFunction:
    name: str
    result: str
    parameters: Sequence[str]
    comment: str
    body: Sequence[str]

    @property
    def head(self) -> str:
        one_line = f"{self.result}{self.name}({', '.join(self.parameters)})"
        if len(one_line) <= _WIDTH:
            return one_line
        return f"{self.result}{self.name}(\n    " + ",\n    ".join(self.parameters) + ")"


def _comment(text: str) -> str:
    lines = [line for paragraph in text.split("\n") for line in textwrap.wrap(paragraph, _WIDTH) or [""]]
    return "/* " + "\n * ".join(lines).replace(" * \n", " *\n") + " */"


class CInterface:
    def __init__(self, name: str, entry: Entry, memory: Memory, rate: int | None) -> None:
        self._name = name
        self._macro = name.upper()
        self._entry = entry
        self._memory = memory
        self._rate = rate
        words = distinct_words(argument.name for argument in entry.arguments)
        self._ports = [Port(number, *pair) for number, pair in enumerate(zip(entry.arguments, words))]
        self._handle = "stream" if isinstance(entry, StreamEntry) else "memory"
        self._type = f"{name}_{self._handle}"
        own = self._stream_functions() if isinstance(entry, StreamEntry) else [self._run()]
        self._functions = [*own, self._error()]

    def declarations(self) -> str:
        """The header, less its first comment."""
        guard = f"{self._macro}_EXPORTED_H"
        parts = [
            f"#ifndef {guard}\n#define {guard}",
            "#include <stddef.h>\n#include <stdint.h>",
            '#ifdef __cplusplus\nextern "C" {\n#endif',
            *self._stream_macros(),
            self._about_arrays(),
            *map(self._port_macros, self._ports),
            self._status_macros(),
            self._type_definition(),
            *(f"{_comment(function.comment)}\n{function.head};" for function in self._functions),
            "#ifdef __cplusplus\n}\n#endif",
            "#endif",
        ]
        return "\n\n".join(parts) + "\n"

    def definitions(self) -> str:
        return "\n\n".join("\n".join(braced(function.head, function.body)) for function in self._functions) + "\n"

    # Macros and the type

    def _define(self, name: str, value: object, comment: str = "") -> str:
        return f"#define {self._macro}_{name} {value}" + (f" /* {comment} */" if comment else "")

    def _stream_macros(self) -> Iterator[str]:
        entry = self._entry
        if not isinstance(entry, StreamEntry):
            return
        latency, startup_latency, min_length = entry.lengths
        lines = [
            _comment("These count frames of the first streamed input."),
            self._define("HOP", entry.plan.hop * entry.unit, "of one step"),
            self._define("LATENCY", latency, "that a push's outputs lag, beyond waiting for a whole hop"),
            self._define("STARTUP_LATENCY", startup_latency, "the same for the first output"),
            self._define("LONGEST_LAG", entry.longest_lag, "that the outputs are ever behind, with pushes of any size"),
            self._define("MIN_LENGTH", min_length, "of a signal that can be flushed"),
        ]
        if self._memory.max_length:
            lines.append(self._define("MAX_LENGTH", self._memory.max_length, "between a reset and a flush"))
        if self._rate:
            lines.append(self._define("RATE", self._rate, "in a second"))
        yield "\n".join(lines)
        steps = result_steps(entry)
        yield "\n".join(
            [
                _comment(
                    "The most steps' results that a call writes. An output needs room for so many times its SIZE."
                ),
                self._define("MAX_STEPS", steps.step, "of a step"),
                self._define("PUSH_STEPS(frames)", f"((frames) / {self._macro}_HOP + {steps.beyond_push})"),
                self._define("FLUSH_STEPS", steps.flush),
            ]
        )
        yield self._define("SAVED_BYTES", self._memory.saved_bytes, "the most that a saved stream takes")

    def _about_arrays(self) -> str:
        text = "The arguments. Each is a dense array in row-major order, and no output may overlap another argument."
        if isinstance(self._entry, StreamEntry):
            text += (
                " Along the axis `frames` it has as many as the call takes or gives. SIZE counts the elements of one"
                " step, and FRAMES its frames."
            )
        if any(port.shape for port in self._ports):
            text += (
                " Where sizes vary, a shape follows the array, which is dense for that shape. An output needs room for"
                " its SIZE, which is the largest, and its shape is written."
            )
        return _comment(text)

    def _port_macros(self, port: Port) -> str:
        argument = port.argument
        sizes = [str(size) for size in argument.shape]
        if argument.time_axis is not None:
            sizes[argument.time_axis] = "frames"
        for axis, least in argument.least_sizes.items():
            sizes[axis] = f"{least} to {sizes[axis]}"
        described = f"{argument.role.name.lower()} {c_string(argument.name)}, {argument.dtype}[{', '.join(sizes)}]"
        lines = [_comment(f"{port.array}: the {described}")]
        lines.append(self._define(f"{port.word.upper()}_SIZE", math.prod(argument.shape)))
        if argument.time_axis is not None:
            lines.append(self._define(f"{port.word.upper()}_FRAMES", argument.shape[argument.time_axis]))
        return "\n".join(lines)

    def _status_macros(self) -> str:
        lines = [self._define(name, f"(-{number})", meaning) for name, (number, meaning) in _STATUSES.items()]
        return "\n".join([_comment("A call that fails gives one of these."), *lines])

    def _type_definition(self) -> str:
        comment = "All the memory that the model needs, besides some stack. It serves one thread at a time."
        if isinstance(self._entry, StreamEntry):
            comment += " Once reset, it must stay where it is: to copy a stream, save and restore it."
        members = f"    uint64_t alignment;\n    unsigned char bytes[{self._memory.room_bytes}];"
        return f"{_comment(comment)}\ntypedef union {self._type} {{\n{members}\n}} {self._type};"

    # Functions

    def _function(self, suffix: str, parameters: Sequence[str], comment: str, body: Sequence[str]) -> CFunction:
        return CFunction(
            f"{self._name}_{suffix}", "int ", [f"{self._type} *{self._handle}", *parameters], comment, body
        )

    def _tables(self, ports: Sequence[Port]) -> list[str]:
        arrays = (f"(void *){port.array}" if port in ports else "NULL" for port in self._ports)
        shapes = (f"(size_t *){port.shape}" if port in ports and port.shape else "NULL" for port in self._ports)
        return [f"void *const data[] = {c_list(arrays)};", f"size_t *const shapes[] = {c_list(shapes)};"]

    def _with_counts(self, suffix: str, ports: Sequence[Port], comment: str, call: str) -> CFunction:
        counted = [port for port in ports if port.is_streamed]
        values = {port: f"{port.count} ? *{port.count} : 0" if port.is_output else port.count for port in counted}
        body = [
            *self._tables(ports),
            f"size_t frames[] = {c_list(values.get(port, 0) for port in self._ports)};",
            f"int status = {call};",
            *(f"if ({port.count}) *{port.count} = frames[{port.position}];" for port in counted if port.is_output),
            "return status;",
        ]
        return self._function(suffix, [text for port in ports for text in port.parameters(True)], comment, body)

    def _run(self) -> CFunction:
        return self._function(
            "run",
            [text for port in self._ports for text in port.parameters(with_count=False)],
            "One call of the model. The memory may hold anything, and nothing in it is kept. Gives 0.",
            [
                *self._tables(self._ports),
                "return exported_call(memory, sizeof *memory, MODEL_ENTRY, MODEL_WEIGHTS, data, shapes);",
            ],
        )

    def _stream_functions(self) -> list[CFunction]:
        given = [port for port in self._ports if port.argument.role in (Role.INPUT, Role.CONTROL)]
        outputs = [port for port in self._ports if port.is_output]
        moving = [*given, *(port for port in outputs if port.is_streamed)]
        fixed_states = [port for port in self._ports if port.argument.role is Role.STATE and not port.shape]
        about_nulls = "A NULL output is dropped."
        if not all(port.is_streamed for port in given):
            about_nulls += " A NULL control keeps its value, but each must be given once after a reset."
        return [
            self._function(
                "reset",
                [],
                "Starts a signal, with states of zero. It must come first; the stream may hold anything. Gives 0.",
                ["return exported_start(stream, sizeof *stream, MODEL_ENTRY, MODEL_WEIGHTS);"],
            ),
            self._function(
                "step",
                [text for port in moving for text in port.parameters(with_count=False)],
                "Takes one hop. Gives how many steps' results it wrote to each output: 0 during the delay, then 1, and "
                f"up to MAX_STEPS when a start-up latency ends. {about_nulls}",
                [*self._tables(moving), "return exported_advance_step(stream, data, shapes);"],
            ),
            self._with_counts(
                "push",
                moving,
                "Takes any number of frames, and writes those that became complete. An output's count has its room in "
                "frames, and gets the frames written; if the room is too small, it gets those needed. One input may be "
                f"up to a hop ahead of the others. {about_nulls} Gives 0.",
                "exported_advance(stream, data, shapes, frames, false)",
            ),
            self._with_counts(
                "flush",
                outputs,
                "Ends the signal, and writes the remaining frames as a push does. An output without frames comes only "
                "from here. Gives 0.",
                "exported_advance(stream, data, shapes, frames, true)",
            ),
            *(each for port in fixed_states for each in self._state_functions(port)),
            self._function(
                "save",
                ["void *bytes", "size_t *size"],
                "Writes all that the stream remembers. `size` has the room, and gets the number of bytes. Gives 0.",
                ["return exported_write(stream, bytes, size);"],
            ),
            self._function(
                "restore",
                ["const void *bytes", "size_t size"],
                "Goes on from saved bytes, in a stream that has been reset. Gives 0.",
                ["return exported_read(stream, bytes, size);"],
            ),
        ]

    def _state_functions(self, port: Port) -> Iterator[CFunction]:
        for verb, qualifier, is_writing in (("get", "", "false"), ("set", "const ", "true")):
            yield self._function(
                f"{verb}_state_{port.word}",
                [f"{qualifier}{port.element_type} *{port.array}"],
                f"{verb.capitalize()}s the state. Gives 0.",
                [f"return exported_copy_state(stream, {port.position}, (void *){port.array}, {is_writing});"],
            )

    def _error(self) -> CFunction:
        parameters = [f"const {self._type} *{self._handle}"]
        body = [f"return exported_message({self._handle});"]
        return CFunction(f"{self._name}_error", "const char *", parameters, "Why the last call that failed did.", body)
