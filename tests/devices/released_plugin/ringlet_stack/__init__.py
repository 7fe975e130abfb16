"""A make-believe accelerator that applies a postfix formula to whole float32 arrays, as an example of a plugin.

It takes sums and products of arrays of one shape, and code in its own notation, in which a digit is that input and
`+`, `-` and `*` are what they seem:

    ringlet.device_function("stack", "f(a: f32[N], b: f32[N]) -> (c: f32[N])", "01*0+")
"""

from ringlet import RingletError
from ringlet.devices.c_text import c_array, c_list, c_string
from ringlet.devices.plugin import Device, DeviceCode, Unit
from ringlet.devices.tasks import Task
from ringlet.kernels.expression import Apply, Expression, Load
from ringlet.kernels.nests import Nest

SIGNS = {"add": "+", "subtract": "-", "multiply": "*"}
LONGEST = 31


def postfix(node: Expression, nest: Nest, task: Task) -> str:
    """With a question mark for whatever the machine cannot do."""
    if isinstance(node, Apply):
        return "".join(postfix(each, nest, task) for each in node.arguments) + SIGNS.get(node.function, "?")
    return str(task.read.index(node.tensor)) if isinstance(node, Load) and node.indices == nest.indices else "?"


def formula(task: Task) -> str:
    (nest,) = task.nests
    if not nest.call:
        return postfix(nest.body, nest, task)
    text, depth = "".join(nest.call.routine.source.split()), 0
    for symbol in text:
        depth += 1 if symbol in "0123456789"[: len(task.read)] else -1 if symbol in "+-*" else -LONGEST
        if depth < 1:
            break
    if depth != 1 or len(text) > LONGEST:
        raise RingletError(f"{nest.origin}: {text!r} is not a postfix formula of its {len(task.read)} inputs")
    return text


class StackMachine(Device):
    summary = "a make-believe stack machine"
    table = "stack_machine"
    wants_dense = True

    def accepts(self, task: Task) -> bool:
        nest = task.nests[0]
        tensors = [nest.output, *(load.tensor for load in nest.body.loads)]
        is_alike = all(
            (each.shape, each.dtype, each.value is None) == (nest.output.shape, "float32", True) for each in tensors
        )
        if task.items != (nest,) or not is_alike or len(task.read) > 10:
            return False
        if nest.call:
            return nest.call.routine.device == self.name
        is_whole = [index.bounds() for index in nest.indices] == [(0, size - 1) for size in nest.output.shape]
        return is_whole and "?" not in formula(task) and len(formula(task)) <= LONGEST

    def generate(self, unit: Unit) -> DeviceCode:
        rows = []
        for number, task in unit.tasks.items():
            (result,) = task.written
            offsets = c_list(unit.placements[tensor].offset for tensor in task.read)
            rows.append(
                c_list([number, result.elements, unit.placements[result].offset, offsets, c_string(formula(task))])
            )
        table = c_list([len(rows), c_array("stack_task", rows)])
        return DeviceCode(f'#include "stack.h"\n\nconst stack_code {unit.name} = {table};\n')
