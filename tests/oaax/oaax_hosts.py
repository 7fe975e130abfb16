"""Builds the OAAX hosts in this folder for each place where they run, and talks to relay.c."""

import functools
import io
import platform
import shutil
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

import msgpack
import numpy as np
import pytest
from c.c_hosts import WARNINGS, new_path, run, saved
from c.test_c_targets import MACHINES
from networks import Network

import ringlet
from ringlet import cache
from ringlet.native import targets, toolchain
from ringlet.oaax import runtime
from ringlet.runtime.types import DTYPES, TYPE_NUMBERS

HERE = Path(__file__).parent
GENERATIONS = ["original", "sync", "v1", "v2"]
END = {"end_of_stream": np.array(True)}


def scaling_model(factor, layers=0):
    """y = factor * x + z, and its total. The layers take time and change nothing."""
    net = Network()
    x, z = net.input("x", [1, 4]), net.input("z", [1, 4])
    y = net.Add(net.Mul(x, float(factor)), z)
    if layers:
        hidden, weights = net.MatMul(net.Mul(net.weights(256, 1), x), net.weights(4, 256)), net.weights(256, 256)
        for _ in range(layers):
            hidden = net.Tanh(net.MatMul(hidden, weights))
        y = net.Add(y, net.Floor(net.Abs(net.Mul(net.ReduceMax(hidden), 0.5))))
    return net.model(y=y, total=net.ReduceSum(y, keepdims=0))


@functools.cache
def scaling_file(factor, layers=0, target="native"):
    return saved(ringlet.compile(scaling_model(factor, layers), target=target))


def _host_sources(source):
    own = toolchain.sources_in(HERE)
    return {name: text for name, text in own.items() if name == source or name.endswith(".h")} | runtime.headers()


@functools.cache
def _sanitized(source):
    """The library if there is no source."""
    (folder := new_path()).mkdir()
    sources = _host_sources(source) if source else runtime.sources()
    for name, text in sources.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    flags = ["-std=c11", "-O0", "-g", *WARNINGS, "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    flags += ["-pthread", "-ldl", *([] if source else ["-shared", "-fPIC", *runtime.FLAGS])]
    built = "host" if source else "libRuntimeLibrary.so"
    units = [name for name in sources if name.endswith(".c")]
    subprocess.run(["gcc", *units, *flags, "-o", built], cwd=folder, check=True)
    return folder / built


@functools.cache
def _host(source, target):
    chosen, sources = targets.baseline(targets.named(target)[0]), _host_sources(source)
    flags = ["-std=c11", "-O1", "-g0", *WARNINGS, "-pthread", "-ldl", *(["-DEMULATED"] if target != "native" else [])]
    name = cache.key(repr((sources, chosen, flags)))
    path = Path(shutil.copy(cache.checked(name, lambda: toolchain.build(sources, chosen, flags)), new_path()))
    path.chmod(0o700)
    return path


@dataclass(frozen=True)
class Place:
    target: str = "native"
    emulator: tuple = ()
    is_sanitized: bool = False

    def command(self, source):
        if self.is_sanitized:
            return [_sanitized(source), _sanitized(None)]
        emulator = [shutil.which(self.emulator[0]), *self.emulator[1:]] if self.emulator else []
        assert None not in emulator, "install qemu-user, libc6-arm64-cross and libc6-armhf-cross"
        return [*emulator, _host(source, self.target), runtime.library_path(target=self.target)]


NATIVE = Place()
_EMULATED = [pytest.mark.slow, pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64 libraries")]


def places(*machines):
    """Native, sanitized, and on these emulated machines."""
    emulated = (
        pytest.param(Place(MACHINES[each][0], MACHINES[each][1:]), id=each, marks=_EMULATED) for each in machines
    )
    sanitized = pytest.param(Place(is_sanitized=True), id="sanitized", marks=pytest.mark.slow)
    return pytest.mark.parametrize("place", [pytest.param(NATIVE, id="native"), sanitized, *emulated])


every_generation = pytest.mark.parametrize("generation", GENERATIONS)


def message(*arrays):
    values = [len(arrays), *(each.tobytes() for each in arrays), "json", True, *(each.ndim for each in arrays)]
    return b"".join(map(msgpack.packb, [*values, *(size for each in arrays for size in each.shape)]))


def _numbers(*values):
    return struct.pack(f"<{len(values)}q", *values)


def _counted(data):
    return _numbers(len(data)) + data


def _encoded(request, generation):
    if generation == "original":
        return _counted(request if isinstance(request, bytes) else message(*request.values()))
    return _numbers(len(request)) + b"".join(
        _counted(name.encode()) + _numbers(TYPE_NUMBERS[each.dtype], each.ndim, *each.shape) + _counted(each.tobytes())
        for name, each in request.items()
    )


def _unpacked(data):
    reply = msgpack.unpackb(data)
    assert list(reply) == ["Outputs", "OutputRanks", "OutputShapes", "OutputDataTypes"]
    assert reply["OutputRanks"] == list(map(len, reply["OutputShapes"]))
    parts = zip(reply["Outputs"].items(), reply["OutputDataTypes"], reply["OutputShapes"], strict=True)
    return {name: np.frombuffer(values, DTYPES[kind]).reshape(shape) for (name, values), kind, shape in parts}


def relay(program, generation, requests, place=NATIVE, acceleration=1, environment=()):
    """A dict of arrays or an error message for each request; or just the message if the program is not loaded."""
    data = b"".join(_encoded(each, generation) for each in requests)
    command = [shutil.which("env"), *environment, *place.command("relay.c"), program, generation, str(acceleration)]
    output = io.BytesIO(run(*command, data=data).stdout)

    def number():
        return struct.unpack("<q", output.read(8))[0]

    def tensor():
        name, dtype = output.read(number()).decode(), DTYPES[number()]
        shape = [number() for _ in range(number())]
        return name, np.frombuffer(output.read(number()), dtype).reshape(shape)

    def reply():
        if number():
            return output.read(number()).decode()
        return _unpacked(output.read(number())) if generation == "original" else dict(tensor() for _ in range(number()))

    return output.read(number()).decode() if number() else [reply() for _ in requests]
