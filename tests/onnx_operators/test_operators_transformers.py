"""ONNX Runtime's own operators for language models."""

import numpy as np
import pytest
from networks import Network, noise, plain_report
from operator_testing import check, given, model_of

import ringlet

MICROSOFT = {"domain": "com.microsoft"}


def tables(half):
    angles = np.outer(np.arange(20), 0.7 ** np.arange(half)).astype(np.float32)
    return np.cos(angles), np.sin(angles)


@pytest.mark.parametrize(("past", "new", "total"), [(0, 3, 3), (4, 1, 5), (9, 1, 5), (4, 3, 7)])
def test_grouped_query_attention(past, new, total):
    net, batch = Network(), 1 if past and new > 1 else 2
    lasts = np.int32([total - 1, total - 1 - (new == 1)][:batch])
    inputs = given(net, q=noise(batch, new, 64), k=noise(batch, new, 32, seed=1), v=noise(batch, new, 32, seed=2))
    inputs |= given(net, keys=noise(batch, 2, past, 16), values=noise(batch, 2, past, 16, seed=3), lasts=lasts)
    rest = "keys", "values", "lasts", np.int32(total)
    separate, packed = ("q", "k", "v", *rest), (net.Concat("q", "k", "v", axis=2), "", "", *rest)

    def attend(*arguments, **settings):
        return net.GroupQueryAttention(*arguments, num_heads=4, kv_num_heads=2, outputs=3, **settings, **MICROSOFT)

    results = [
        *attend(*separate, *tables(8), do_rotary=1, local_window_size=2),
        attend(*packed, *tables(8), do_rotary=1, rotary_interleaved=1, softcap=1.5, scale=0.4)[0],
        attend(*separate, "", "", "", noise(1, 4, new, total), noise(4))[0],
    ]
    check(net, results, inputs)


def test_multi_head_attention():
    net = Network()
    inputs = given(net, q=noise(2, 3, 8), k=noise(2, 3, 8, seed=1), v=noise(2, 3, 8, seed=2), past=noise(2, 2, 2, 4))
    inputs |= given(net, flags=np.int32([[1, 1, 0, 1, 1], [1, 0, 0, 1, 0]]), lengths=np.int32([2, 3]))

    def attend(*arguments, **settings):
        return net.MultiHeadAttention("q", *arguments, num_heads=2, **settings, **MICROSOFT)

    results = [
        *attend("k", "v", noise(24), "flags", noise(1, 2, 3, 5), "past", net.Neg("past"), unidirectional=1, outputs=3),
        attend("k", "v", "", "lengths", scale=0.3, mask_filter_value=-2.0),
        attend("past", net.Neg("past")),
    ]
    check(net, results, inputs)


def test_rotary_embedding_and_normalisation_with_a_skip():
    net = Network()
    inputs = given(net, x=noise(2, 3, 16), heads=noise(2, 2, 3, 8), ids=np.int64([[0, 5, 19], [3, 2, 1]]))
    normal, _, _, total = net.SkipSimplifiedLayerNormalization(
        "x", net.Sin("x"), noise(16), noise(16, seed=1), epsilon=1e-3, outputs=4, **MICROSOFT
    )
    results = [
        net.RotaryEmbedding("x", "ids", *tables(4), **MICROSOFT),
        net.RotaryEmbedding("x", "ids", *tables(2), num_heads=2, rotary_embedding_dim=4, interleaved=1, **MICROSOFT),
        net.RotaryEmbedding("heads", [7], *tables(4), **MICROSOFT),
    ]
    program = check(net, [*results, normal, total], inputs)
    for outside in (20, -1):
        with pytest.raises(ringlet.RingletError, match="out of range"):
            program.run(inputs | {"ids": np.full((2, 3), outside)})


def packed_product(net, bits, depth, outputs, zeros):
    blocks, random = -(-depth // 32), net.random
    weights = random.integers(0, 256, (outputs, blocks, 4 * bits), np.uint8)
    points = {
        None: "",
        "packed": random.integers(0, 256, (outputs, -(-blocks * bits // 8)), np.uint8),
        "real": noise(outputs, blocks) + 7,
    }
    settings = {"K": depth, "N": outputs, "bits": bits, "block_size": 32}
    return net.MatMulNBits(
        "x", weights, noise(outputs, blocks), points[zeros], "", noise(outputs), **settings, **MICROSOFT
    )


def test_products_with_packed_weights():
    net = Network()
    inputs = given(net, x=noise(2, 3, 80))
    forms = [(4, None), (4, "packed"), (4, "real"), (2, "packed"), (8, "packed")]
    check(net, [packed_product(net, bits, 80, 21, zeros) for bits, zeros in forms], inputs)


def test_packed_weights_on_data_with_an_offset_and_a_spike():
    """The zero point is taken off each block's sum, and that must not cost accuracy."""
    net, x = Network(), 50 + noise(3, 512)
    x[1, 77], x[2] = 1e5, 0
    given(net, x=x)
    integers, scales = net.random.integers(0, 16, (24, 16, 32)), noise(24, 16)
    integers[0] = 8
    packed = np.uint8(integers[..., ::2] + 16 * integers[..., 1::2])
    model = net.model(y=net.MatMulNBits("x", packed, scales, K=512, N=24, block_size=32, **MICROSOFT))
    got = ringlet.compile(model).run({"x": x})["y"]
    expected = x.astype(float) @ ((integers - 8) * scales[..., None]).reshape(24, 512).T
    assert (np.abs(got - expected).max(1) <= 3e-6 * np.abs(expected).max(1)).all()


def test_weights_stay_packed():
    net = Network()
    inputs = given(net, x=noise(1, 256))
    program = check(net, [packed_product(net, 4, 256, 128, None)], inputs)
    assert plain_report(program, inputs)["weight_bytes"] < 0.7 * 256 * 128


def test_a_feature_that_is_not_known_is_refused():
    net = Network()
    given(net, x=noise(1, 2, 16))
    attend = net.GroupQueryAttention(
        "x", "x", "x", "", "", np.int32([1]), np.int32(2), num_heads=1, kv_num_heads=1, causal=0, **MICROSOFT
    )
    with pytest.raises(ringlet.RingletError, match="attribute 'causal' is not supported"):
        ringlet.compile(model_of(net, [attend]))
