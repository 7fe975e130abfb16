"""The operators in which ONNX Runtime's tools export language models."""

from __future__ import annotations

import math
from typing import Any

from ringlet.frontend.onnx.node import Node, operator
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import INT64, Expression, Tensor, apply, cast, lookup, position
from ringlet.kernels.index import Index, Variable
from ringlet.kernels.length import Size, assume_equal, assume_nonnegative, fixed, larger, smaller
from ringlet.kernels.unknowns import known_size
from ringlet.operators import arithmetic, attention, movement, normalisation, packed
from ringlet.operators.checks import assume_shape, require, require_least_rank, require_positive, require_rank
from ringlet.operators.scalars import clamp, strict_lookup, where_less


def _refuse_others(node: Node, attributes: str, inputs: int, defaults: dict[str, Any]) -> None:
    """These operators keep gaining features, and one that is passed over would change the result."""
    for name, value in node.attributes.items():
        is_understood = name in attributes.split() or (name in defaults and defaults[name] == value)
        require(is_understood, f"its attribute {name!r:.100} is not supported; export the model without that feature")
    for place in range(inputs, len(node.inputs)):
        require(not node.optional(place), f"its input {place} is not supported; export the model without that feature")


def _heads_apart(builder: Builder, data: Tensor, heads: int) -> Tensor:
    """From [batch, positions, heads * features] to [batch, heads, positions, features]."""
    require_rank(data, 3)
    require_positive(heads, "number of heads")
    width = fixed(data.shape[2])
    require(width and width % heads == 0, f"its {width} features do not make {heads} heads")
    return arrays.move_axis(builder, arrays.reshape(builder, data, (*data.shape[:2], heads, width // heads)), 2, 1)


def _heads_together(builder: Builder, data: Tensor) -> Tensor:
    batch, heads, positions, features = data.shape
    return arrays.reshape(builder, arrays.move_axis(builder, data, 1, 2), (batch, positions, heads * features))


@operator("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_rms_normalisation(node: Node) -> list[Tensor]:
    builder = node.builder
    require_least_rank(node[0], 1)
    total = arithmetic.add(builder, arithmetic.add(builder, node[0], node[1]), node.optional(3))
    result, scale = normalisation.rms_norm(builder, total, [total.rank - 1], node[2], node.attribute("epsilon", 1e-12))
    return [result, movement.full(builder, scale.shape, 0, scale.dtype), scale, total]


@operator("com.microsoft.MatMulNBits")
def packed_matmul(node: Node) -> Tensor:
    _refuse_others(node, "K N bits block_size accuracy_level", 6, {"weight_prepacked": 0})
    require(not node.optional(4), "its g_idx is not supported; quantise the model without reordering")
    layout = packed.Layout(
        node.attribute("K"), node.attribute("N"), node.attribute("block_size"), node.attribute("bits", 4)
    )
    product = packed.packed_product(node.builder, node[0], node[1], node[2], node.optional(3), layout)
    return arithmetic.add(node.builder, product, node.optional(5))


def _places(builder: Builder, ids: Tensor, data: Tensor) -> Tensor:
    """[batch, positions], from those or from the first of them."""
    batch, _, count, _ = data.shape
    if ids.rank < 2 and ids.elements == 1:
        return builder.compute((batch, count), lambda _, at: cast(ids[[0] * ids.rank], INT64) + position(at))
    require(assume_shape(ids, (batch, count)), f"its position_ids have the shape {list(ids.shape)}")
    return arithmetic.converted(builder, ids, INT64)


@operator("com.microsoft.RotaryEmbedding")
def rotary_embedding(node: Node) -> Tensor:
    _refuse_others(node, "interleaved num_heads rotary_embedding_dim", 4, {"is_packed_batching": 0, "scale": 1.0})
    data, builder = node[0], node.builder
    require_rank(node[2], 2, "cos_cache")
    turned = node.attribute("rotary_embedding_dim", 0) or 2 * fixed(node[2].shape[1])
    require_positive(turned, "rotary size")
    if data.rank == 3:
        data = _heads_apart(builder, data, node.attribute("num_heads", 0) or fixed(data.shape[2]) // turned)
    require_rank(data, 4)
    places, is_interleaved = _places(builder, node[1], data), node.attribute("interleaved", 0)
    result = attention.rotate(builder, data, places, node[2], node[3], turned, is_interleaved=is_interleaved)
    return _heads_together(builder, result) if node[0].rank == 3 else result


def _padding_mask(node: Node, keys: Tensor) -> Tensor | None:
    """True for the keys that are seen, in a shape that broadcasts to the scores."""
    mask, builder = node.optional(4), node.builder
    if mask is None:
        return None
    batch, _, count, _ = keys.shape
    if assume_shape(mask, [batch]):
        return builder.compute(
            (batch, 1, 1, count), lambda *at: apply("less", position(at[3]), cast(mask[at[0]], INT64))
        )
    require(mask.rank in (2, 3), "its key_padding_mask must be a length for each sequence, or a flag for each key")
    flags = arrays.elementwise(builder, lambda x: apply("less", 0, x), mask)
    return movement.unsqueeze(builder, flags, [1, 2] if mask.rank == 2 else [1])


@operator("com.microsoft.MultiHeadAttention")
def multi_head_attention(node: Node) -> list[Tensor]:
    _refuse_others(node, "num_heads scale mask_filter_value unidirectional", 8, {})
    builder, heads, bias = node.builder, node.attribute("num_heads"), node.optional(3)
    require(node[0].rank == 3 and node.optional(2), "its queries, keys and values must be separate inputs")
    parts, start = [], 0
    for part in (node[0], node[1], node[2]):
        if part.rank == 3:  # keys and values with four axes have had their bias
            width = fixed(part.shape[2])
            if bias is not None:
                require(bias.rank == 1 and start + width <= bias.elements, "its bias is too short")
                part = arithmetic.add(builder, part, arrays.take(builder, bias, 0, start, width))
            part, start = _heads_apart(builder, part, heads), start + width
        require_rank(part, 4)
        parts.append(part)
    queries, keys, values = parts
    if node.optional(6):
        keys, values = (arrays.concatenate(builder, [node[past], new], 2) for past, new in ((6, keys), (7, values)))
    scores = attention.scaled_scores(builder, queries, keys, node.attribute("scale", 0.0) or None)
    scores = arithmetic.add(builder, scores, node.optional(5))
    if seen := _padding_mask(node, keys):
        penalty = node.attribute("mask_filter_value", -10000.0)
        scores = arrays.elementwise(builder, lambda x, is_seen: apply("where", is_seen, x, x + penalty), scores, seen)
    if node.attribute("unidirectional", 0):
        scores = attention.causal(builder, scores, node[6].shape[2] if node.optional(6) else 0)
    return [_heads_together(builder, attention.weighted_values(builder, scores, values)), keys, values]


def _grouped_inputs(node: Node) -> list[Tensor]:
    """The queries, keys and values with their heads apart, and normalised if there are weights for that."""
    builder, heads, groups = node.builder, node.attribute("num_heads"), node.attribute("kv_num_heads")
    require(groups > 0 and heads > 0 and heads % groups == 0, f"its {heads} heads do not make {groups} groups")
    counts = [heads, groups, groups]
    if node.optional(1):
        parts = [_heads_apart(builder, node[place], count) for place, count in enumerate(counts)]
    else:
        parts = movement.split(builder, _heads_apart(builder, node[0], sum(counts)), 1, counts)
    is_alike = all(arrays.replaced(part.shape, 1) == arrays.replaced(parts[0].shape, 1) for part in parts)
    require(is_alike, "its queries, keys and values differ in shape")
    for number, name in enumerate("qk"):
        if gain := node.optional(14 + number):
            epsilon = node.attribute(f"{name}_norm_epsilon", node.attribute("qk_norm_epsilon", 1e-6))
            parts[number], _ = normalisation.rms_norm(builder, parts[number], [3], gain, epsilon)
    return parts


def _cached(builder: Builder, past: Tensor | None, new: Tensor, starts: Tensor, size: Size) -> Tensor:
    """Each sequence's past up to its start, then the new positions, then zeros."""
    count = new.shape[2]
    past_count = past.shape[2] if past else 0
    room = smaller(size - count, past_count) + 1

    def element(batch: Index, head: Index, at: Index, feature: Index) -> Expression:
        start = position(strict_lookup(starts[batch], room))
        offset = position(at) - start
        row = lookup(clamp(offset, 0, position(count - 1)), count)
        fresh = where_less(offset, position(count), new[batch, head, row, feature], 0)
        return where_less(offset, 0, earlier[batch, head, at, feature], fresh) if earlier else fresh

    earlier = arrays.pad(builder, past, [(0, size - past_count), (0, 0)], 0) if past and past_count != 0 else None
    return builder.compute(arrays.replaced(new.shape, 2, size), element)


def _starts(builder: Builder, lasts: Tensor, count: Size, total: Size) -> Tensor:
    """Where each sequence's new positions go. A prompt is padded on the right, and starts at 0."""

    def start(last: Expression) -> Expression:
        return where_less(position(count), position(total), last + position(1 - count), 0)

    return arrays.elementwise(builder, start, lasts)


@operator("com.microsoft.GroupQueryAttention")
def grouped_query_attention(node: Node) -> list[Tensor]:
    understood = """num_heads kv_num_heads scale softcap do_rotary rotary_interleaved local_window_size smooth_softmax
        qk_norm_epsilon q_norm_epsilon k_norm_epsilon"""
    defaults = {"causal": 1, "qk_output": 0, "sliding_window_cache": 0, "k_quant_type": "NONE", "v_quant_type": "NONE"}
    _refuse_others(node, understood, 16, defaults)
    builder, (queries, keys, values) = node.builder, _grouped_inputs(node)
    batch, heads, count = queries.shape[0], queries.shape[1], queries.shape[2]
    total, past = node.number(6), node.optional(3)
    require(
        assume_nonnegative(count - 1) and assume_nonnegative(total - count),
        f"its total_sequence_length is {total}, and it has {count} new positions",
    )
    require(assume_equal(math.prod(node[5].shape), batch), "it needs one length for each sequence")
    for cache in filter(None, (past, node.optional(4))):
        require_rank(cache, 4, "cache")
        require(arrays.replaced(cache.shape, 2) == arrays.replaced(keys.shape, 2), "its cache does not fit")
    past_count = past.shape[2] if past else 0
    lasts = arithmetic.converted(builder, arrays.reshape(builder, node[5], (batch,)), INT64)
    is_appended = past_count + count == total and (
        past_count == 0 or known_size(builder, lasts[Variable(batch).index]) == total - 1
    )
    starts = (
        builder.compute((batch,), lambda _: position(past_count))
        if is_appended
        else _starts(builder, lasts, count, total)
    )
    places = builder.compute((batch, count), lambda row, at: starts[row] + position(at))
    if node.attribute("do_rotary", 0):
        require_rank(node[7], 2, "cos_cache")
        ids = _places(builder, node[9], queries) if node.optional(9) else places
        tables, is_interleaved = (
            (node[7], node[8], 2 * fixed(node[7].shape[1])),
            node.attribute("rotary_interleaved", 0),
        )
        queries, keys = (
            attention.rotate(builder, part, ids, *tables, is_interleaved=is_interleaved) for part in (queries, keys)
        )
    caches = [
        arrays.concatenate(builder, [*filter(None, [cache]), new], 2)
        if is_appended
        else _cached(builder, cache, new, starts, larger(total, past_count))
        for cache, new in ((past, keys), (node.optional(4), values))
    ]
    keys, values = (
        attention.repeat_heads(builder, arrays.take(builder, cache, 2, 0, total), heads) for cache in caches
    )
    scores = attention.scaled_scores(builder, queries, keys, node.attribute("scale", 0.0) or None)
    if cap := node.attribute("softcap", 0.0):
        scores = arrays.elementwise(builder, lambda x: apply("tanh", x / cap) * cap, scores)
    scores = _within_reach(node, arithmetic.add(builder, scores, node.optional(10)), places)
    sinks = node.optional(11)
    if sinks is None and node.attribute("smooth_softmax", 0) == 1:
        sinks = movement.full(builder, [heads], 0, scores.dtype)
    return [_heads_together(builder, attention.weighted_values(builder, scores, values, sinks)), *caches]


def _within_reach(node: Node, scores: Tensor, places: Tensor) -> Tensor:
    """A query sees the keys up to its own place, or only the last so many of those."""
    window = node.attribute("local_window_size", -1)
    require(scores.rank == 4, "its attention_bias has too many axes")

    def element(batch: Index, head: Index, query: Index, key: Index) -> Expression:
        age = places[batch, query] - position(key)
        score = scores[batch, head, query, key]
        return where_less(age, 0, -math.inf, where_less(age, window, score, -math.inf) if window > 0 else score)

    return node.compute(scores.shape, element)
