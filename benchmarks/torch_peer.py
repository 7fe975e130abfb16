"""Runs the benchmark's ONNX models on a GPU through PyTorch's operators, which call cuDNN and cuBLAS."""

import copy
import tempfile
from pathlib import Path

import onnx
import onnxruntime
import torch
from onnx import helper, numpy_helper
from torch.nn import functional


def fused(model, examples, constants):
    """With fixed shapes, constants folded, and normalisations and activations as single nodes."""
    model = copy.deepcopy(model)
    for value in list(model.graph.input):
        if value.name in constants:
            model.graph.input.remove(value)
            model.graph.initializer.append(numpy_helper.from_array(constants[value.name], value.name))
        else:
            for dimension, size in zip(value.type.tensor_type.shape.dim, examples[value.name].shape):
                dimension.dim_value = size
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.log_severity_level = 3
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder) / "fused.onnx")
        onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        return onnx.load(options.optimized_model_filepath)


def activated(value, activation):
    return {None: lambda same: same, b"Relu": torch.relu_, b"Sigmoid": torch.sigmoid_}[activation](value)


def convolution(x, weights, bias=None, *, pads=None, strides=1, activation=None, **_):
    function = functional.conv1d if x.dim() == 3 else functional.conv2d
    return activated(function(x, weights, bias, strides, pads[: x.dim() - 2] if pads else 0), activation)


def gemm(x, weights, bias=None, *, transB=0, activation=None, **_):
    return activated(functional.linear(x, weights if transB else weights.T, bias), activation)


def matmul(left, right, *, alpha=1.0, transB=0, **_):
    product = left @ (right.transpose(-1, -2) if transB else right)
    return product if alpha == 1 else product * alpha


def sliced(x, starts, ends, axes, steps=None):
    index = [slice(None)] * x.dim()
    for start, end, axis, step in zip(starts, ends, axes, steps or [1] * len(axes)):
        index[axis] = slice(start, end, step)
    return x[tuple(index)]


def gather(x, indices, axis=0):
    return x.select(axis, indices) if isinstance(indices, int) else functional.embedding(indices, x)


def unsqueeze(x, given=None, axes=None):
    for axis in given or axes:
        x = x.unsqueeze(axis)
    return x


def layer_norm(x, scale, bias, epsilon, **_):
    return functional.layer_norm(x, scale.shape, scale, bias, epsilon)


def skip_layer_norm(x, skip, scale, shift, bias=None, *, epsilon):
    return layer_norm(x + skip if bias is None else x + skip + bias, scale, shift, epsilon)


OPERATORS = {
    "Add": torch.add,
    "BiasGelu": lambda x, bias: functional.gelu(x + bias),
    "Cast": lambda x, **_: x.float(),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": convolution,
    "Div": torch.div,
    "Flatten": lambda x, **_: x.flatten(1),
    "FusedConv": convolution,
    "FusedGemm": gemm,
    "FusedMatMul": matmul,
    "Gather": gather,
    "Gelu": functional.gelu,
    "Gemm": gemm,
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
    "LayerNormalization": layer_norm,
    "MatMul": matmul,
    "MaxPool": lambda x, kernel_shape, strides, pads, **_: functional.max_pool2d(x, kernel_shape, strides, pads[:2]),
    "Mul": torch.mul,
    "Pad": lambda x, pads, mode: functional.pad(x, (pads[len(pads) // 2 - 1], pads[-1]), mode.decode()),
    "Pow": lambda x, _: x * x,
    "ReduceMean": lambda x, axes, keepdims=1: x.mean(axes, bool(keepdims)),
    "Relu": torch.relu,
    "Reshape": lambda x, shape, **_: x.reshape([x.shape[at] if size == 0 else size for at, size in enumerate(shape)]),
    "Sigmoid": torch.sigmoid,
    "SkipLayerNormalization": skip_layer_norm,
    "Slice": sliced,
    "Softmax": lambda x, axis: x.softmax(axis),
    "Split": lambda x, *sizes, axis, **_: x.split(sizes[0] if sizes else x.shape[axis] // 4, axis),
    "Sqrt": torch.sqrt,
    "Squeeze": lambda x, axes: x.squeeze(axes),
    "Sub": torch.sub,
    "Tanh": torch.tanh,
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": unsqueeze,
}


class TorchGraph:
    def __init__(self, model, examples, constants=None):
        self.graph = fused(model, examples, constants or {}).graph
        arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in self.graph.initializer}
        # Integers are shapes and axes, which PyTorch takes on the host.
        self.constants = {
            name: array.tolist() if array.dtype.kind == "i" else torch.from_numpy(array.copy()).cuda()
            for name, array in arrays.items()
        }

    def __call__(self, inputs):
        values = self.constants | inputs
        for node in self.graph.node:
            attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
            results = OPERATORS[node.op_type](*(values[name] for name in node.input if name), **attributes)
            values |= zip(node.output, results if isinstance(results, tuple) else [results])
        return {output.name: values[output.name] for output in self.graph.output}
