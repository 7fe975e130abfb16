"""Decides that the MODEL of a command is to stream, where its options do not say."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ringlet.api.program import without_python
from ringlet.errors import RingletError
from ringlet.formats import is_audio
from ringlet.formats.descriptions import Notify
from ringlet.tools.model import OpenModel
from ringlet.tools.opening import Request


def _may_infer_stream(model: OpenModel, request: Request) -> bool:
    return not model.streams and request.stream is None and model.job is not None


def _as_stream(model: OpenModel, notify: Notify) -> OpenModel:
    """Streams a model whose options did not ask for it, and says what was inferred."""
    streamed = replace(model, program=without_python(model.program), streams=True)
    settings = streamed.report["settings"]
    flags = [f"--time {name}={axis}" for name, axis in settings["time"].items()]
    flags += [f"--hop {streamed.hop}", *(f"--window {size}" for size in list(settings["window"].values())[:1])]
    flags += [f"--state {name}={update}" for name, update in settings["states"].items()]
    notify(f"streaming {model.label} as with {' '.join(flags)}")
    return streamed


def stream_if_open(model: OpenModel, request: Request, notify: Notify) -> OpenModel:
    """With no data to settle an open length, the model can only be a stream."""
    if model.calls_python or not (_may_infer_stream(model, request) and any(map(model.has_open_length, model.inputs))):
        return model
    try:
        return _as_stream(model, notify)
    except RingletError as refusal:
        raise RingletError(f"{refusal}. For one call instead of a stream, fix the open sizes with --shape") from None


def stream_if_stateful(model: OpenModel, request: Request, notify: Notify) -> OpenModel:
    """A model that declares states of its own is meant to be called again and again."""
    job = model.job
    return _as_stream(model, notify) if job and _may_infer_stream(model, request) and job.source.states else model


def stream_if_audio(model: OpenModel, request: Request, arguments: Sequence[str], notify: Notify) -> OpenModel:
    """Audio asks for a stream. A file can still go through a model that cannot stream, in one call."""
    if not (_may_infer_stream(model, request) and any(map(is_audio, arguments))):
        return model
    try:
        return _as_stream(model, notify)
    except RingletError as refusal:
        if any(argument == "-" or argument.endswith("=-") for argument in arguments):
            raise
        notify(f"making one call on the whole input, since the model does not stream: {refusal}")
        return model
