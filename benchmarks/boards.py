"""Counts the instructions of one step on emulated Cortex-M boards, beside emx-onnx-cgen's code for the same call.

Usage: python benchmarks/boards.py [MODEL...]     (needs qemu-system-arm, and `pip install '.[test]' emx-onnx-cgen`)

Both are built by the bundled clang with -O2. QEMU counts instructions, not cycles, so these are not times.
"""

import functools
import subprocess
import sys
from pathlib import Path

from workloads import concat_state, dense_lstm, small_nodes  # isort: skip (it makes the tests' modules importable)

import numpy as np
import onnx
from c.c_hosts import new_path
from export.export_models import keyword_spotter
from export.export_testing import BOARDS, build_for_board, compile_with, export, run_session, session_command
from measuring import markdown, parser_for
from networks import assert_close, noise, reference

from ringlet.native import targets

MODELS = {  # each with its time axis
    "keyword-spotter": (lambda: keyword_spotter().model, 2),
    "dense-lstm": (functools.partial(dense_lstm, width=48, bins=65), 0),
    "concat-state": (functools.partial(concat_state, hop=16), 2),
    "small-nodes": (functools.partial(small_nodes, blocks=4), 2),
}
_STEPS = 8


def first_call(model):
    """Its inputs, with states of zero."""
    shapes = {each.name: [size.dim_value for size in each.type.tensor_type.shape.dim] for each in model.graph.input}
    return {name: noise(*shape) * (name == "x") for name, shape in shapes.items()}


def own_count(model, axis, target):
    inputs = first_call(model)
    hop, states = inputs["x"].shape[axis], {name: name.replace("state", "next") for name in inputs if name != "x"}
    exported = export(model, target, time={"x": axis}, hop=hop, window=hop, states=states)
    answers, stack_bytes = run_session(exported, session_command(exported), [("r", {}), *[("s", inputs)] * _STEPS])
    assert_close({"y": answers[1].outputs["y"][0]}, {"y": reference(model, inputs)["y"]})
    sizes = exported.sizes
    ticks = np.median([answer.ticks for answer in answers[1:]])
    return ticks * BOARDS[target][2], sizes.code_bytes + sizes.weight_bytes, sizes.memory_bytes + stack_bytes


def peer_count(model, target):
    inputs, expected = first_call(model), reference(model, first_call(model))
    (folder := new_path()).mkdir()
    described = onnx.ModelProto.FromString(model.SerializeToString())
    for output in described.graph.output:
        output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, 1, expected[output.name].shape))
    onnx.save(described, folder / "peer.onnx")
    options = ["--large-temp-threshold", "0", "--large-weight-threshold", "0", "--fp32-accumulation-strategy", "simple"]
    command = [
        sys.executable,
        "-m",
        "emx_onnx_cgen",
        "compile",
        *options,
        "--model-name",
        "peer",
        "peer.onnx",
        "peer.c",
    ]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)

    sizes = [each.size for each in (*inputs.values(), *expected.values())]
    (folder / "peer_call.h").write_text(
        f"enum {{ INPUT_COUNT = {len(inputs)} }};\nstatic const int SIZES[] = {{{', '.join(map(str, sizes))}}};\n"
        f"void peer({', '.join(['void *'] * len(sizes))});\n"
        f"#define CALL(all) peer({', '.join(f'all[{number}]' for number in range(len(sizes)))})\n"
    )
    processor = targets.for_export(target).processor
    with_headers = [
        "-target",
        "thumb-linux-musleabihf",
        f"-mcpu={processor}",
        "-fno-stack-protector",
        "-fno-math-errno",
    ]
    compile_with("clang", [*with_headers, "-O2", "-c", "peer.c", "-o", "peer.o"], folder)
    host = Path(__file__).with_name("hosts") / "peer_on_board.c"
    emulator = build_for_board([host, "peer.o"], target, folder, stack="256K")
    (folder / "commands").write_bytes(b"".join(each.tobytes() for each in inputs.values()))
    subprocess.run(emulator, cwd=folder, check=True, stdin=subprocess.DEVNULL)
    answer = (folder / "answers").read_bytes()
    assert_close({"y": np.frombuffer(answer[4:], np.float32)}, {"y": expected["y"].ravel()})
    return int.from_bytes(answer[:4], "little") * BOARDS[target][2]


def main():
    rows = []
    for name in parser_for(__doc__, MODELS, seconds=0).parse_args().models or MODELS:
        make, axis = MODELS[name]
        for target in BOARDS:
            (own, flash, ram), peer = own_count(make(), axis, target), peer_count(make(), target)
            sizes = (f"{size / 1000:.0f}" for size in (flash, ram))
            rows.append([name, target, f"{own:,.0f}", f"{peer:,.0f}", f"{own / peer:.2f}", *sizes])
    print(markdown(["Model", "Target", "Ringlet", "emx-onnx-cgen", "Ratio", "Flash, KB", "RAM with stack, KB"], rows))


if __name__ == "__main__":
    main()
