"""Classifiers give labels that may be text, and dicts of scores. A program has only tensors of numbers."""

from __future__ import annotations

from collections.abc import Sequence

from ringlet.errors import MisfitError
from ringlet.model.operation import Operation

_CLASSIFIERS = ("LinearClassifier", "SVMClassifier", "TreeEnsembleClassifier")


def _labels(operation: Operation) -> Sequence[int | str]:
    lists = [attribute for attribute in operation.code.attribute if attribute.name.startswith("classlabels")]
    texts = [text.decode(errors="replace") for attribute in lists for text in attribute.strings]
    return texts or [number for attribute in lists for number in attribute.ints]


def refuse_text_labels(operations: Sequence[Operation], wanted: Sequence[str]) -> None:
    """The scores of such a classifier can still be had."""
    used = {*wanted, *(name for operation in operations for name in operation.inputs)}
    for operation in (operation for operation in operations if operation.code.op_type in _CLASSIFIERS):
        has_text = any(isinstance(label, str) for label in _labels(operation))
        if has_text and used.intersection(operation.code.output[:1]):
            raise MisfitError(
                f"the labels of {operation.name} are text, which is not supported. Ask only for its scores with "
                f"`outputs` (--output {operation.outputs[-1]}); their columns are {_labels(operation)!r:.300}"
            )


def zip_map_notices(operations: Sequence[Operation]) -> list[str]:
    return [
        f"{operation.outputs[0]!r} is a tensor, where the model's ZipMap makes a dict for each row; "
        f"its columns are {_labels(operation)!r:.300}"
        for operation in operations
        if operation.code.op_type == "ZipMap"
    ]
