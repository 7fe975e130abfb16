"""Time follows the real size: no loop over a varying axis runs to its capacity."""

import pytest
from networks import Network

from ringlet.api.program import unbuilt
from ringlet.kernels.expression import Reduce
from ringlet.kernels.index import as_index
from ringlet.schedule.tasks import tasks_of

CAPACITY, CHANNELS = 1001, 96


def relative_shift(net, x):
    """Its reshapes by the length are read through lookups, which could be anywhere."""
    scores = net.MatMul(net.Transpose(x, perm=[0, 2, 1]), x)
    length = net.Shape(x, start=2)
    shifted = net.Reshape(net.Pad(scores, [0, 0, 1, 0, 0, 0]), net.Concat([1], net.Add(length, [1]), length, axis=0))
    return net.MatMul(x, net.Slice(shifted, [1], [1 << 30], [1]))


def convolutions(net, x):
    """The passes make tensors of their own for these, and cut the nests at the far end of the padding."""
    for taps in (3, 11, 3):
        x = net.Relu(net.Conv(x, net.weights(CHANNELS, CHANNELS, taps), pads=[taps // 2] * 2))
    return x


@pytest.mark.parametrize("layers", [relative_shift, convolutions])
def test_the_shortest_input_takes_little_work(layers):
    net = Network()
    model = net.model(y=layers(net, net.input("x", [1, CHANNELS, "time"])))
    job = unbuilt(model, shapes={"x": [1, CHANNELS, range(1, CAPACITY + 1)]}).implementation.job
    procedure = job.plain_entry("main", job.interface.required_shapes(), {}).procedures["single"]
    products = 0
    for nest in (nest for task in tasks_of(procedure) for nest in task.nests):
        reductions = [node for node in nest.body.walk() if isinstance(node, Reduce)]
        products += bool(reductions)
        for variable in (*nest.variables, *(each for reduce in reductions for each in reduce.over)):
            ends = [end.substitute({}, lambda _: as_index(0)).constant for end in nest.limits.get(variable, ())]
            assert max(ends, default=variable.extent) <= CHANNELS, nest.origin
    assert products >= 2
