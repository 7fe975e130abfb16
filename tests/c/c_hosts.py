"""Builds the C hosts in this folder, and talks to driver.c."""

import functools
import io
import itertools
import math
import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from api.stream_cases import dense_model
from networks import Network, assert_close

import ringlet
from ringlet.native import targets, toolchain
from ringlet.runtime import library

HERE = Path(__file__).parent
WARNINGS = ["-Wall", "-Wextra", "-Werror"]
_scratch, _numbers = tempfile.TemporaryDirectory(prefix="ringlet-tests-"), itertools.count()


def new_path():
    return Path(_scratch.name) / str(next(_numbers))


def saved(program):
    program.save(path := new_path())
    return path


@functools.cache
def program_file(case, target="native", group=1, eager=False):
    return saved(case.compile(target=target, group=group, eager=eager))


@functools.cache
def bundle_file():
    return saved(ringlet.bundle(dict.fromkeys(("first", "second"), ringlet.compile(dense_model()))))


def thirds_file(target="native"):
    net = Network()
    return saved(ringlet.compile(net.model(y=net.Mul(net.input("x", ["time"]), 1 / 3)), hop=16, target=target))


@functools.cache
def executable(source, target="native"):
    """Linked to the library as a user's program is. `source` is relative to this folder."""
    chosen, folder = targets.baseline(targets.named(target)[0]), new_path()
    folder.mkdir()
    (folder / "libringlet.so").write_bytes(library.library_path(chosen).read_bytes())
    sources = {name: (HERE / path).read_text() for name, path in {"main.c": source, "host.h": "host.h"}.items()}
    sources["ringlet.h"] = library.sources()["ringlet.h"]
    flags = ["-std=c99", "-O1", "-g0", "-I.", *WARNINGS, "-rdynamic", f"-L{folder}", "-lringlet", "-lm", "-lpthread"]
    (folder / "host").write_bytes(toolchain.build(sources, chosen, [*flags, f"-Wl,-rpath,{folder}"]))
    (folder / "host").chmod(0o700)
    return folder / "host"


def run(*command, data=b"", status=0):
    """With an empty environment, so that nothing of Python's can be found."""
    result = subprocess.run(command, input=data, capture_output=True, env={}, timeout=300)
    assert result.returncode == status, f"status {result.returncode}: {result.stderr.decode(errors='replace')}"
    return result


def _values(*arrays):
    return b"".join(np.asarray(each, np.float32).tobytes() for each in arrays)


class Script:
    """Commands for driver.c. `run` gives a dict of arrays for each command that answers."""

    def __init__(self, case):
        self.case, self.data, self.answers = case, b"", []

    def add(self, letter, data=b"", answer=()):
        self.data += letter.encode() + data
        self.answers += [list(answer)] if answer else []
        return self

    def push(self, inputs, start, stop):
        parts = self.case.part(inputs, start, stop).values()
        data = b"".join(struct.pack("<q", each.shape[-1]) + _values(each) for each in parts)
        return self.add("p", data + _values(*self.case.controls.values()), self.case.axes)

    def step(self, inputs, start, stop):
        data = _values(*self.case.part(inputs, start, stop).values(), *self.case.controls.values())
        return self.add("e", data, [*self.case.axes, *self.case.states])

    def call(self, inputs, outputs):
        return self.add("c", _values(*inputs.values()), outputs)

    def flush(self):
        return self.add("f", answer=self.case.axes)

    def get_states(self):
        return self.add("g", answer=self.case.states)

    def set_states(self, initially=False):
        return self.add("i" if initially else "s", _values(*self.case.states.values()))

    def hand_over(self):
        return self.add("h")

    def allow_running_ahead(self):
        return self.add("a")

    def reset(self):
        return self.add("r")

    def offer(self, data, is_program=False):
        return self.add("o" if is_program else "l", struct.pack("<q", len(data)) + data, ["status"])

    def run(self, *command, kind="streaming"):
        output = io.BytesIO(run(*command, kind, data=self.data).stdout)

        def array():
            if (rank := int.from_bytes(output.read(8), "little", signed=True)) < 0:
                return None
            shape = np.frombuffer(output.read(8 * rank), np.int64)
            return np.frombuffer(output.read(4 * math.prod(shape)), np.float32).reshape(shape)

        return [{name: array() for name in names} for names in self.answers]


def joined(case, answers):
    return {
        name: np.concatenate([each[name] for each in answers if each[name] is not None], axis)
        for name, axis in case.axes.items()
    }


def check_streaming(case, *command):
    """Steps, ragged and large pushes, a hand-over, a flush and a reset, against the reference."""
    hop = case.program.stream().inputs[next(iter(case.time))].shape[-1]
    inputs, script = case.inputs(length := 130 * hop + 1), Script(case)
    script.push(case.inputs(3, seed=4), 0, 3).reset()
    for start in range(0, 7 * hop, hop):
        script.step(inputs, start, start + hop)
    for start, stop in itertools.pairwise([7 * hop, 7 * hop, 8 * hop + 1, 120 * hop, length]):
        script.push(inputs, start, stop).hand_over()
    assert_close(joined(case, script.flush().run(*command)[1:]), case.expected(inputs))
