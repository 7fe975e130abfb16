"""Measures what sentences of many lengths cost in MiniLM: compiling, memory, and the time of each call.

Usage: python benchmarks/sizes.py     (needs `pip install '.[benchmark]'`, and Linux for the memory)
"""

import functools
import os
import subprocess
import sys
import tempfile
import time

import huggingface_hub
import numpy as np
from measuring import markdown, microseconds, peak_bytes

import ringlet

_LENGTHS = np.random.default_rng(0).permutation(np.linspace(5, 120, 20).astype(int)).tolist()
_TIMED_LENGTHS = (5, 16, 45, 120)
_INPUTS = ("input_ids", "attention_mask", "token_type_ids")


def model_path():
    return huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def sentence(length):
    tokens = np.random.default_rng(length).integers(1000, 30000, (1, length))
    return dict(zip(_INPUTS, (tokens, np.ones_like(tokens), 0 * tokens)))


def run_sentences(path):
    """In a process of its own, so that the memory is Ringlet's alone."""
    start = time.perf_counter()
    program, seconds = ringlet.compile(path), []
    for length in _LENGTHS:
        program.run(sentence(length))
        seconds.append(time.perf_counter() - start)
    megabytes = peak_bytes() / 2**20
    print(f"{seconds[0]:.1f} {seconds[-1]:.1f} {seconds[-1] / seconds[0]:.1f}× {megabytes:.0f}")


def first_calls():
    yield "Cache", "First call, s", f"All {len(_LENGTHS)} lengths, s", "All / first", "Peak memory, MB"
    with tempfile.TemporaryDirectory() as cache:
        for name in ("Empty", "Filled"):
            environment = os.environ | {"RINGLET_CACHE": cache}
            yield (
                name,
                *subprocess.check_output([sys.executable, __file__, model_path()], env=environment, text=True).split(),
            )


def later_calls():
    from workloads import TOLERANCE  # isort: skip (it makes `networks` importable)

    import onnxruntime
    from networks import assert_close

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model_path(), options)
    ranged = ringlet.compile(model_path(), shapes=dict.fromkeys(_INPUTS, (1, range(1, 513))))
    yield "Tokens", "1..512, µs", "That length alone, µs", "ONNX Runtime, µs", "Range / alone", "ONNX Runtime / range"
    for length in _TIMED_LENGTHS:
        feeds = sentence(length)
        alone = ringlet.compile(model_path(), shapes=dict.fromkeys(_INPUTS, (1, length)))
        assert_close(ranged.run(feeds), {"last_hidden_state": session.run(None, feeds)[0]}, TOLERANCE)
        calls = (
            functools.partial(ranged.run, feeds),
            functools.partial(alone.run, feeds),
            functools.partial(session.run, None, feeds),
        )
        times = list(microseconds(dict(enumerate(calls)), 0.7).values())
        yield length, *(f"{each:,.0f}" for each in times), f"{times[0] / times[1]:.2f}", f"{times[2] / times[0]:.2f}×"


def main():
    for measurement in (first_calls, later_calls):
        headings, *rows = measurement()
        print(markdown(headings, rows), end="\n\n")


if __name__ == "__main__":
    run_sentences(sys.argv[1]) if sys.argv[1:] else main()
