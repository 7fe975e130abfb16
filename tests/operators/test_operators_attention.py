"""Attention, built without any file format and evaluated by NumPy."""

import numpy as np
import pytest

from ringlet.kernels.builder import Builder, constant
from ringlet.operators.attention import attention


@pytest.mark.parametrize("masking", ["none", "boolean", "additive"])
def test_attention_weighs_the_values_that_a_query_sees(masking):
    queries, keys, values = np.random.default_rng(0).standard_normal((3, 2, 5, 4))
    seen = np.tri(5, dtype=bool) if masking != "none" else np.ones((5, 5), bool)
    mask = {"boolean": constant(seen), "additive": constant(np.where(seen, 0, -np.inf))}.get(masking)
    result = attention(Builder(), *map(constant, (queries, keys, values)), mask)
    weights = np.exp(queries @ keys.transpose(0, 2, 1) / 2) * seen
    np.testing.assert_allclose(result.value, weights / weights.sum(-1, keepdims=True) @ values, rtol=1e-10)
