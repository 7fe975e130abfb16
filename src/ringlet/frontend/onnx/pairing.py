"""Works out which outputs of a model are fed back into which inputs."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

import onnx

from ringlet.errors import RingletError
from ringlet.frontend.onnx.reading import OnnxFile, names_read

_DIRECTIONS = {"in", "input", "out", "output", "n", "t", "init", "initial", "final", "last"}
_SUCCESSIONS = {"new", "next", "prev", "previous", "past", "present", "old", "updated"}
_MEMORIES = re.compile(r"state|cache|hidden|cell|mem|buf|context|history|carry|^[hc]x?n?$")
_MASKS = {"mask", "masks"}  # such an input is cut and joined just as a packed state is
_RESHAPES = {"Identity", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Cast"}
_TAKE_APART, _PUT_TOGETHER = {"Slice", "Gather", "Split"}, {"Concat", "ScatterND"}
_RECURRENT_PORTS = {5: 1, 6: 2}  # from an initial state's input to the final state's output


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def _names_match(source: str, update: str) -> bool:
    before, after = (_words(name.replace("past_key_values", "past")) for name in (source, update))
    if not any(_MEMORIES.search(word) or word in _SUCCESSIONS for word in before + after):
        return False
    first, second = (
        "".join(word for word in words if word not in _DIRECTIONS | _SUCCESSIONS) for words in (before, after)
    )
    return bool(first) and second in (
        first,
        first + "n",
        *((first[:-1], first[:-1] + "n") if first.endswith("0") and not second[-1:].isdigit() else ()),
    )


class _Flow:
    def __init__(self, file: OnnxFile) -> None:
        self.file = file
        self.producers = {name: node for node in file.proto.graph.node for name in node.output}
        self.readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in file.proto.graph.node:
            for name in names_read(node) if node.op_type != "Shape" else ():
                self.readers[name].append(node)

    def reached(self, source: str, through: set[str] | None = None) -> set[str]:
        found, pending = set(), [source]
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += [
                    each
                    for node in self.readers[name]
                    if through is None or node.op_type in through
                    for each in node.output
                    if each
                ]
        return found

    def uses(self, source: str) -> list[tuple[onnx.NodeProto, str]]:
        """The nodes that read a value, however it is reshaped on the way."""
        return [
            (node, name)
            for name in self.reached(source, _RESHAPES)
            for node in self.readers[name]
            if node.op_type not in _RESHAPES
        ]

    def may_have_same_shape(self, source: str, update: str) -> bool:
        declared = self.file.declaration(source).shape
        sizes = next(value for value in self.file.proto.graph.output if value.name == update).type.tensor_type.shape.dim
        if declared is None or not sizes:
            return True
        return len(declared) == len(sizes) and all(
            isinstance(mine, str) or theirs.dim_value in (0, mine) for mine, theirs in zip(declared, sizes)
        )

    def may_have_same_type(self, source: str, update: str) -> bool:
        output = next(value for value in self.file.proto.graph.output if value.name == update)
        dtype = self.file.declaration(source).dtype
        if declared := output.type.tensor_type.elem_type:
            return declared == onnx.helper.np_dtype_to_tensor_dtype(dtype)
        inferred = self.file.declaration(update)
        return inferred.shape is None or inferred.dtype == dtype

    def is_built_like_state(self, source: str, update: str) -> bool:
        """Whether the pair enters and leaves one recurrent layer, or is unpacked and packed again."""
        if not _MASKS.isdisjoint(_words(source)):
            return False
        uses = self.uses(source)
        for node, name in uses:
            for port, result in _RECURRENT_PORTS.items() if node.op_type in ("RNN", "GRU", "LSTM") else ():
                if node.input[port : port + 1] == [name] and result < len(node.output):
                    return update in self.reached(node.output[result], _RESHAPES)
        if any(node.op_type == "Concat" for node, _ in uses):
            return update in self.reached(source, _RESHAPES | {"Concat", "Slice"}) and self.may_have_same_shape(
                source, update
            )
        packs = [node for node in self.file.proto.graph.node if node.op_type in _PUT_TOGETHER]
        is_packed = any(update in self.reached(node.output[0], _RESHAPES) for node in packs)
        return (
            is_packed
            and all(node.op_type in _TAKE_APART for node, _ in uses)
            and self.may_have_same_shape(source, update)
        )


def infer_states(file: OnnxFile, candidates: Sequence[str], needs_a_signal: bool) -> dict[str, str]:
    """The pairs for which names or structure speak. With `needs_a_signal`, one of the candidates is the signal."""
    if len(candidates) <= needs_a_signal:
        return {}
    flow, pairs = _Flow(file), dict[str, str]()
    reached = {source: flow.reached(source) for source in candidates}
    for test in (_names_match, flow.is_built_like_state):
        for source in (source for source in candidates if source not in pairs):
            free = [name for name in file.outputs if name not in pairs.values() and name != source]
            found = [name for name in free if (name in reached[source] or test is _names_match) and test(source, name)]
            found = [name for name in found if flow.may_have_same_type(source, name)]
            if len(found) > 1:
                raise RingletError(
                    f"{file.label}: {source!r} looks like a state, and {', '.join(map(repr, found))} could "
                    "be fed back into it; name the pairs with `states` (--state INPUT=OUTPUT)"
                )
            is_last = len(free) == 1 or (needs_a_signal and len(pairs) + 1 == len(candidates))
            if found and not is_last:
                pairs[source] = found[0]
    return pairs
