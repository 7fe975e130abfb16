"""Holds a node against the standard's schema, so that no operator has to guess what an invalid one means."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx

from ringlet.errors import MisfitError
from ringlet.frontend.onnx.node import Value
from ringlet.frontend.onnx.standard import schema_of
from ringlet.kernels.expression import Tensor
from ringlet.operators.checks import require

_REMEDY = "export the model again"
_STANDARD_NAMES = {"float32": "float", "float64": "double"}

# The schemas give the values that these attributes may have only in prose.
_FLAGS = """align_corners allowzero antialias ceil_mode center_point_box count_include_pad detect_negative
    detect_positive exclude_outside exclusive fmod input_forget interleaved inverse is_causal keepdims largest layout
    new_axis noop_with_empty_axes onesided periodic reverse select_last_index sorted storage_order training_mode
    upper"""
_WORDS = {
    "approximate": "none tanh",
    "auto_pad": "NOTSET SAME_UPPER SAME_LOWER VALID",
    "direction": "forward reverse bidirectional",
    "keep_aspect_ratio_policy": "stretch not_larger not_smaller",
    "nearest_mode": "round_prefer_floor round_prefer_ceil floor ceil",
    "padding_mode": "zeros border reflection",
    "BitShift.direction": "LEFT RIGHT",
    "DepthToSpace.mode": "DCR CRD",
    "SpaceToDepth.mode": "DCR CRD",
    "GridSample.mode": "nearest linear cubic bilinear bicubic",
    "NegativeLogLikelihoodLoss.reduction": "none sum mean",
    "Pad.mode": "constant reflect edge wrap",
    "Resize.mode": "nearest linear cubic",
    "RoiAlign.coordinate_transformation_mode": "half_pixel output_half_pixel",
    "RoiAlign.mode": "avg max",
    "SoftmaxCrossEntropyLoss.reduction": "none sum mean",
    "TensorScatter.mode": "linear circular",
    "Upsample.mode": "nearest linear bilinear",
}
_CHOICES: dict[str, Sequence[int | str]] = {name: words.split() for name, words in _WORDS.items()}
_CHOICES |= dict.fromkeys(_FLAGS.split(), (0, 1))

# The standard has no schemas for ONNX Runtime's own operators. An attribute's name gives its type in all of them.
_OWN_ATTRIBUTES = {
    onnx.AttributeProto.INT: """K N axis bits block_size ceil_mode channels_last count_include_pad do_rotary group
        hidden_size input_forget interleaved kv_num_heads local_window_size num_heads opset rotary_embedding_dim
        rotary_interleaved smooth_softmax transA transB transBatchA transBatchB unidirectional""",
    onnx.AttributeProto.INTS: "Crop.scale border dilations kernel_shape pads strides",
    onnx.AttributeProto.FLOAT: """alpha beta clip epsilon k_norm_epsilon mask_filter_value q_norm_epsilon
        qk_norm_epsilon scale softcap
        com.microsoft.FusedGemm.activation_alpha com.microsoft.FusedGemm.activation_beta""",
    onnx.AttributeProto.FLOATS: "activation_alpha activation_beta activation_params bias ai.onnx.ml.Scaler.scale",
    onnx.AttributeProto.STRING: "activation auto_pad direction",
    onnx.AttributeProto.STRINGS: "activations",
}
_OWN_TYPES = {name: kind for kind, names in _OWN_ATTRIBUTES.items() for name in names.split()}


class _Rules:
    """Types that a later opset added are allowed too, since they mean the same in every version."""

    def __init__(self, schemas: Sequence[onnx.defs.OpSchema]) -> None:
        attributes: Mapping[str, Any] = schemas[0].attributes
        self.fewest_inputs = schemas[0].min_input
        self.most_inputs = schemas[0].max_input
        self.attributes = {name: int(each.type) for name, each in attributes.items()}
        self.inputs = [(each.name, each.type_str if each.is_homogeneous else None) for each in schemas[0].inputs]
        self.types: dict[str, set[str]] = {}
        for formal in (each for schema in schemas for each in schema.inputs):
            self.types.setdefault(formal.name, set()).update(formal.types)


@cache
def _rules(kind: str, opset: int) -> _Rules | None:
    """An operator that is newer than the opset is held to its first version."""
    schemas = [schema_of(kind, version) for version in range(opset, onnx.defs.onnx_opset_version() + 1)]
    return _Rules(known) if (known := list(filter(None, schemas))) else None


def _check_type(name: str, attribute: onnx.AttributeProto, wanted: int) -> None:
    if attribute.type != wanted:
        listed = onnx.AttributeProto.AttributeType.Name(wanted)
        raise MisfitError(f"its attribute {name!r} must be of the type {listed}; {_REMEDY}")


def _check_attribute(kind: str, name: str, attribute: onnx.AttributeProto, rules: _Rules) -> None:
    require(name in rules.attributes, f"it has no attribute {name!r} in this opset; {_REMEDY}")
    _check_type(name, attribute, rules.attributes[name])
    if choices := _CHOICES.get(f"{kind}.{name}", _CHOICES.get(name)):
        value = attribute.s.decode(errors="replace") if attribute.type == attribute.STRING else attribute.i
        is_unset = name == "auto_pad" and not value  # some exporters write NOTSET this way
        require(
            value in choices or is_unset,
            f"its {name} is {value!r:.100}, which is not supported; choose from {', '.join(map(str, choices))}",
        )


def check_node(kind: str, opset: int, attributes: Mapping[str, onnx.AttributeProto], inputs: Sequence[Value]) -> None:
    if (rules := _rules(kind, opset)) is None:
        for name, attribute in attributes.items():
            _check_type(name, attribute, _OWN_TYPES.get(f"{kind}.{name}", _OWN_TYPES.get(name, attribute.type)))
        return
    require(len(inputs) <= rules.most_inputs, f"it has {len(inputs)} inputs, and takes {rules.most_inputs}; {_REMEDY}")
    require(len(inputs) >= rules.fewest_inputs, f"its input {len(inputs)} is missing; {_REMEDY}")
    for name, attribute in attributes.items():
        if not name.startswith("__"):  # the standard leaves these to tools
            _check_attribute(kind, name, attribute, rules)
    bound: dict[str, np.dtype] = {}
    for place, value in enumerate(inputs):
        if not isinstance(tensor := value, Tensor):
            continue
        (name, parameter), dtype = rules.inputs[min(place, len(rules.inputs) - 1)], tensor.dtype
        is_allowed = f"tensor({_STANDARD_NAMES.get(dtype.name, dtype.name)})" in rules.types[name]
        require(is_allowed, f"its input {name!r} cannot be {dtype}; cast it first")
        if parameter and (other := bound.setdefault(parameter, dtype)) != dtype:
            raise MisfitError(f"its inputs must have one type, and they are {other} and {dtype}; cast one of them")
