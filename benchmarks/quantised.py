"""Times one call of 8-bit models against ONNX Runtime at its defaults, on one thread.

Usage: python benchmarks/quantised.py [--json] [--seconds S] [MODEL...]     (needs `pip install '.[benchmark]'`)

The QDQ forms are made by ONNX Runtime's quantiser. A rounding that falls the other way grows from layer to layer, so
each runtime's distance from the graph as written is shown, as a share of the result's norm.
"""

import functools
import json
import tempfile
from pathlib import Path

import models  # isort: skip (it makes `networks` importable)

import huggingface_hub
import numpy as np
import onnx
import onnxruntime
from measuring import markdown, microseconds, parser_for
from networks import reference
from onnxruntime import quantization

import ringlet


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self._pending = iter([feeds])

    def get_next(self):
        return next(self._pending, None)


def dynamic_minilm(length):
    path = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    return onnx.load(path), models.minilm(length)[1]


def as_qdq(make):
    """Batch normalisations are folded first, as the quantiser advises."""
    model, feeds = make()
    with tempfile.TemporaryDirectory() as folder:
        given, prepared, quantised = (Path(folder, f"{name}.onnx") for name in ("given", "prepared", "quantised"))
        onnx.save(model, given)
        quantization.quant_pre_process(given, prepared, skip_symbolic_shape=True)
        quantization.quantize_static(prepared, quantised, _Calibration(feeds))
        return onnx.load(quantised), feeds


MODELS = {
    **{f"minilm-dynamic-{length}": functools.partial(dynamic_minilm, length) for length in (24, 128)},
    **{
        f"minilm-qdq-{length}": functools.partial(as_qdq, functools.partial(models.minilm, length))
        for length in (24, 128)
    },
    "resnet-18-qdq": functools.partial(as_qdq, models.MODELS["resnet-18"]),
}


def measure(name, seconds):
    model, feeds = MODELS[name]()
    program = ringlet.compile(model, shapes={key: value.shape for key, value in feeds.items()})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    output, expected = next(iter(reference(model, feeds).items()))
    calls = {"Ringlet": lambda: program.run(feeds)[output], "ONNX Runtime": lambda: session.run([output], feeds)[0]}
    times = microseconds(calls, seconds)
    distances = {key: np.linalg.norm(call() - expected) / np.linalg.norm(expected) for key, call in calls.items()}
    return {
        "Model": name,
        **{f"{key}, ms": round(time / 1000, 2) for key, time in times.items()},
        "Lead": round(times["ONNX Runtime"] / times["Ringlet"], 2),
        **{f"{key}'s distance": f"{distance:.1e}" for key, distance in distances.items()},
    }


def main():
    arguments = parser_for(__doc__, MODELS, seconds=2).parse_args()
    rows = [measure(name, arguments.seconds) for name in arguments.models or MODELS]
    print(json.dumps(rows, indent=2) if arguments.json else markdown(rows[0], [row.values() for row in rows]))


if __name__ == "__main__":
    main()
