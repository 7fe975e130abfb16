"""Answers `run` with a stream, which saves compiling for each length."""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from ringlet.runtime.binary import Binary, Signature
from ringlet.runtime.report import accepts_length
from ringlet.runtime.stream import Stream
from ringlet.runtime.tensors import Argument, require_names
from ringlet.runtime.types import Role

Arrays = dict[str, np.ndarray]


def run_as_stream(binary: Binary, signature: Signature, inputs: Mapping[str, Any]) -> Arrays:
    require_names(inputs, list(signature.by_name(Role.INPUT, Role.CONTROL)))
    with Stream(binary, signature) as stream:
        pushed, flushed = stream.push(inputs), stream.flush()
    results = {}
    for name, output in signature.by_name(Role.OUTPUT).items():
        axis = output.time_axis
        results[name] = flushed[name] if axis is None else np.concatenate([pushed[name], flushed[name]], axis)
    return results


def without_supplied(binary: Binary, arrays: Arrays) -> Arrays:
    """Less the inputs that the binary's stream makes itself."""
    supplied = binary.report_of(binary.signatures[0])["supplied"]
    return {name: array for name, array in arrays.items() if name not in supplied}


def equals_one_call(binary: Binary, arrays: Arrays) -> bool:
    """Whether the binary's stream takes these inputs as a whole signal, and then gives what one call would."""
    signature = binary.signatures[0]
    report = binary.report_of(signature)
    arguments = signature.by_name(Role.INPUT, Role.CONTROL)
    if report["mode"] != "sequence" or arguments.keys() != without_supplied(binary, arrays).keys():
        return False
    # Where a mask hides all from a frame, one call spreads its weights over the whole signal, which no stream can.
    masks = [arrays[name] for reach in report["attention"] for name in reach["mask_inputs"]]
    if any((mask != 1).any() for mask in masks):
        return False
    if not all(_fits(arrays[name].shape, argument) for name, argument in arguments.items()):
        return False
    streamed = list(signature.by_name(Role.INPUT).values())
    lengths = [arrays[argument.name].shape[argument.streamed_axis] for argument in streamed]
    steps = {Fraction(length, argument.shape[argument.streamed_axis]) for length, argument in zip(lengths, streamed)}
    if len(steps) != 1:
        return False
    length = lengths[0]
    supplied = arrays.keys() - arguments.keys()
    if any(arrays[name].ravel().tolist() != [length] for name in supplied):  # the stream would supply the length
        return False
    if signature.max_length is not None and length > signature.max_length:
        return False
    return length >= signature.min_length and accepts_length(report.get("lengths"), length)


def _fits(shape: tuple[int, ...], argument: Argument) -> bool:
    """With any length along time."""
    if argument.time_axis is None or len(shape) != len(argument.shape):
        return shape == argument.shape
    return shape == argument.with_frames(shape[argument.time_axis])
