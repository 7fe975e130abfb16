"""How a plan is divided into tasks."""

import itertools
import random

import numpy as np
import pytest
from cluster_testing import BLOCKS, DOUBLE, model_of

import ringlet
from ringlet.cluster.division import Division
from ringlet.cluster.grouping import WORTH_SENDING, group_for_sending
from ringlet.model.operation import Operation


def block_division(size):
    matrix = np.broadcast_to(np.float32(0), (size, size))
    return Division(ringlet.compile(BLOCKS["model"]), BLOCKS["blocks"]("A", matrix) | BLOCKS["blocks"]("B", matrix))


def test_small_blocks_are_one_task_and_large_ones_share_one_program():
    assert len(block_division(64).stages) == 1
    large = block_division(2048)
    assert sorted(list(stage.outputs.values()) for stage, _ in large.stages) == [
        [f"C[{i}, {j}, 1]"] for i in range(2) for j in range(2)
    ]
    assert len(large.subprograms) == 1


@pytest.mark.parametrize(
    ("devices", "code", "needs"),
    [
        (["cpu", "opencl"], DOUBLE, []),
        (["cpu", "opencl"], {"opencl": abs, "cpu": abs}, []),
        (["opencl"], abs, []),
        (["opencl"], DOUBLE, [("opencl",)]),
        (["cpu", "opencl", "cuda"], {"cuda": abs}, [("cuda",)]),
        (["cpu", "opencl", "cuda"], {"cuda": abs, "opencl": abs}, [("opencl", "cuda")]),
    ],
)
def test_what_an_operation_needs(devices, code, needs):
    program = ringlet.compile(model_of((code, "x", "y")), devices=devices)
    assert list(Division(program, {"x": np.zeros(3, np.float32)}).needs) == needs


@pytest.mark.parametrize("seed", range(20))
def test_groups_of_random_graphs_can_run_in_order(seed):
    pick = random.Random(seed)
    operations = [
        Operation(
            str(at),
            tuple({str(pick.randint(max(-1, at - 6), at - 1)) for _ in range(pick.randint(1, 2))}),
            (str(at),),
            0,
            {},
        )
        for at in range(60)
    ]
    work = {each: WORTH_SENDING * pick.choice([0.01, 0.3, 5]) for each in operations}
    kinds = {each: pick.random() < 0.2 for each in operations}
    groups, known = group_for_sending(operations, work, kinds.get), {"-1"}
    for operation in itertools.chain(*groups):
        assert known.issuperset(operation.inputs) and operation.name not in known
        known.add(operation.name)
    assert len(known) == 61 and all(len({kinds[each] for each in group}) == 1 for group in groups)
    for first, second in itertools.pairwise(groups):
        is_large = any(sum(map(work.get, group)) >= WORTH_SENDING for group in (first, second))
        assert is_large or kinds[first[0]] != kinds[second[0]]
