"""What the docs and examples of the first release import is still there."""

import importlib

import pytest

NAMES = {
    "compiler.onnx_source": "OnnxSource",
    "devices.c_text": "c_array c_list c_string",
    "devices.plugin": "Device DeviceCode Unit",
    "devices.tasks": "Task",
    "frontend.onnx.node": "Node operator",
    "kernels.builder": "Builder",
    "kernels.evaluate": "evaluate",
    "kernels.expression": "FLOAT32 Apply Expression Load Place Tensor rewrite",
    "kernels.graph": "Graph",
    "kernels.nests": "Nest",
    "kernels.printer": "graph_text",
}


@pytest.mark.parametrize("module", NAMES)
def test_a_released_import_works(module):
    assert set(NAMES[module].split()) <= set(dir(importlib.import_module(f"ringlet.{module}")))
