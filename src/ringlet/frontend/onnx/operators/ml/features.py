"""Operators that prepare features, and look labels up."""

from __future__ import annotations

import math

import numpy as np

from ringlet.errors import MisfitError
from ringlet.frontend.onnx.node import Node
from ringlet.frontend.onnx.operators.ml.common import ml_operator, numbers, rows_of, sized, word
from ringlet.kernels import arrays
from ringlet.kernels.arrays import elementwise
from ringlet.kernels.builder import constant
from ringlet.kernels.expression import FLOAT32, FLOAT64, INT64, Tensor, apply, cast
from ringlet.operators import arithmetic, features, movement
from ringlet.operators.checks import require, require_least_rank
from ringlet.operators.scalars import where_less

_NO_TEXT = "it works on text, which is not supported; compile the parts around it with `inputs` and `outputs`"


def _by_feature(node: Node, name: str, dtype: np.dtype) -> Tensor:
    """One value for all features, or one for each."""
    require_least_rank(node[0], 1)
    values, count = numbers(node, name, dtype), node[0].shape[-1]
    require(len(values) in (1, count), f"it has {len(values)} {name} for {count} features; check the input's shape")
    return constant(values)


@ml_operator("Scaler")
def scaler(node: Node) -> Tensor:
    dtype = FLOAT64 if node[0].dtype == FLOAT64 else FLOAT32
    offset, scale = (_by_feature(node, name, dtype) for name in ("offset", "scale"))
    return elementwise(node.builder, lambda x, a, b: cast((cast(x, dtype) - a) * b, FLOAT32), node[0], offset, scale)


@ml_operator("Normalizer")
def normalizer(node: Node) -> Tensor:
    scaled = features.normalised(node.builder, rows_of(node), word(node, "norm", ("MAX", "L1", "L2")).lower())
    return scaled if node[0].rank == 2 else movement.squeeze(node.builder, scaled, [0])


@ml_operator("Imputer")
def imputer(node: Node) -> Tensor:
    kind = "float" if node[0].dtype.kind == "f" else "int64"
    fill = _by_feature(node, f"imputed_value_{kind}s", node[0].dtype)
    return features.imputed(node.builder, node[0], node.attribute(f"replaced_value_{kind}", 0), fill)


@ml_operator("Binarizer")
def binarizer(node: Node) -> Tensor:
    threshold = node.attribute("threshold", 0.0)
    dtype = node[0].dtype if node[0].dtype.kind == "f" else FLOAT64
    return elementwise(node.builder, lambda x: cast(apply("less", threshold, cast(x, dtype)), x.dtype), node[0])


@ml_operator("ArrayFeatureExtractor")
def feature_extractor(node: Node) -> Tensor:
    data, builder = node[0], node.builder
    require_least_rank(data, 1)
    positions = arrays.reshape(builder, node[1], [math.prod(node[1].shape)])
    picked = arrays.gather(builder, data, positions, data.rank - 1)
    return picked if data.rank > 1 else movement.unsqueeze(builder, picked, [0])


@ml_operator("FeatureVectorizer")
def feature_vectorizer(node: Node) -> Tensor:
    """Each input is cut or padded to its own width."""
    parts, builder = [], node.builder
    for data, width in zip(node.tensors(), sized(node, "inputdimensions", len(node.inputs), int).tolist()):
        require_least_rank(data, 1)
        rows = movement.as_matrix(builder, arithmetic.converted(builder, data, FLOAT32), int(data.rank > 1))
        parts.append(arrays.pad(builder, rows, [(0, width - rows.shape[1])], 0))
    return arrays.concatenate(builder, parts, 1)


@ml_operator("OneHotEncoder")
def one_hot_encoder(node: Node) -> Tensor:
    categories, builder = numbers(node, "cats_int64s", np.int64), node.builder
    require(len(categories), _NO_TEXT)
    found = features.positions_among(builder, arithmetic.converted(builder, node[0], INT64), categories)
    places = np.arange(len(categories), dtype=found.dtype)
    if not node.attribute("zeros", 1):  # an unknown category is to fail the run, as an index out of range does
        found = features.picked(
            builder, places, elementwise(builder, lambda at: where_less(at, 0, len(places), at), found)
        )
    numbered = constant(places)
    return node.compute(
        (*found.shape, len(places)), lambda *at: cast(apply("equal", found[at[:-1]], numbered[at[-1]]), FLOAT32)
    )


def _entries(node: Node, side: str) -> np.ndarray:
    for form, dtype in ("tensor", None), ("int64s", INT64), ("floats", FLOAT32):
        if f"{side}_{form}" in node.attributes:
            return np.asarray(node.attributes[f"{side}_{form}"], dtype).ravel()
    raise MisfitError(_NO_TEXT)


@ml_operator("LabelEncoder")
def label_encoder(node: Node) -> Tensor:
    keys, values = _entries(node, "keys"), _entries(node, "values")
    require(len(keys) == len(values) > 0, f"it has {len(keys)} keys and {len(values)} values; export the model again")
    require(keys.dtype == node[0].dtype, f"its keys are {keys.dtype}, and its input is {node[0].dtype}; cast it first")
    is_float = values.dtype.kind == "f"
    usual = node.attribute("default_float", -0.0) if is_float else node.attribute("default_int64", -1)
    default = np.ravel(node.attribute("default_tensor", usual)).astype(values.dtype)
    require(len(default) == 1, "its default must be a single number")
    return features.picked(
        node.builder, np.append(values, default), features.positions_among(node.builder, node[0], keys)
    )


@ml_operator("ZipMap")
def zip_map(node: Node) -> Tensor:
    """The scores themselves, in place of a dict of them for each row."""
    return node[0]
