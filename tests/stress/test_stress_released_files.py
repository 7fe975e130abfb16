"""Files that earlier releases wrote. If one of these tests fails, change the code and leave the files alone."""

import platform

import numpy as np
import pytest
from api.stream_cases import STATEFUL
from networks import assert_close, cut, stream_report
from stress.release_files import FOLDER, layout_digest

import ringlet
from ringlet.emit.file import FORMAT_VERSION

needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the files hold x86-64 code")
every_format = pytest.mark.parametrize("folder", [FOLDER / f"format{each + 1}" for each in range(FORMAT_VERSION)])


def values(folder, prefix):
    with np.load(folder / "values.npz") as arrays:
        return {name.removeprefix(f"{prefix}/"): arrays[name] for name in arrays if name.startswith(f"{prefix}/")}


def test_the_layouts_of_module_h_change_only_with_the_format_version():
    assert (FOLDER / f"format{FORMAT_VERSION}" / "layouts.sha256").read_text().strip() == layout_digest()


@needs_x86
@every_format
def test_a_plain_function_on_threads(folder):
    program = ringlet.load(folder / "program.ringlet")["dense"]
    assert_close(program.run(values(folder, "dense/inputs")), values(folder, "dense/outputs"))


@needs_x86
@every_format
@pytest.mark.parametrize("name", ["stateful", "reflected", "two_rates"])
def test_a_stream_from_its_start_and_from_its_saved_state(folder, name):
    stream, saved = ringlet.load(folder / "program.ringlet")[name].stream(), (folder / f"{name}.state").read_bytes()
    inputs, outputs, rest, axes, emitted = (
        values(folder, f"{name}/{part}") for part in ("inputs", "outputs", "rest", "axes", "emitted")
    )

    def finished(frames):
        pieces = stream.push(frames), stream.flush()
        return {each: np.concatenate([piece[each] for piece in pieces], int(axis)) for each, axis in axes.items()}

    assert_close(finished(inputs), outputs)
    stream.restore(saved)
    assert_close(finished(rest), {each: cut(outputs[each], int(axes[each]), emitted[each], None) for each in axes})


@needs_x86
@every_format
def test_a_group(folder):
    program = ringlet.load(folder / "program.ringlet")["stateful"]
    inputs, streams = values(folder, "stateful/inputs"), [program.stream() for _ in range(2)]
    for step, expected in enumerate(values(folder, "stateful/outputs")["y"][:20]):
        for stream in streams:
            stream.inputs["x"][...], stream.inputs["gain"][...] = (
                cut(inputs["x"], 2, 2 * step, 2 * step + 2),
                inputs["gain"],
            )
        program.step(streams)
        for stream in streams:
            assert_close(dict(stream.outputs), {"y": expected})


def keys_in(value, path=()):
    """Those of a report, with the types of their values."""
    if isinstance(value, list):
        return {key for each in value for key in keys_in(each, path)}
    if isinstance(value, dict):
        return {key for name, each in value.items() for key in keys_in(each, (*path, name))}
    return set() if value is None else {(path, type(value))}


@needs_x86
@every_format
def test_the_report_is_only_added_to(folder):
    old = ringlet.load(folder / "program.ringlet")["stateful"]
    assert keys_in(stream_report(STATEFUL.program)) >= keys_in(
        old.implementation.streaming()[0].report["functions"]["stateful"]["STREAMING"]
    )


@needs_x86
def test_an_output_of_format_1_whose_size_depends_on_data():
    """Its model gives `x + x` and NonZero of `x`."""
    program = ringlet.load(FOLDER / "format1" / "varying.ringlet")
    for x in (np.eye(3, 4, dtype=np.float32), np.zeros((3, 4), np.float32), np.ones((3, 4), np.float32)):
        assert_close(program.run({"x": x}), {"doubled": x + x, "found": np.array(x.nonzero())}, 0)
