"""Times one token of a generated decoder of SmolLM2-135M's size against the time that reading its weights takes.

Usage: python benchmarks/decoder.py [--json] [--seconds S] [FORM...]     (needs `pip install '.[benchmark]'`)

The cache has a fixed size. Each form is compiled in a process of its own, whose time and peak memory are shown too.
"""

import json
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import workloads  # noqa: F401 # isort: skip (it makes `networks` importable)

import numpy as np
import onnx
from measuring import markdown, microseconds, parser_for, peak_bytes
from networks import Network, stream_report

import ringlet
from ringlet.tools.floors import measure_rates

WIDTH, HIDDEN, LAYERS, WORDS = 576, 1536, 30, 49152
HEAD, SHARED_HEADS, CACHE = 64, 3, 64
_BLOCK = 32  # of 4-bit weights with one scale


def _float32(net, x, inputs, outputs):
    return net.MatMul(x, net.random.standard_normal((inputs, outputs), np.float32) / np.float32(inputs**0.5))


def _int8(net, x, inputs, outputs):
    integers, scale, zero = net.DynamicQuantizeLinear(x, outputs=3)
    total = net.MatMulInteger(integers, net.random.integers(-127, 128, (inputs, outputs), np.int8), zero)
    return net.Mul(net.Cast(total, to=onnx.TensorProto.FLOAT), net.Mul(scale, 1 / 73 / inputs**0.5))


def _four_bits(net, x, inputs, outputs):
    weights = net.random.integers(0, 256, (outputs, inputs // _BLOCK, _BLOCK // 2), np.uint8)
    scales = np.float32(net.random.uniform(-0.3, 0.3, outputs * inputs // _BLOCK) / inputs**0.5)
    return net.MatMulNBits(x, weights, scales, K=inputs, N=outputs, block_size=_BLOCK, domain="com.microsoft")


FORMS = {"float32": _float32, "int8": _int8, "4-bit": _four_bits}


def decoder(product):
    """From one token's embedding to its logits. Gives the model and its states."""
    net, updates = Network(), {}

    def normalised(x):
        return net.Mul(net.Div(x, net.Sqrt(net.Add(net.ReduceMean(net.Mul(x, x), [2]), 1e-5))), net.weights(WIDTH))

    def remembered(name, x):
        new = net.Reshape(product(net, x, WIDTH, SHARED_HEADS * HEAD), [SHARED_HEADS, 1, HEAD])
        joined = net.Concat(net.input(name, [SHARED_HEADS, CACHE - 1, HEAD]), new, axis=1)
        updates[f"next_{name}"] = net.Slice(joined, [1], [CACHE], [1])
        return joined

    x = net.input("x", [1, 1, WIDTH])
    for layer in range(LAYERS):
        seen = normalised(x)
        queries = net.Reshape(product(net, seen, WIDTH, WIDTH), [SHARED_HEADS, -1, HEAD])
        scores = net.MatMul(queries, net.Transpose(remembered(f"keys{layer}", seen), perm=[0, 2, 1]))
        mixed = net.MatMul(net.Softmax(net.Mul(scores, HEAD**-0.5)), remembered(f"values{layer}", seen))
        x = net.Add(x, product(net, net.Reshape(mixed, [1, 1, WIDTH]), WIDTH, WIDTH))
        seen = normalised(x)
        gate, up = (product(net, seen, WIDTH, HIDDEN) for _ in range(2))
        x = net.Add(x, product(net, net.Mul(net.Mul(gate, net.Sigmoid(gate)), up), HIDDEN, WIDTH))
    model = net.model(logits=product(net, normalised(x), WIDTH, WORDS), **updates)
    return model, {name.removeprefix("next_"): name for name in updates}


def write(form, path):
    model, states = decoder(FORMS[form])
    onnx.save(model, path)
    return states


def compile_file(path, states):
    """The seconds that it takes, and the process's peak memory in bytes."""
    start = time.perf_counter()
    program = ringlet.compile(path, time={"x": 1}, hop=1, window=1, states=states)
    used = time.perf_counter() - start, peak_bytes()
    program.save(path.with_suffix(".ringlet"))
    return used


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(form, seconds, folder):
    path = Path(folder) / f"{form}.onnx"
    compile_seconds, memory = in_new_process(compile_file, path, in_new_process(write, form, path))
    program, random = ringlet.load(path.with_suffix(".ringlet")), np.random.default_rng(0)
    report = stream_report(program)
    with program.stream() as stream:

        def token():
            stream.inputs["x"][...] = random.standard_normal(WIDTH)
            stream.step()

        milliseconds = microseconds({"token": token}, seconds)["token"] / 1000
    floor = measure_rates(report["weight_bytes"]).floor(0, report["weight_bytes"]) / 1000
    return {
        "Form": form,
        "File, MB": round(path.stat().st_size / 1e6),
        "Token, ms": round(milliseconds, 2),
        "Floor, ms": round(floor, 2),
        "Token / floor": round(milliseconds / floor, 2),
        "Compile, s": round(compile_seconds, 1),
        "Peak memory / file": round(memory / path.stat().st_size, 1),
    }


def main():
    arguments = parser_for(__doc__, FORMS, seconds=2).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(form, arguments.seconds, folder) for form in arguments.models or FORMS]
    print(json.dumps(rows, indent=2) if arguments.json else markdown(rows[0], [row.values() for row in rows]))


if __name__ == "__main__":
    main()
