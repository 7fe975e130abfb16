"""Exports on Cortex-M boards under qemu-system-arm."""

import pytest
from export.export_models import STREAMS, keyword_spotter
from export.export_testing import BOARDS, check_stream, export, export_case, run_session, session_command
from networks import Network, assert_close, noise, reference

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("name", "target"), [("reflected", "cortex-m4"), ("uneven", "cortex-m55")])
def test_a_stream_equals_the_reference(name, target):
    exported = export_case(STREAMS[name], target)
    check_stream(STREAMS[name], exported, session_command(exported))


@pytest.mark.parametrize("target", BOARDS)
def test_a_keyword_spotter_equals_the_reference_in_160_kb_of_flash_and_32_kb_of_ram(target):
    case = keyword_spotter()
    assert sum(len(each.raw_data) for each in case.model.graph.initializer) > 4 * 25_000
    exported = export_case(case, target)
    check_stream(case, exported, session_command(exported))
    _, stack_bytes = run_session(exported, session_command(exported), [("r", {}), ("s", case.inputs(2)), ("h", {})])
    assert exported.sizes.code_bytes + exported.sizes.weight_bytes < 160_000
    assert 0 < stack_bytes < 4096 and exported.sizes.memory_bytes + stack_bytes < 32_000


@pytest.mark.parametrize("target", ["cortex-m7", "cortex-m55"])
def test_a_plain_call_with_elementary_functions_and_narrow_weights(target):
    net = Network()
    x = net.MatMul(net.input("x", [3, 50]), net.weights(50, 50))
    model = net.model(y=net.Sqrt(net.Sigmoid(x)), z=net.Add(net.Sin(x), net.Log(net.Exp(x))))
    exported, inputs = export(model, target, weights="float16"), {"x": noise(3, 50)}
    (answer,), _ = run_session(exported, session_command(exported), [("c", inputs)])
    assert_close(answer.outputs, reference(model, inputs), 2e-3)
