"""Bad input, and models past the limits."""

import numpy as np
import pytest
from networks import Network, noise
from onnx import helper
from operator_testing import finished, given, model_of, subgraph

import ringlet


def test_bad_indices_and_divisors_fail_the_run_and_not_the_process():
    net = Network()
    names = ("gather", "elements", "slices", "scatter", "scatter_slices", "divide", "modulo")
    inputs = given(net, x=noise(4), **{name: [1] for name in names})
    least = [np.iinfo(np.int64).min]
    results = [
        net.Gather("x", "gather"),
        net.GatherElements("x", "elements"),
        net.GatherND("x", "slices"),
        net.ScatterElements("x", "scatter", [1.0]),
        net.ScatterND("x", net.Unsqueeze("scatter_slices", [0]), [1.0], reduction="add"),
        net.Div(least, "divide"),
        net.Mod(least, "modulo"),
    ]
    program = ringlet.compile(model_of(net, results))
    for name in names:
        for value in [0] if name in ("divide", "modulo") else [4, -5, 2**40, *least]:
            with pytest.raises(ringlet.RingletError, match="zero" if value == 0 else "out of range"):
                program.run(inputs | {name: np.array([value])})
    assert list(program.run(inputs | {name: np.array([-1]) for name in names}).values())[-1] == 0


def looping(count):
    def build(net):
        body = subgraph(net, number=np.int64, going=bool, state=np.float32)
        return net.Loop(count, True, "x", body=finished(body, "going", body.Neg("state")))

    return build


def doubling(net):
    value = net.weights(1 << 20)
    for _ in range(40):
        value = net.Concat(value, net.Neg(value), axis=0)
    return value


def hoarding(net):
    values = [net.Range(0, 1 << 24, 1)]
    for _ in range(1000):
        values.append(net.Neg(values[-1]))
    return values[-1]


CASES = {
    "past the limit of 2147483648": doubling,
    "bytes of constants": hoarding,
    "elements": lambda net: net.ConstantOfShape([1 << 20, 1 << 20]),
    "axes; the limit": lambda net: net.Reshape("x", [1] * 12 + [4]),
    "past the limit": lambda net: net.Range(0, 1 << 60, 1),
    "trip count is": looping(1 << 30),
    "unroll to more": looping(""),
    "not supported: StringNormalizer": lambda net: net.StringNormalizer("x"),
    "reduction 'median'": lambda net: net.ScatterElements("x", [0], [1.0], reduction="median"),
    "outside an axis": lambda net: net.Gather("x", 4),
    "divided by zero": lambda net: net.Div([1, 2], [1, 0]),
}


@pytest.mark.parametrize("problem", CASES)
def test_refusals(problem):
    net = Network()
    net.input("x", [4])
    with pytest.raises(ringlet.RingletError, match=problem):
        ringlet.compile(model_of(net, [CASES[problem](net)]))


@pytest.mark.parametrize(("depth", "calls", "problem"), [(30, 2, "expand to 1073741825 nodes"), (40, 1, "nested")])
def test_functions_are_measured_before_they_are_expanded(depth, calls, problem):
    net = Network()
    model = net.model(y=getattr(net, f"Level{depth}")(net.input("x", [4]), domain="local"))
    for level in range(1, depth + 1):
        kind, domain = (f"Level{level - 1}", "local") if level > 1 else ("Neg", "")
        nodes = [helper.make_node(kind, [f"v{each}"], [f"v{each + 1}"], domain=domain) for each in range(calls)]
        model.functions.append(helper.make_function("local", f"Level{level}", ["v0"], [f"v{calls}"], nodes, []))
    with pytest.raises(ringlet.RingletError, match=problem):
        ringlet.compile(model)


def test_a_file_cut_inside_its_weights_is_refused(tmp_path):
    net = Network()
    data = net.model(y=net.MatMul(net.input("x", [1, 200]), net.weights(200, 200))).SerializeToString()
    (tmp_path / "cut.onnx").write_bytes(data[: len(data) // 2])
    with pytest.raises(ringlet.RingletError, match="cut short"):
        ringlet.compile(tmp_path / "cut.onnx")
