"""Makes the files of the current formats that every later release must still read.

Usage: PYTHONPATH=tests python tests/stress/release_files.py

Run it when a format gets a new version. Once a release has that version, its folder never changes again.
"""

import hashlib
import re
from pathlib import Path

import numpy as np
from api.stream_cases import REFLECTED, STATEFUL, TWO_RATES
from networks import Network, noise, reference

import ringlet
from ringlet.emit.file import FORMAT_VERSION
from ringlet.runtime import library

FOLDER = Path(__file__).with_name("released")
HELD_STRUCTURES = ("ringlet_argument", "ringlet_signature", "ringlet_error")
LENGTH = 301
# Each stream, its options, and the frames of each input before it is saved.
STREAMS = {
    "stateful": (STATEFUL, {"group": 2}, {"x": 7}),
    "reflected": (REFLECTED, {}, {"x": 5}),  # its start still waits for frames
    "two_rates": (TWO_RATES, {}, {"slow": 19, "fast": 20}),  # one input has run ahead
}


def layout_digest():
    """Of the structures that a program file holds, less their comments and spacing."""
    headers = library.sources()
    held = [re.search(rf"struct {name} {{.*?}}", headers["ringlet.h"], re.DOTALL)[0] for name in HELD_STRUCTURES]
    text = re.sub(r"/\*.*?\*/|\s", "", "".join([headers["module.h"], headers["device.h"], *held]), flags=re.DOTALL)
    return hashlib.sha256(text.encode()).hexdigest()


def threaded_model():
    """Much work on few weights and small values, so that it is split among threads and its files stay small."""
    net = Network()
    rows = net.Tanh(net.MatMul(net.input("x", [256, 4]), net.weights(4, 256)))
    return net.model(y=net.ReduceSum(net.Tanh(net.MatMul(rows, net.Transpose(rows))), [0]))


def named(prefix, arrays):
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def main():
    """The expected values are ONNX Runtime's."""
    (folder := FOLDER / f"format{FORMAT_VERSION}").mkdir(parents=True, exist_ok=True)
    dense, inputs = threaded_model(), {"x": noise(256, 4)}
    programs = {name: case.compile(target="x86-64", **options) for name, (case, options, _) in STREAMS.items()}
    ringlet.bundle(programs | {"dense": ringlet.compile(dense, target="x86-64", threads=2)}).save(
        folder / "program.ringlet"
    )
    program = ringlet.load(folder / "program.ringlet")
    arrays = named("dense/inputs", inputs) | named("dense/outputs", reference(dense, inputs))
    for name, (case, _, frames) in STREAMS.items():
        inputs, stream = case.inputs(LENGTH), program[name].stream()
        first = stream.push(case.controls | {each: inputs[each][..., :count] for each, count in frames.items()})
        (folder / f"{name}.state").write_bytes(stream.save())
        arrays |= named(f"{name}/inputs", inputs) | named(f"{name}/outputs", case.expected(inputs))
        arrays |= named(f"{name}/rest", {each: inputs[each][..., count:] for each, count in frames.items()})
        arrays |= named(f"{name}/axes", case.axes)
        arrays |= named(f"{name}/emitted", {each: first[each].shape[axis] for each, axis in case.axes.items()})
    np.savez_compressed(folder / "values.npz", **arrays)
    (folder / "layouts.sha256").write_text(layout_digest() + "\n")


if __name__ == "__main__":
    main()
