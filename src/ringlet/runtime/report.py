"""What a program file says about itself, for `explain`, `bench`, `check` and clusters. The file holds it as JSON."""

from __future__ import annotations

import itertools
from typing import NotRequired, TypedDict


class TaskReport(TypedDict):
    origin: str
    statements: list[str]  # in index notation
    multiply_adds: int
    weight_bytes: int
    places: list[str]  # the devices that may run it
    parts: int  # that CPU threads share it in


class TensorReport(TypedDict):
    """A tensor with a time axis. `stream.timing` explains the numbers."""

    name: str
    shape: str
    rate: str  # a fraction: its frames for each frame of the first streamed input
    frames: int
    delay: int
    history: int
    state: str | None  # the model's state that it is a part of


class AttentionReport(TypedDict):
    """In frames of its keys."""

    origin: str
    behind: int | None  # None for all of the past
    ahead: int
    cache_bytes: int  # of its keys and values
    mask_inputs: list[str]  # those that may hide frames


class CutsReport(TypedDict, total=False):
    """The fields of `stream.cuts.Cuts`, or the reason why a signal cannot be cut."""

    overlap: int
    multiple: int
    shortest: int
    delays: dict[str, int]
    refusal: str


class LengthsReport(TypedDict):
    """A signal may end where its first streamed input has one of these remainders of frames."""

    period: int
    remainders: list[int]


def accepts_length(lengths: LengthsReport | None, frames: int) -> bool:
    """Whether a signal that is long enough may end after so many frames of its first streamed input."""
    return lengths is None or frames % lengths["period"] in lengths["remainders"]


def next_accepted_length(lengths: LengthsReport | None, frames: int, unit: int = 1) -> int:
    """The first from `frames` on at which a signal may end. Both count `unit` frames as one."""
    return next(count for count in itertools.count(frames) if accepts_length(lengths, count * unit))


class SettingsReport(TypedDict):
    """The streaming options as they were settled, each by input."""

    time: dict[str, int]
    hop: dict[str, int]
    window: dict[str, int]
    states: dict[str, str]


class EntryReport(TypedDict):
    """Work counts for one call or one step."""

    threads: int
    devices: list[str]
    has_loops: bool  # that data ends
    weights: str
    tasks: list[TaskReport]
    multiply_adds: int
    weight_bytes: int
    state_bytes: int
    arena_bytes: int
    # The rest concerns streams.
    mode: NotRequired[str]
    settings: NotRequired[SettingsReport]
    warnings: NotRequired[list[str]]
    tensors: NotRequired[list[TensorReport]]
    receptive_field: NotRequired[int | None]
    lengths: NotRequired[LengthsReport]  # absent if the signal may end anywhere
    attention: NotRequired[list[AttentionReport]]
    max_length: NotRequired[int]
    supplied: NotRequired[dict[str, str]]  # the inputs that the stream makes itself, and what they hold
    cuts: NotRequired[CutsReport]
    eager: NotRequired[bool]
    longest_lag: NotRequired[int]  # at any block size
    group: NotRequired[int]
    batch_steps: NotRequired[int]
