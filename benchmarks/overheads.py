"""Measures what surrounds a step: Python's share, compiling, loading, memory, denormals, whole files and the STFT.

Usage: python benchmarks/overheads.py [--json]     (needs `pip install '.[benchmark]'`)

Each measurement yields rows of a label, a value and a unit.
"""

import argparse
import functools
import json
import mmap
import secrets
import tempfile
import time
from pathlib import Path

from workloads import TOLERANCE, WORKLOADS, Workload, wavenet  # isort: skip (it makes `networks` importable)

import onnx
from measuring import markdown, microseconds
from networks import Network, assert_close, noise, stream_report, streamed
from peers import ort_session

import ringlet


def python_share():
    net = Network()
    with Workload(
        lambda: net.model(y=net.Neg(net.input("x", ["time"]))), {"time": {"x": 0}, "hop": 1}
    ).running_stream() as stream:
        hop = {"x": noise(1)}
        times = microseconds({"`stream.step()`": stream.step, "`stream.push()`": lambda: stream.push(hop)})
    for name, each in times.items():
        yield f"{name} of a model that negates one number", each, "µs"


def _fresh_compile(model, options):
    """The seconds that it takes with nothing in the cache for this model, and the model as it was compiled."""
    unseen = onnx.ModelProto()
    unseen.CopyFrom(model)
    unseen.doc_string = secrets.token_hex()
    start = time.perf_counter()
    ringlet.compile(unseen, **options)
    return time.perf_counter() - start, unseen


def compiling_and_loading():
    for name in ("silero-vad", "swift-f0", "small-nodes"):
        options = WORKLOADS[name].options
        seconds, model = _fresh_compile(WORKLOADS[name].model, options)
        yield f"{name}: compiling", seconds, "s"
        with tempfile.TemporaryDirectory() as folder:
            source, saved = Path(folder, "model.onnx"), Path(folder, "model.ringlet")
            onnx.save(model, source)
            ringlet.compile(source, **options).save(saved)
            ways = {"the cache": lambda: ringlet.compile(source, **options), "a file": lambda: ringlet.load(saved)}
            for way, each in microseconds(ways, 0.1).items():
                yield f"{name}: loading from {way}", each / 1000, "ms"


def compiling_against_layers():
    for layers in (10, 20, 40, 80):
        yield (
            f"wavenet of {layers} layers: compiling",
            _fresh_compile(wavenet(layers), WORKLOADS["wavenet"].options)[0],
            "s",
        )


def denormals():
    net = Network()  # with no bias, so that tiny inputs stay tiny
    model = net.model(
        y=net.Conv(net.Conv(net.input("x", [1, 16, "time"]), net.weights(16, 16, 3)), net.weights(16, 16, 3))
    )
    workload = Workload(lambda: model, {"time": {"x": 2}, "hop": 64})
    with workload.running_stream() as normal, workload.running_stream(scale=1e-39) as tiny:
        for name, each in microseconds({"normal": normal.step, "denormal": tiny.step}).items():
            yield f"two convolutions: a step on {name} input", each, "µs"


def whole_files():
    for name, steps in {"swift-f0": 300, "nsnet2": 500, "wavenet": 500, "tcn": 10_000}.items():
        workload = WORKLOADS[name]
        feeds, session = workload.feeds(steps * workload.hop), ort_session(workload.model)
        signal, cuts = {workload.signal: feeds[workload.signal]}, [0, steps * workload.hop]
        axes = workload.output_axes
        with workload.program.stream() as stream:

            def pushed():
                stream.reset()
                return streamed(stream, signal, workload.options["time"], cuts, axes)

            assert_close(pushed(), dict(zip(axes, session.run(list(axes), feeds))), TOLERANCE)
            times = microseconds({"one push": pushed, "ONNX Runtime offline": lambda: session.run(None, feeds)})
        for way, each in times.items():
            yield f"{name}, {steps:,} hops: {way}", each / steps, "µs a hop"


def _resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def further_streams(count=200):
    """It runs first, since memory that other measurements have freed would be used again without being counted."""
    workload = WORKLOADS["silero-vad"]
    report, streams = stream_report(workload.program), [workload.running_stream()]
    before = _resident_bytes()
    for _ in range(count):
        streams.append(workload.program.stream())
        streams[-1].step()
    yield "silero-vad: resident memory of each further stream", (_resident_bytes() - before) / count / 1024, "KiB"
    yield "silero-vad: its state and arena", (report["state_bytes"] + report["arena_bytes"]) / 1024, "KiB"
    yield "silero-vad: the weights, which streams share", report["weight_bytes"] / 1024, "KiB"


def matmul(size=256):
    feeds, net, model = {"a": noise(size, size), "b": noise(size, size, seed=1)}, Network(), ringlet.Model()
    text = "fragment matmul(a: f32[M, K], b: f32[K, N]) -> (c: f32[M, N]) { c[i, j] = sum(k < K, a[i, k] * b[k, j]) }"
    model.add(ringlet.fragment(text), ["a", "b"], ["c"])
    sources = {
        "the notation": model,
        "ONNX": net.model(c=net.MatMul(*(net.input(name, [size, size]) for name in feeds))),
    }
    calls = {name: functools.partial(ringlet.compile(source).run, feeds) for name, source in sources.items()}
    for call in calls.values():
        assert_close(call(), {"c": feeds["a"] @ feeds["b"]})
    for name, each in microseconds(calls).items():
        yield f"matmul of {size} × {size}, from {name}", each, "µs"


def transforms(size=512, hop=256):
    model = ringlet.Model()
    model.add(ringlet.signal.stft(size, hop, "sqrt-hann"), ["x"], ["spectrum"])
    model.add(ringlet.signal.istft(size, hop, "sqrt-hann"), ["spectrum"], ["y"])
    signal = {"x": noise(64 * hop)}
    with ringlet.compile(model, hop=hop).stream() as stream:
        assert_close(streamed(stream, signal, {"x": 0}, [0, 64 * hop], {"y": 0}), {"y": signal["x"]})
        stream.reset()
        stream.push(signal)
        yield f"STFT and its inverse, {size} by {hop}", microseconds({"step": stream.step})["step"], "µs a hop"


MEASUREMENTS = [
    further_streams,
    python_share,
    compiling_and_loading,
    compiling_against_layers,
    denormals,
    whole_files,
    matmul,
    transforms,
]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", action="store_true", help="Print the results as JSON.")
    as_json = parser.parse_args().json
    rows = [row for measurement in MEASUREMENTS for row in measurement()]
    if as_json:
        print(json.dumps([dict(zip(("measurement", "value", "unit"), row)) for row in rows], indent=2))
    else:
        print(markdown(["Measurement", "Value"], [[label, f"{value:,.2f} {unit}"] for label, value, unit in rows]))


if __name__ == "__main__":
    main()
