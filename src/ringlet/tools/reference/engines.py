"""The runtimes that a model can be compared with."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx

from ringlet.errors import RingletError
from ringlet.tools.reference.expectation import Arrays, ReferenceFailedError

Run = Callable[[Sequence[str] | None, Arrays], Sequence[Any]]  # from the names wanted and the inputs, to the values
ENGINES = {"onnxruntime": "ONNX Runtime", "onnx": "onnx.reference"}


def default_engine() -> str:
    return "onnxruntime" if importlib.util.find_spec("onnxruntime") else "onnx"


def load(engine: str, model: onnx.ModelProto) -> Run:
    if engine == "onnx":
        from onnx.reference import ReferenceEvaluator

        return ReferenceEvaluator(model).run  # type: ignore[return-value]
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", "1")  # else its 8-bit products may saturate
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"]).run


@contextmanager
def reporting(engine: str, label: str) -> Iterator[None]:
    """Turns whatever an engine raises into a `ReferenceFailedError`."""
    try:
        with np.errstate(all="ignore"):
            yield
    except RingletError:
        raise
    except Exception as failure:  # the engines' errors share no other base
        cause = " ".join(str(failure).split())[:400]
        raise ReferenceFailedError(
            f"{engine} cannot run {label} ({cause}); give inputs that the model accepts, or try another --reference"
        ) from failure
