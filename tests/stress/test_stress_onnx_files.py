"""Mutated ONNX files give a clear error or the reference's numbers, under a cap on time and memory."""

import collections
import functools
import random
import time
import warnings

import numpy as np
import onnx
import pytest
from api.stream_cases import CAUSAL, REFLECTED, STATEFUL, TWO_RATES
from exactness import seeds
from networks import Network, assert_close, noise, reference
from onnx.backend.test.loader import load_model_tests
from onnx_operators.test_operators_conformance import RANDOM, arrays, in_scope
from onnx_operators.test_operators_loops import LAYERS, model_with
from stream.random_signal_networks import RandomNetwork
from stress import capped
from stress.onnx_mutations import mutated
from stress.onnx_trials import trial

import ringlet

SEEDS = seeds(150)


@functools.cache
def originals():
    """By operator, the models of the standard's node tests, each with its inputs and options. Streams count as 30."""
    with warnings.catch_warnings(action="ignore"):
        cases = [case for case in load_model_tests(kind="node") if in_scope(case) and not case.name.startswith(RANDOM)]
    groups = collections.defaultdict(list)
    for case in (each for each in cases if "expanded" not in each.name):
        inputs = dict(zip((value.name for value in case.model.graph.input), arrays(case.data_sets[0][0])))
        groups[case.model.graph.node[-1].op_type].append((case.name, case.model.SerializeToString(), inputs, {}))
    streams = [
        ("stream", case.model.SerializeToString(), case.inputs(40), {"time": case.time})
        for case in (CAUSAL, REFLECTED, TWO_RATES)
    ]
    for network in map(RandomNetwork, range(12)):
        data = network.model().SerializeToString()
        streams.append(("random stream", data, {"x": noise(1, network.channels, 200)}, {"time": {"x": 2}}))
    for name, layer in LAYERS.items():
        streams.append((name, model_with({"y": layer}).SerializeToString(), {"x": noise(9, 1, 3)}, {"time": {"x": 0}}))
    inputs = STATEFUL.inputs(4) | STATEFUL.states
    streams += [("calls", STATEFUL.model.SerializeToString(), inputs, {"time": STATEFUL.time} | STATEFUL.options)] * 4
    return [groups[name] for name in sorted(groups)] + [streams] * 30


def outcome(child, seed):
    chance = random.Random(seed)
    name, data, inputs, options = chance.choice(chance.choice(originals()))
    data, kinds = mutated(data, chance)
    verdict, reason = trial(child, data, inputs, options)
    return verdict, f"seed {seed}, {name} with another {' and '.join(kinds)}: {reason}"


@pytest.mark.slow
def test_mutated_models():
    found = collections.defaultdict(list)
    with capped.Capped() as child:
        for seed in SEEDS:
            verdict, account = outcome(child, seed)
            found[verdict].append(account)
    print({verdict: len(accounts) for verdict, accounts in found.items()})
    assert not found["fault"] + found["wrong"], "\n\n".join(found["fault"] + found["wrong"])
    assert len(found["refused"]) > len(SEEDS) / 4 and len(found["equal"]) > len(SEEDS) / 20


def spin():
    while time.process_time():
        pass


@pytest.mark.slow
def test_the_caps_hold(monkeypatch):
    monkeypatch.setattr(capped, "CPU_SECONDS", 1)
    with capped.Capped() as child:
        with pytest.raises(MemoryError):
            child(np.ones, capped.MORE_BYTES)
        with pytest.raises(capped.DiedError):
            child(spin)


@pytest.mark.parametrize("frames", [2**40, 2**63 - 1])
def test_endless_padding_along_time(frames):
    net = Network()
    model = net.model(y=net.Neg(net.Pad(net.input("x", ["time"]), [frames, 0])))
    with pytest.raises(ringlet.RingletError, match=r"Pad.*past the limit"):
        ringlet.compile(model, time={"x": 0})


def parsed(text):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18, "local" : 1]> {text}')


def test_a_branch_may_define_a_name_that_the_outer_graph_has():
    model = parsed("""outer (bool c, float[1] x) => (float[1] y) {
        same = Neg(x)
        inner = If(c) <then_branch = one () => (float[1] a) { same = Add(x, x)  a = Abs(same) },
                       else_branch = other () => (float[1] b) { b = Abs(same) }>
        y = Add(inner, same) }""")
    assert [ringlet.compile(model).run({"c": c, "x": [3]})["y"][0] for c in (True, False)] == [3, 0]


def test_a_function_may_not_define_its_own_input():
    model = parsed("""outer (float[1] x) => (float[1] y) { y = local.Own(x, x) }
        <domain: "local", opset_import: ["" : 18]> Own (a, b) => (b) { b = Neg(a) }""")
    with pytest.raises(ringlet.RingletError, match="'b' is defined twice"):
        ringlet.compile(model)


def test_the_statistics_of_a_layer_have_the_stashed_type():
    net, inputs = Network(), {"x": noise(2, 3).astype(np.float64)}
    y, mean, scale = net.LayerNormalization(net.input("x", [2, 3], np.float64), np.ones(3), outputs=3)
    model = net.model(y=y, mean=mean, scale=scale)
    assert_close(ringlet.compile(model).run(inputs), reference(model, inputs))
