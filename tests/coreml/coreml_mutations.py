"""Lowers each statement of a sound model again, with one part of it replaced by something that does not belong."""

from collections import ChainMap
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ringlet import RingletError
from ringlet.frontend.coreml import lowering
from ringlet.frontend.coreml.constants import inner_type
from ringlet.frontend.work import Work
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import Tensor


def misfits(value):
    yield from ("text", ["label"], constant(-1), constant(0), constant(2**40), constant(np.float32("nan")))
    if not isinstance(value, Tensor):
        return
    shape, array = value.shape, value.value
    if array is None:
        shapes = [(), shape[1:], (2, *shape), (*shape[:-1], 0), (0,) * len(shape), (*shape[:-1], 7)]
        yield from (Tensor("misfit", value.dtype, own) for own in shapes)
        yield from (Tensor("misfit", np.dtype(dtype), shape) for dtype in {"?", "i8", "f4"} - {value.dtype.str[1:]})
        return
    yield Tensor("misfit", value.dtype, shape)
    flat = array.ravel()
    others = [array[None], flat[1:], flat[:0], np.append(flat, flat[:1]), np.zeros_like(array)]
    others += [array.astype(np.float32) + 0.5, array.astype(bool), -array.astype(np.int64) - 1]
    yield from map(constant, others)


def mutations(statement, scope):
    """Each is a statement, and the value of the name "misfit" in it."""
    for name, bindings in statement.arguments.items():
        for other in (), [*bindings, *bindings]:
            yield replace(statement, arguments={**statement.arguments, name: other}), None
        for misfit in misfits(scope.value(bindings[0])):
            yield replace(statement, arguments={**statement.arguments, name: ["misfit", *bindings[1:]]}), misfit
    yield replace(statement, outputs=[*statement.outputs] * 2), None
    yield replace(statement, blocks=statement.blocks[1:]), None
    for place, block in enumerate(statement.blocks):
        others = [replace(block, inputs=block.inputs[1:]), replace(block, outputs=block.outputs[1:])]
        others.append(replace(block, outputs=block.outputs[::-1]))
        for at, inner in enumerate(block.statements):
            for other in replace(inner, arguments={}), replace(inner, outputs=[]):
                others.append(replace(block, statements=[*block.statements[:at], other, *block.statements[at + 1 :]]))
        for other in others:
            yield replace(statement, blocks=[*statement.blocks[:place], other, *statement.blocks[place + 1 :]]), None


def faults(function):
    """What was raised besides RingletError, with the statement and the misfit that caused it."""
    builder, values = Builder(), dict(function.weights)
    for name in function.inputs:
        values[name] = Tensor(name, inner_type(function.types[name].element), function.types[name].shape)
    scope, seen = lowering._Scope(function.package, values, has_declared_shapes=False), set()
    for statement in (operation.code for operation in function.operations):
        scope.lower([statement], (), builder)
        form = statement.op_type, *statement.arguments, statement.label if statement.blocks else None
        if form in seen:
            continue
        seen.add(form)
        for mutated, misfit in mutations(statement, scope):
            trial = replace(scope, values=ChainMap({"misfit": misfit}, values), work=Work())
            try:
                with suppress(RingletError):
                    trial.lower([mutated], (), builder)
            except Exception as fault:
                yield fault, mutated, misfit
