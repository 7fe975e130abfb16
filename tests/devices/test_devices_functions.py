"""Every scalar function gives on a GPU what it gives on the CPU, also at the ends of its type's range."""

import numpy as np
import onnx
import pytest
from exactness import at_limits
from networks import Network, plain_report
from test_devices_plugins import require

import ringlet

pytestmark = pytest.mark.slow

COUNT = 2000
INTEGERS = ("int8", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
OF_ONE_FLOAT = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Exp Floor IsInf IsNaN Log Neg
    Reciprocal Relu Round Sigmoid Sign Sin Sinh Softplus Sqrt Tan Tanh"""
OF_TWO_NUMBERS = "Add Div Equal Less LessOrEqual Max Min Mod Mul Sub"


def results_for(net, dtype):
    a, b = (net.input(f"{name}_{dtype}", [COUNT], dtype) for name in "ab")
    zero, one = (np.array(value, dtype) for value in (0, 1))
    divisor = net.Where(net.Equal(b, zero), one, b)
    yield from (getattr(net, name)(a, divisor) for name in OF_TWO_NUMBERS.split())
    yield net.Mod(a, divisor, fmod=1)
    for target in ("bool", "float32", *INTEGERS):
        yield net.Cast(a, to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(target)))
    if dtype in ("int32", "float32"):
        yield net.Pow(a, divisor)
    if dtype == "float32":
        yield from (getattr(net, name)(a) for name in OF_ONE_FLOAT.split())
        return
    yield from (net.BitwiseAnd(a, b), net.BitwiseOr(a, b), net.BitwiseXor(a, b), net.BitwiseNot(a))
    if np.dtype(dtype).kind == "u":
        yield from (net.BitShift(a, b, direction=direction) for direction in ("LEFT", "RIGHT"))
    else:
        yield from (net.Neg(a), net.Abs(a), net.Less(net.Abs(a), zero))


def every_function(*dtypes):
    net = Network()
    return net.model(**{f"{name}_{dtype}": name for dtype in dtypes for name in results_for(net, dtype)})


@pytest.mark.parametrize("device", ["opencl", "cuda"])
@pytest.mark.parametrize("dtype", ["float32", "int8", "int32", "uint64"])
def test_functions_agree_with_the_cpu(device, dtype):
    require(device)
    random = np.random.default_rng(0)
    inputs = {f"{name}_{dtype}": at_limits(random, (COUNT,), dtype) for name in "ab"}
    if dtype == "float32":
        inputs["a_float32"][:90] = np.repeat([np.nan, np.inf, -np.inf], 30)
        inputs["b_float32"][:120] = np.tile([np.nan, np.inf, -np.inf, 2], 30)
    model = every_function(dtype)
    program = ringlet.compile(model, devices=[device])
    got = program.run(inputs)
    assert all(task["places"] == [device] for task in plain_report(program, inputs)["tasks"])
    for name, expected in ringlet.compile(model).run(inputs).items():
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(got[name], expected, rtol=1e-5, atol=1e-37, err_msg=name)
        else:
            np.testing.assert_array_equal(got[name], expected, err_msg=name)


def test_nvrtc_compiles_every_function(tmp_path):
    ringlet.compile(every_function("float32", "int32", "uint64"), devices=["cuda"]).save(tmp_path / "program")
    assert b".entry kernel0" in (tmp_path / "program").read_bytes()
