"""One step of each peer at its best: fixed shapes, bound buffers, and states that are never copied.

Each function takes a workload and the feeds of one call, and gives a step that has been checked against ONNX Runtime.
"""

import ctypes
import itertools
import sys
import tempfile

from workloads import TOLERANCE  # isort: skip (it turns ONNX Runtime's telemetry off, so it comes first)

sys.modules["openvino_telemetry"] = None  # it would report to its maker on import

# ruff: noqa: E402

import numpy as np
import onnx
import onnxruntime
import openvino
import tract
from networks import assert_close, cut, reference
from tract import bindings

_PEER_TOLERANCE = 10 * TOLERANCE  # some of them approximate activations


class NotApplicableError(Exception):
    pass


def _specialised(workload, feeds):
    """The model with its constants and shapes fixed, and the feeds that remain."""
    model = onnx.ModelProto()
    model.CopyFrom(workload.model)
    remaining = {name: value.copy() for name, value in feeds.items() if name not in workload.constants}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(feeds[name], name) for name in workload.constants)
    del model.graph.input[:]
    for name, value in remaining.items():
        kind = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, value.shape))
    model.ir_version = max(model.ir_version, 4)  # from 4 on, weights need not be inputs
    return model, remaining


def _second_call(workload, feeds):
    """What the second step must give, which shows whether states come back as they should."""
    first = reference(workload.model, feeds)
    return reference(workload.model, feeds | {state: first[update] for state, update in workload.states.items()})


def _alternating_buffers(workload, feeds, expected):
    """Two pairs of inputs and outputs. Each pair writes its states where the other reads them."""
    inputs = [feeds, feeds | {state: np.empty_like(feeds[state]) for state in workload.states}]
    results = {name: np.empty_like(value) for name, value in expected.items()}
    return [
        (own, results | {update: other[state] for state, update in workload.states.items()})
        for own, other in (inputs, inputs[::-1])
    ]


def ort_session(model, threads=1):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def onnx_runtime(workload, feeds):
    expected, (model, feeds) = _second_call(workload, feeds), _specialised(workload, feeds)
    session, buffers = ort_session(model, workload.threads), _alternating_buffers(workload, feeds, expected)
    bound = [session.io_binding() for _ in buffers]
    for binding, (inputs, outputs) in zip(bound, buffers):
        for name, value in inputs.items():
            binding.bind_input(name, "cpu", 0, value.dtype, value.shape, value.ctypes.data)
        for name, value in outputs.items():
            binding.bind_output(name, "cpu", 0, value.dtype, value.shape, value.ctypes.data)
    run, turns = session._sess.run_with_iobinding, itertools.cycle([each._iobinding for each in bound])

    def step():
        run(next(turns), None)

    step.owned = session, buffers
    step(), step()
    assert_close(buffers[1][1], expected, _PEER_TOLERANCE)
    return step


def open_vino(workload, feeds):
    expected, (model, feeds) = _second_call(workload, feeds), _specialised(workload, feeds)
    core, buffers = openvino.Core(), _alternating_buffers(workload, feeds, expected)
    settings = {
        "INFERENCE_NUM_THREADS": workload.threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_CPU_PINNING": False,
    }
    compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", settings)
    requests = [compiled.create_infer_request() for _ in buffers]
    for request, (inputs, outputs) in zip(requests, buffers):
        for name, value in (inputs | {update: outputs[update] for update in workload.states.values()}).items():
            request.set_tensor(name, openvino.Tensor(value, shared_memory=True))
    # The native method, since the one that wraps it spends microseconds sorting its arguments.
    infer, turns, no_inputs = openvino._pyopenvino.InferRequest.infer, itertools.cycle(requests), {}

    def step():
        infer(next(turns), no_inputs, True, False)

    step.owned = buffers
    step(), step()
    assert_close({name: requests[1].get_tensor(name).data for name in expected}, expected, _PEER_TOLERANCE)
    return step


def _tract_model(workload, feeds, is_open):
    model, feeds = _specialised(workload, feeds)
    for value in model.graph.input:
        for size in value.type.tensor_type.shape.dim:
            size.Clear()
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(model, file.name)
        loaded = tract.onnx().load(file.name)
    for position, (name, value) in enumerate(feeds.items()):
        sizes = list(map(str, value.shape))
        if is_open and name == workload.signal:
            sizes[workload.axis] = "S"
        loaded.set_input_fact(position, ",".join([*sizes, f"{value.dtype.kind}{8 * value.itemsize}"]))
    for position in range(loaded.output_count()):
        loaded.set_output_fact(position, None)
    return loaded.into_model(), feeds


def _tract_step(workload, runner, feeds):
    """Calls tract's C interface, since its Python wrapper costs more than some steps do."""
    names = [each.name for each in workload.model.graph.output]
    inputs, outputs = (ctypes.c_void_p * len(feeds))(), (ctypes.c_void_p * len(names))()
    owners, size = list(map(tract.Tensor.from_numpy, feeds.values())), ctypes.sizeof(ctypes.c_void_p)
    for position, owner in enumerate(owners):  # from now on, each frees whichever tensor is in its slot
        inputs[position], owner.ptr = owner.ptr, ctypes.c_void_p.from_buffer(inputs, position * size)
    swaps = [(list(feeds).index(state), names.index(update)) for state, update in workload.states.items()]
    slots = [ctypes.byref(outputs, position * size) for position in range(len(names))]
    run = bindings.lib.tract_state_run if isinstance(runner, tract.state.State) else bindings.lib.tract_runnable_run
    destroy = bindings.lib.tract_tensor_destroy

    def step():
        if failure := run(runner.ptr, inputs, outputs):
            bindings.check(failure)
        for state, update in swaps:
            inputs[state], outputs[update] = outputs[update], inputs[state]
        for slot in slots:
            destroy(slot)

    step.owned = owners
    return step


def _check_tract(workload, runner, feeds, expected):
    for _ in range(2):
        got = dict(zip(expected, (each.to_numpy().copy() for each in runner.run(list(feeds.values())))))
        feeds = feeds | {state: got[update] for state, update in workload.states.items()}
    assert_close(got, expected, _PEER_TOLERANCE)


def tract_calls(workload, feeds):
    if workload.threads > 1:  # its Python package runs on one
        raise NotApplicableError
    expected, (model, feeds) = _second_call(workload, feeds), _tract_model(workload, feeds, is_open=False)
    runnable = model.into_runnable()
    try:  # a kept state is faster, but also carries every recurrent layer's memory into the next call
        _check_tract(workload, runner := runnable.spawn_state(), feeds, expected)
    except AssertionError:
        _check_tract(workload, runner := runnable, feeds, expected)
    return _tract_step(workload, runner, feeds)


def tract_pulsed(workload, feeds):
    """Its own streaming rewrite. Only its last frames are checked, so its delay and its start do not count."""
    if workload.window:
        raise NotApplicableError
    steps = 2 * -(-feeds[workload.signal].shape[workload.axis] // workload.hop) + 8
    whole = workload.feeds(steps * workload.hop)
    model, feeds = _tract_model(workload, workload.feeds(workload.hop), is_open=True)
    model.transform(tract.Pulse(workload.hop, symbol="S"))
    runnable = model.into_runnable()
    state, expected = runnable.spawn_state(), reference(workload.model, whole)
    for hop in np.split(whole[workload.signal], steps, workload.axis):
        last = state.run([np.ascontiguousarray(hop)])
    for name, tensor, delay in zip(expected, last, runnable.property("pulse.delay").to_numpy().tolist()):
        got, axis = tensor.to_numpy(), workload.output_axes[name]
        end = steps * got.shape[axis] - delay
        assert_close({name: got}, {name: cut(expected[name], axis, end - got.shape[axis], end)}, _PEER_TOLERANCE)
    return _tract_step(workload, state, feeds)


def peer_steps(peers, workload, feeds):
    """The step of each peer that runs the model rightly, and for each of the others the reason."""
    steps, left_out = {}, {}
    for name, peer in peers.items():
        try:
            steps[name] = peer(workload, {name: value.copy() for name, value in feeds.items()})
        except NotApplicableError:
            continue
        except AssertionError:
            left_out[name] = "its result differs from the reference"
        except Exception as failure:  # the peers' errors share no other base
            left_out[name] = " ".join(str(failure).split())[:120]
    if not steps:
        sys.exit(f"no peer runs the model: {left_out}")
    return steps, left_out


PEERS = {"ONNX Runtime": onnx_runtime, "OpenVINO": open_vino, "tract": tract_calls, "tract, pulsed": tract_pulsed}
