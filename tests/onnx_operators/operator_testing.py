"""What the tests of operators share."""

import numpy as np
import onnx
import onnxruntime
from networks import Network, assert_close, session

import ringlet


def model_of(net, results):
    """A model with these outputs, in which the operators that the standard lacks are ONNX Runtime's own."""
    model = net.model(**{f"{name}_{number}": name for number, name in enumerate(results)})
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return model


def given(net, **arrays):
    """Declares inputs like these arrays."""
    for name, array in arrays.items():
        net.input(name, np.shape(array), np.asarray(array).dtype)
    return {name: np.asarray(array) for name, array in arrays.items()}


def subgraph(outer, **types):
    """A network with inputs of these types, whose names do not clash with those of the outer one."""
    inner = Network(opset=outer.opset)
    inner._numbers = outer._numbers
    for name, dtype in types.items():
        inner.input(name, [] if dtype in (bool, np.int64) else None, dtype)
    return inner


def finished(inner, *results):
    return inner.graph(**{f"result{next(inner._numbers)}": name for name in results})


def exact_session(model):
    """Without this option, ONNX Runtime's uint8 by int8 products saturate on x86 processors that lack VNNI."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.add_session_config_entry("session.x64quantprecision", "1")
    runner = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [value.name for value in model.graph.output]
    return lambda inputs: dict(zip(names, runner.run(names, inputs)))


def check(net, results, *feeds, tolerance=2e-5, reference=session):
    """One program must agree with ONNX Runtime on every set of inputs."""
    model = model_of(net, results)
    program, expected = ringlet.compile(model), reference(model)
    for inputs in feeds:
        assert_close(program.run(inputs), expected(inputs), tolerance)
    return program


def reloaded(program, folder):
    """A saved program cannot specialise, so it shows that one piece of code serves all data."""
    program.save(folder / "saved.ringlet")
    return ringlet.load(folder / "saved.ringlet")
