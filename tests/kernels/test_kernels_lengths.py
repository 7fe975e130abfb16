"""Questions about the signal's length, and which of them assume something."""

import operator

import pytest

from ringlet.kernels.length import Signal, is_less_assuming_long


@pytest.mark.parametrize("compare", [operator.lt, operator.le, operator.gt, operator.ge])
def test_a_comparison_assumes_nothing(compare):
    signal = Signal()
    assert compare(signal.length + 3, signal.length) == compare(3, 0)
    with pytest.raises(ValueError, match="depends on T"):
        compare(signal.length, 100)
    assert signal.minimum == 1


def test_an_explicit_assumption_rules_out_short_signals():
    signal = Signal()
    assert is_less_assuming_long(100, signal.length // 2)
    assert signal.minimum == 202
    assert signal.length > 200
