"""Weights that float16 holds exactly are stored in 16 bits where that pays, and no result changes."""

import numpy as np
import pytest
from networks import Network, noise

import ringlet
from ringlet.native import targets

WEIGHTS = (noise(256, 256) / 16).astype(np.float16).astype(np.float32)
WEIGHTS[0, :4] = 2.0**-24  # denormal in float16


def program(weights, **options):
    net = Network()
    return ringlet.compile(net.model(y=net.MatMul(net.input("x", [1, 256]), weights)), **options)


def stored_bytes(path, weights, **options):
    program(weights, **options).save(path)
    return path.stat().st_size


@pytest.mark.skipif(not targets.native().widens_halves, reason="this processor would not gain")
def test_exact_weights_take_half_the_room_and_give_the_same_bits(tmp_path):
    inexact, x = WEIGHTS.copy(), noise(1, 256)
    inexact[-1, -1] = 0.1
    assert stored_bytes(tmp_path / "a", WEIGHTS) < WEIGHTS.nbytes * 0.7
    assert stored_bytes(tmp_path / "a", inexact) > WEIGHTS.nbytes
    halves, singles = (program(weights).run({"x": x})["y"][0, :-1] for weights in (WEIGHTS, inexact))
    np.testing.assert_array_equal(halves, singles)


def test_a_processor_with_byte_products_gains_as_its_plainer_kind_does(tmp_path):
    assert stored_bytes(tmp_path / "a", WEIGHTS, target="x86-64-avx512-vnni") < WEIGHTS.nbytes * 0.7


def test_a_processor_that_converts_slowly_keeps_float32(tmp_path):
    assert stored_bytes(tmp_path / "a", WEIGHTS, target="x86-64") > WEIGHTS.nbytes
