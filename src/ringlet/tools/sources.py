"""Matches the INPUT arguments of a command to a model's inputs, and opens them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from ringlet.compiler.model_source import ModelSource
from ringlet.errors import RingletError
from ringlet.formats import ReadOptions, Recording, is_audio, open_recording, parse_input
from ringlet.formats.descriptions import Input, Notify
from ringlet.formats.npy import mapped_array
from ringlet.tools.model import OpenModel

Sources = dict[str, str]  # a file, or "-", by input


def with_forms_of_files(model: OpenModel, arguments: Sequence[str]) -> OpenModel:
    """An .npy file gives its number of axes to an input that has no shape, and its type to one that has none."""
    if model.streams or not (job := model.job) or not isinstance(job.source, ModelSource):
        return model
    interface, found = job.interface, {}
    parsed = [parse_input(argument, interface.inputs) for argument in arguments]
    free = [name for name in interface.inputs if name not in dict(parsed)]
    for name, file in parsed:
        name = name or (free[0] if len(free) == 1 else None)
        if name and interface.shape(name) is None and file.lower().endswith(".npy"):
            with suppress(OSError):  # opening the recording reports it
                array, declared = mapped_array(Path(file)), interface.source.declaration(name)
                is_free = declared.shape is None and model.calls_python
                dtype = array.dtype.newbyteorder("=") if is_free else declared.dtype
                found[name] = Input(name, dtype, [None] * array.ndim)
    return replace(model, from_files=found)


def match_inputs(model: OpenModel, arguments: Sequence[str]) -> list[tuple[str | None, Sources]]:
    """One run for each unnamed file, with that file and all its sources. Named files go into every run."""
    named: Sources = {}
    unnamed: list[str] = []
    for name, file in (parse_input(argument, model.inputs) for argument in arguments):
        if name in named:
            raise RingletError(f"input {name!r} is given twice; for separate recordings, leave the name out")
        if name is None:
            unnamed.append(file)
        else:
            named[name] = file
    pipes = [*named.values(), *unnamed].count("-")
    if pipes > 1 or (pipes and len(unnamed) > 1):
        raise RingletError("standard input can be read only once, for one recording; give files for the others")
    if not unnamed:
        return [(None, named)]
    free = [name for name in model.inputs if name not in named and name not in model.states]
    free = [name for name in free if name in model.hops] or free
    if len(free) != 1:
        raise RingletError(
            f"it is not clear which input {unnamed[0]} is for; write NAME={unnamed[0]}, "
            f"and give each of these once: {', '.join(map(repr, free or model.inputs))}"
        )
    return [(file, named | {free[0]: file}) for file in unnamed]


def require_inputs(model: OpenModel, sources: Sources) -> None:
    if missing := [name for name in model.inputs if name not in sources and name not in model.states]:
        raise RingletError(
            f"{model.label} also needs {', '.join(map(repr, missing))}; give each as NAME=FILE or with --constant"
            + ("" if model.streams else ", or use --stream if they are states")
        )


def open_sources(
    model: OpenModel, sources: Sources, options: ReadOptions, notify: Notify
) -> tuple[dict[str, Recording], float | None]:
    """The recordings, and the first input's frames per second. If the model has no rate, the first file's counts."""
    rate: float | None = model.rate
    recordings = {}
    for name, target in model.inputs.items():
        if name not in sources:
            continue
        hop, first_hop = (model.hops[name], model.hop) if name in model.hops else (1, 1)
        own_rate = rate * hop / first_hop if rate else None
        if own_rate is not None and own_rate != round(own_rate):
            if is_audio(sources[name]):
                raise RingletError(f"input {name!r} would run at {own_rate:g} Hz, which audio cannot; change --rate")
            own_rate = None
        reading = replace(options, rate=None if own_rate is None else round(own_rate))
        recordings[name] = recording = open_recording(sources[name], target, notify, reading)
        sets_rate = name in model.hops if model.streams else is_audio(sources[name])
        if rate is None and recording.rate and sets_rate:
            rate = recording.rate * first_hop / hop
    return recordings, rate


def read_whole(model: OpenModel, recordings: Mapping[str, Recording]) -> dict[str, np.ndarray]:
    arrays = {}
    for name, recording in recordings.items():
        blocks, axis = list(recording.blocks), model.inputs[name].time_axis
        arrays[name] = blocks[0] if axis is None else np.concatenate(blocks, axis)
    return arrays
