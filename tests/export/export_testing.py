"""Exports models, builds them with several compilers, and runs them here or on an emulated board."""

import functools
import io
import itertools
import math
import shutil
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from c.c_hosts import new_path
from networks import assert_close

from ringlet.api.program import unbuilt
from ringlet.native import targets, toolchain
from ringlet.runtime.types import Role
from ringlet.tools.exporting import export_model
from ringlet.tools.opening import Request

HERE = Path(__file__).parent
BOARD = HERE.parents[1] / "examples" / "cortex_m"
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
BOARDS = {  # QEMU's name, the linker script, and the instructions in a tick
    "cortex-m4": ("mps2-an386", "mps2.ld", 40),
    "cortex-m7": ("mps2-an500", "mps2.ld", 40),
    "cortex-m55": ("mps3-an547", "mps3.ld", 31.25),
}


@dataclass(eq=False)
class Exported:
    folder: Path
    target: str
    arguments: tuple
    streams: bool
    sizes: object

    def with_role(self, *roles):
        return [each for each in self.arguments if each.role in roles]


def export(model, target="native", name="model", folder=None, large_pushes=None, rate=None, **options):
    onnx.save(model, path := new_path().with_suffix(".onnx"))
    folder = folder or new_path()
    written = export_model(Request(str(path), options | {"target": target}, rate), folder, name, large_pushes, print)
    job = unbuilt(model, **options).implementation.job
    return Exported(
        folder, target, tuple(job.entries("main", written.streams)[0].arguments), written.streams, written.export
    )


@functools.cache
def export_case(case, target="native"):
    return export(case.model, target, time=case.time, **case.options)


def _calls(exported):
    """The text of calls.h."""
    given, outputs = exported.with_role(Role.INPUT, Role.CONTROL), exported.with_role(Role.OUTPUT)

    def call(function, inputs, results, with_counts):
        parameters = ["memory"]
        for side, listed, chosen, reference in (("in", given, inputs, ""), ("out", outputs, results, "&")):
            for each in chosen:
                number = listed.index(each)
                parameters += [f"{side}[{number}]", *[f"{side}_shapes[{number}]"] * bool(each.least_sizes)]
                parameters += [f"{reference}{side}_frames[{number}]"] * (with_counts and each.time_axis is not None)
        return f"#define {function.upper()}(memory) model_{function}({', '.join(parameters)})"

    streamed = [each for each in outputs if each.time_axis is not None]
    frames = [0 if each.time_axis is None else each.shape[each.time_axis] for each in outputs]
    frame_bytes = [math.prod(each.with_frames(1)) * each.dtype.itemsize for each in outputs]
    lines = [
        f"#define STREAMS {int(exported.streams)}",
        f"enum {{ INPUT_COUNT = {len(given)}, OUTPUT_COUNT = {len(outputs)} }};",
        f"static const size_t OUTPUT_FRAMES[] = {{{', '.join(map(str, frames))}}};",
        f"static const size_t FRAME_BYTES[] = {{{', '.join(map(str, frame_bytes))}}};",
        call("step", given, streamed, False),
        call("push", given, streamed, True),
        call("flush", [], outputs, True),
        call("run", given, outputs, True),
    ]
    return "\n".join(lines) + "\n"


def compile_with(compiler, arguments, folder):
    """`clang` is the bundled one."""
    if compiler == "clang":
        toolchain.zig(["cc", "-g0", *map(str, arguments)], folder)
        return
    result = subprocess.run([compiler, *arguments], cwd=folder, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr[:4000]


def build_for_board(sources, target, folder, stack="32K"):
    """Gives the command that runs it."""
    machine, script, _ = BOARDS[target]
    chosen = targets.for_export(target)
    shutil.copy(BOARD / script, folder)
    (folder / "sections.ld").write_text((BOARD / "sections.ld").read_text().replace("32K", stack))
    processor = ["-target", chosen.triple, f"-mcpu={chosen.processor}", "-O2", f"-I{BOARD}", "-I."]
    compile_with("clang", [*processor, *STRICT, *sources, BOARD / "board.c", "-T", script, "-o", "board.elf"], folder)
    emulator = ["qemu-system-arm", "-M", machine, "-nographic", "-monitor", "none", "-serial", "none"]
    return [*emulator, "-semihosting", "-icount", "shift=0", "-kernel", str(folder / "board.elf")]


@functools.cache
def session_command(exported, compiler="gcc", flags=None):
    """Without `flags`, it has those that the export asks for."""
    (exported.folder / "calls.h").write_text(_calls(exported))
    sources = [HERE / "session.c", "model.c"]
    if exported.target in BOARDS:
        return build_for_board(sources, exported.target, exported.folder)
    chosen = exported.sizes.flags.split() if flags is None else flags
    if compiler == "clang":  # zig takes its processor from -mcpu alone, and would otherwise use all of this one
        processor = targets.for_export(exported.target) if flags is None else targets.baseline(targets.native())
        chosen = ["-target", processor.triple, f"-mcpu={processor.processor}", *(flags or ["-O2"])]
    arguments = [*STRICT, *chosen, f"-I{BOARD}", "-I.", *sources, HERE / "desktop.c", "-lm", "-o", path := new_path()]
    compile_with(compiler, arguments, exported.folder)
    return [path]


@dataclass
class Answer:
    ticks: int
    status: int
    outputs: dict


def run_session(exported, command, script):
    """The script has a letter of session.c and the inputs for each call. Gives the answers, and the stack's depth."""
    (folder := new_path()).mkdir()
    with (folder / "commands").open("wb") as file:
        for letter, inputs in script:
            file.write(struct.pack("<I", ord(letter)))
            for each in exported.with_role(Role.INPUT, Role.CONTROL):
                array = np.asarray(inputs.get(each.name, ()), each.dtype)
                frames = array.shape[each.time_axis] if each.name in inputs and each.time_axis is not None else 0
                file.write(struct.pack("<6I", frames, *(*array.shape, 0, 0, 0, 0)[:4], array.nbytes) + array.tobytes())
    subprocess.run(command, cwd=folder, check=True, timeout=300, stdin=subprocess.DEVNULL)
    file, answers = io.BytesIO((folder / "answers").read_bytes()), []
    for _ in script:
        answers.append(Answer(*struct.unpack("<Ii", file.read(8)), {}))
        for each in exported.with_role(Role.OUTPUT):
            count, *shape, size = struct.unpack("<6I", file.read(24))
            values = np.frombuffer(file.read(size), each.dtype)
            if size or each.time_axis is not None:
                shape = shape[: len(each.shape)] if each.least_sizes else each.with_frames(count)
                answers[-1].outputs[each.name] = values[: math.prod(shape)].reshape(shape)
    return answers, int.from_bytes(file.read(4), "little")


def mixed_script(case, hop, inputs, length):
    """Steps, ragged and large pushes, and steps again off the grid of hops, with hand-overs between them."""
    cuts = itertools.accumulate([0, *[hop] * 7, 0, 1, hop, hop, 2 * hop + 1, hop, hop])
    script = [("r", {}), ("p", case.inputs(3, seed=4)), ("r", {})]
    for number, (start, stop) in enumerate(itertools.pairwise([*cuts, length - hop, length])):
        controls = {} if number else case.controls
        script.append(("s" if stop - start == hop else "p", case.part(inputs, start, stop) | controls))
        script += [("h", {})] * (number % 3 == 0)
    return [*script, ("f", {})]


def check_stream(case, exported, command, hops=40):
    """Gives the joined outputs."""
    hop = exported.arguments[0].shape[exported.arguments[0].time_axis]
    inputs = case.inputs(length := hops * hop + 1)
    answers, _ = run_session(exported, command, mixed_script(case, hop, inputs, length))
    assert all(answer.status >= 0 for answer in answers), [answer.status for answer in answers]
    pieces = [answer.outputs for answer in answers[3:]]
    got = {
        name: np.concatenate([each[name] for each in pieces if name in each], axis) for name, axis in case.axes.items()
    }
    assert_close(got, case.expected(inputs))
    return got
