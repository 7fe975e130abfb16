"""Random networks give the same bits in a group as alone."""

import pytest
from api.test_api_groups import assert_groups_equal_solos
from exactness import seeds
from random_signal_networks import RandomNetwork

import ringlet

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", seeds(4))
def test_a_group_equals_its_streams(seed):
    program = ringlet.compile(RandomNetwork(seed + 9000).model(), time={"x": 2}, group=(9, 2, 16, 5)[seed % 4])
    assert_groups_equal_solos(program, 10, rounds=120)
