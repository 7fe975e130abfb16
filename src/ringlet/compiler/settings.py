"""Settles the streaming options that the caller left out, where the model leaves one answer."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ringlet.compiler.interface import Interface, OpenShape, shape_text
from ringlet.kernels import arrays
from ringlet.kernels.axis_uses import Mixing, uses_of_axis
from ringlet.kernels.expression import Tensor
from ringlet.kernels.length import Size

SUPPLIED = {"attention_mask": "ones, as long as the past and the new frames", "position_ids": "counting from 0"}
_TIME_NAME = re.compile(r"time|frame|sample|len|seq|step|^[tsl]$", re.IGNORECASE)
_BATCH_NAME = re.compile(r"batch|^[nb]$", re.IGNORECASE)


@dataclass(frozen=True)
class Settings:
    inputs: list[str]
    outputs: list[str]  # the states' updates included
    mode: str
    time: dict[str, int]
    states: dict[str, str]
    hops: dict[str, int] | None  # None for the smallest that the strides allow
    windows: dict[str, int]  # empty for a whole sequence
    supplied: list[str]  # the model's inputs that the stream makes itself, and that `inputs` therefore lacks

    @property
    def results(self) -> list[str]:
        """The outputs that are not fed back."""
        return [name for name in self.outputs if name not in self.states.values()]


def settle(interface: Interface) -> Settings:
    options = interface.options
    states = _states(interface)
    outputs = list(dict.fromkeys([*interface.outputs, *states.values()]))
    needed = interface.inputs_for(outputs)
    supplied = _supplied(interface, needed, states)
    inputs = [name for name in needed if name not in supplied]
    if options.time:
        time = _checked_time(interface, states)
    else:
        time = _infer_time(interface, [name for name in inputs if name not in states], states)
    inputs = list(dict.fromkeys([*inputs, *time]))
    _refuse_other_ranges(interface, time, states)
    hops = _by_input(interface, "hop", time)
    windows = _by_input(interface, "window", time)
    fixed = _fixed_lengths(interface, time)
    mode = options.mode or ("per-call" if windows or fixed or states else "sequence")
    if all(name in states.values() for name in outputs):
        raise interface.refusal("every output is a state, so the stream would give nothing; add one to `outputs`")
    if mode == "sequence":
        if windows:
            raise interface.refusal("`window` is for per-call streaming; leave out either it or mode='sequence'")
        return Settings(inputs, outputs, mode, time, states, hops, {}, supplied)
    windows = windows or {
        name: int(fixed.get(name) or (hops or {}).get(name) or _usual(interface, name, time)) for name in time
    }
    hops = hops or windows
    _check_windows(interface, hops, windows, fixed)
    settings = Settings(inputs, outputs, mode, time, states, hops, windows, supplied)
    if options.time is None and options.window is None:
        _refuse_features_as_time(interface, settings)
    return settings


def _fixed_lengths(interface: Interface, time: Mapping[str, int]) -> dict[str, int | str]:
    """Of the streamed inputs whose length the file fixes. `shapes` may put another length in its place."""
    lengths = {}
    for name, axis in time.items():
        declared = interface.declared_shape(name)
        if declared and isinstance(declared[axis], int):
            lengths[name] = interface.ranked_shape(name)[axis]
    return lengths


def _check_windows(
    interface: Interface, hops: Mapping[str, int], windows: Mapping[str, int], fixed: Mapping[str, int | str]
) -> None:
    for name, hop in hops.items():
        if fixed.get(name, windows[name]) != windows[name]:
            raise interface.refusal(
                f"the file fixes {name!r} at {fixed[name]} frames, so `window` cannot be {windows[name]}"
            )
        if hop > windows[name]:
            raise interface.refusal(
                f"a hop of {hop} would skip frames of {name!r}; it can be at most the window, {windows[name]}"
            )


def _supplied(interface: Interface, inputs: list[str], states: Mapping[str, str]) -> list[str]:
    """Where a state may grow, those that the caller neither streams nor feeds back."""
    may_grow = any(_open_axes(interface.ranked_shape(state)) for state in states)
    return [
        name
        for name in inputs
        if may_grow and name in SUPPLIED and name not in (*(interface.options.time or ()), *states)
    ]


def _states(interface: Interface) -> dict[str, str]:
    """Those that the file declares are always fed back, as far as the outputs depend on them."""
    options, declared = interface.options, interface.source.states
    states = options.states
    if states is None:
        candidates = [name for name in interface.inputs if name not in (*(options.time or ()), *declared)]
        states = interface.source.infer_states(candidates, needs_a_signal=options.time is None)
    while True:
        inputs = interface.inputs_for([*interface.outputs, *states.values()])
        if not (more := {name: declared[name] for name in inputs if name in declared and name not in states}):
            return states
        states = states | more


def _refuse_features_as_time(interface: Interface, settings: Settings) -> None:
    """A hop of 1 may mean one row of features for each call, as well as a window that slides by one sample."""
    for name, axis in settings.time.items():
        slides_by_one = settings.hops and settings.hops[name] == 1 and settings.windows[name] > 1
        if slides_by_one and _is_dense(interface, settings, name):
            shape = interface.ranked_shape(name)
            rows = f"--time {name}=0" if axis else f"--time {name}=0 --hop {settings.windows[name]}"
            raise interface.refusal(
                f"the time axis is not clear: a dense layer reads axis {axis} of {name!r} {shape_text(shape)}, so it "
                f"may hold features. Name the axis with `time`: {rows} gives each call new features, and "
                f"--time {name}={axis} slides a window along them"
            )


def _is_dense(interface: Interface, settings: Settings, name: str) -> bool:
    """Whether nothing but dense layers combine the frames of an input."""
    if settings.supplied:  # it has no call without those
        return False
    call = interface.graph_if_fits(input_tensors(interface, settings, settings.windows), settings.outputs)
    if call is None:  # compiling the stream will say what is wrong
        return False
    return {use.mixing for use in uses_of_axis(call, call.inputs[name], settings.time[name])} == {Mixing.DENSE}


def input_tensors(interface: Interface, settings: Settings, lengths: Mapping[str, Size]) -> dict[str, Tensor]:
    """An open size that is not time is 1, unless it is a control's and has a range."""
    shapes = {}
    for name in settings.inputs:
        is_control = name not in settings.time and name not in settings.states
        shape = (interface.ranged_shape(name) if is_control else None) or interface.ranked_shape(name)
        shapes[name] = tuple(1 if isinstance(size, str) else size for size in shape)
    tensors = {}
    for name, sizes in interface.counted_shapes(shapes).items():
        tensors[name] = interface.tensor(
            name, arrays.replaced(sizes, settings.time[name], lengths[name]) if name in lengths else sizes
        )
    return tensors


def _refuse_other_ranges(interface: Interface, time: Mapping[str, int], states: Mapping[str, str]) -> None:
    for name in (*time, *states):
        for axis, size in enumerate(interface.options.shapes.get(name, ())):
            if isinstance(size, range) and axis != time.get(name):
                raise interface.refusal(
                    f"`shapes` gives axis {axis} of {name!r} a range, which in a stream only a control can have; "
                    "give it one size, or leave it open and set `max_length` if it grows"
                )


def _usual(interface: Interface, name: str, time: Mapping[str, int]) -> int:
    """The frames of a call along an open axis."""
    usual = interface.source.declaration(name).usual
    return (usual and usual[time[name]]) or 1


def _by_input(interface: Interface, option: str, time: dict[str, int]) -> dict[str, int] | None:
    value = getattr(interface.options, option)
    if not isinstance(value, dict):
        return value and dict.fromkeys(time, value)
    if value.keys() != time.keys():
        raise interface.refusal(f"`{option}` must have an entry for each streamed input: {', '.join(map(repr, time))}")
    return {name: value[name] for name in time}


def _checked_time(interface: Interface, states: dict[str, str]) -> dict[str, int]:
    time = {}
    for name, axis in (interface.options.time or {}).items():
        shape = interface.ranked_shape(name)
        if not -len(shape) <= axis < len(shape):
            raise interface.refusal(f"`time` names axis {axis} of {name!r}, whose shape is {shape_text(shape)}")
        if name in states:
            raise interface.refusal(f"{name!r} is in both `time` and `states`; it can be only one of them")
        time[name] = axis % len(shape)
    return time


def _open_axes(shape: OpenShape) -> list[int]:
    """The open axes that could be time. A first axis is taken for the batch unless its name says otherwise."""
    names = {axis: size for axis, size in enumerate(shape) if isinstance(size, str) and not _BATCH_NAME.search(size)}
    named = [axis for axis, name in names.items() if _TIME_NAME.search(name)]
    return named or [axis for axis in names if axis or len(shape) == 1]


def _fixed_axes(shape: OpenShape, hop: object, window: object) -> list[int]:
    """The axes of a fixed shape that could be time: the only one, or one of a single frame ahead of the features."""

    def suits_options(size: int | str) -> bool:
        is_window = not isinstance(window, int) or size == window
        holds_hop = not isinstance(hop, int) or isinstance(size, str) or size >= hop
        return is_window and holds_hop

    first = 1 if len(shape) > 1 else 0  # past the batch
    axes = [axis for axis in range(first, len(shape)) if suits_options(shape[axis])]
    single_frames = [axis for axis in axes if shape[axis] == 1 and axis < len(shape) - 1]
    return single_frames or axes


def _infer_time(interface: Interface, names: list[str], states: Mapping[str, str]) -> dict[str, int]:
    shapes = {name: interface.ranked_shape(name) for name in names}
    found = {name: axes for name in names if (axes := _open_axes(interface.declared_shape(name) or shapes[name]))}
    is_open = bool(found)
    if not is_open:
        if shown := interface.source.infer_time(names, states):
            return shown
        hop, window = interface.options.hop, interface.options.window
        found = {name: axes for name, shape in shapes.items() if (axes := _fixed_axes(shape, hop, window))}
    if found and all(len(axes) == 1 for axes in found.values()) and (is_open or len(found) == 1):
        return {name: axes[0] for name, axes in found.items()}
    listed = [
        f"{name!r} {shape_text(shapes[name])} along axis {' or '.join(map(str, axes))}" for name, axes in found.items()
    ]
    raise interface.refusal(
        f"the time axis is not clear; name it with `time` (--time NAME=AXIS). Candidates: {'; '.join(listed) or 'none'}"
    )
