"""Exports an npm package: WebAssembly, its JavaScript and TypeScript types, an AudioWorklet, and a page."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ringlet.devices.cpu.generate import compiler_flags
from ringlet.emit.entries import Entry, StreamEntry
from ringlet.emit.export.code import ModelCode, own_sources, weights_text
from ringlet.emit.export.result import MARK, Export
from ringlet.emit.export.sizes import memory_of, result_steps
from ringlet.native import toolchain
from ringlet.runtime.tensors import Argument
from ringlet.runtime.types import Role

_STACK_BYTES = 1 << 16
_FLAGS = ("-Os", "-g0", "-s", "-mexec-model=reactor", f"-Wl,-z,stack-size={_STACK_BYTES}")
_SHAPED = " & { shape?: number[] }"
_ARRAYS = {"bool": "Uint8Array", "float16": "Uint16Array", "int64": "BigInt64Array", "uint64": "BigUint64Array"}


def web_export(name: str, code: ModelCode, rate: int | None) -> Export:
    memory = memory_of(code)
    description = json.dumps(_description(name, code.entry, rate) | {"maxLength": memory.max_length or None}, indent=4)
    manifest = {
        "name": name.lower().replace("_", "-"),
        "version": "0.0.0",
        "description": f"{MARK}.",
        "type": "module",
        "main": f"./{name}.mjs",
        "types": f"./{name}.d.mts",
        "sideEffects": [f"./{name}-worklet.mjs", f"./{name}-page.mjs"],
    }
    texts = {
        f"{name}.mjs": f"// {MARK}.\nconst description = {description};\n\n{_template('model.mjs', name)}",
        f"{name}.d.mts": f"// {MARK}.\n{_types(code.entry)}\n{_template('model.d.mts', name)}",
        f"{name}-worklet.mjs": f"// {MARK}.\n{_template('worklet.mjs', name)}",
        f"{name}-page.mjs": f"// {MARK}.\n{_template('page.mjs', name)}",
        "index.html": f"<!-- {MARK}. -->\n{_template('index.html', name)}",
        "package.json": json.dumps(manifest, indent=2) + "\n",
    }
    files = {f"{name}.wasm": _module(code)} | {path: text.encode() for path, text in texts.items()}
    code_bytes = sum(map(len, files.values())) - code.weights.size
    parts = {path: [data] for path, data in files.items()}
    return Export(parts, code_bytes, code.weights.size, memory.room_bytes)


def _module(code: ModelCode) -> bytes:
    """WASI's C library gives the mathematics. Nothing else of it is linked, so the module imports nothing."""
    exports = own_sources()["wasm.c"].replace('#include "exported.h"\n', "")
    kind = f"#define MODEL_STREAMS {int(isinstance(code.entry, StreamEntry))}\n"
    text = "".join([code.private_text, *weights_text(b"".join(code.weights.parts)), kind, exports])
    return toolchain.build({"model.c": text}, code.target, [*_FLAGS, *compiler_flags(code.target)])


def _template(file: str, name: str) -> str:
    """The files refer to each other as if the export were named `model`."""
    text = (Path(__file__).with_name("web") / file).read_text(encoding="utf-8")
    return text.replace('"./model', f'"./{name}')


def _array_type(argument: Argument) -> str:
    return _ARRAYS.get(argument.dtype.name, f"{argument.dtype.name.capitalize()}Array")


def _description(name: str, entry: Entry, rate: int | None) -> dict[str, Any]:
    arguments = [
        {
            "name": argument.name,
            "role": argument.role.name.lower(),
            "dtype": argument.dtype.name,
            "array": _array_type(argument),
            "shape": argument.shape,
            "timeAxis": argument.time_axis,
            "varyingAxes": list(argument.least_sizes),
        }
        for argument in entry.arguments
    ]
    description: dict[str, Any] = {"name": name, "rate": rate, "arguments": arguments, "hop": None}
    if isinstance(entry, StreamEntry):
        steps = result_steps(entry)
        description |= dict(zip(("latency", "startupLatency", "minLength"), entry.lengths))
        description |= {"hop": entry.plan.hop * entry.unit, "maxSteps": steps.step}
        description |= {"pushSteps": steps.beyond_push, "flushSteps": steps.flush}
    return description


def _types(entry: Entry) -> str:
    def interface(name: str, roles: Sequence[Role]) -> str:
        fields = [
            f"    {json.dumps(each.name)}: {_array_type(each)}{_SHAPED if each.least_sizes else ''};\n"
            for each in entry.arguments
            if each.role in roles
        ]
        return f"export interface {name} {{\n{''.join(fields)}}}\n"

    roles = {"Inputs": [Role.INPUT, Role.CONTROL], "Outputs": [Role.OUTPUT], "States": [Role.STATE]}
    return "\n".join(map(interface, roles, roles.values()))
