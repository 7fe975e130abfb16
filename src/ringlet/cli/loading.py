"""Opens the model and the optional inputs of the commands that examine a model."""

from __future__ import annotations

from collections.abc import Sequence

from ringlet.cli import terminal
from ringlet.errors import RingletError
from ringlet.formats import ReadOptions
from ringlet.tools.model import OpenModel
from ringlet.tools.opening import Request, open_model
from ringlet.tools.signals import Arrays
from ringlet.tools.sources import match_inputs, open_sources, read_whole, with_forms_of_files
from ringlet.tools.streaming import stream_if_audio, stream_if_open


def opened(request: Request, inputs: Sequence[str] = ()) -> OpenModel:
    with terminal.working(f"compiling {request.model}"):
        model = open_model(request, terminal.notify)
    return settled(model, request, inputs)


def settled(model: OpenModel, request: Request, inputs: Sequence[str] = ()) -> OpenModel:
    """The inputs, or the lack of any, settle whether it streams where the options do not."""
    with terminal.working(f"compiling {request.model}"):
        if inputs:
            return stream_if_audio(with_forms_of_files(model, inputs), request, inputs, terminal.notify)
        return stream_if_open(model, request, terminal.notify)


def given_arrays(model: OpenModel, inputs: Sequence[str], reading: ReadOptions) -> tuple[Arrays, float | None]:
    """The inputs of one recording, read whole, and their rate."""
    (_, sources), *others = match_inputs(model, inputs)
    if others:
        raise RingletError("this command takes one recording; give one unnamed input, or name each as NAME=FILE")
    recordings, rate = open_sources(model, sources, reading, terminal.notify)
    return read_whole(model, recordings), rate
