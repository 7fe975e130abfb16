"""Times CUDA programs against PyTorch on the same card, from arrays on the host to results on the host.

Usage: python benchmarks/gpu.py [--seconds S] [--streams N] [--threads N] [MODEL...]

It needs a GPU, `pip install '.[benchmark,cuda]'` and PyTorch built for CUDA. The peer runs the same ONNX file through
PyTorch's own operators, after ONNX Runtime has fused what it can, captured as one CUDA graph with pinned memory on both
sides. It computes in float32, with TF32 off and cuDNN choosing its fastest algorithms.
Silero's states stay on the card for both.
"""

import json
import time

from workloads import WORKLOADS  # isort: skip (it makes `networks` importable)

import numpy as np
import torch
from measuring import markdown, microseconds, parser_for
from models import MODELS
from networks import assert_close, noise
from torch_peer import TorchGraph

import ringlet

SILERO = "silero-vad"
WHOLE_MODELS = ("resnet-18", "minilm-128")
HOP, WINDOW = 512, 576


def captured(work):
    """A function that replays the work as one CUDA graph, and waits for it."""
    stream = torch.cuda.Stream()
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.cuda.stream(stream):
        for _ in range(3):
            work()
        stream.synchronize()
        with torch.cuda.graph(graph, stream=stream):
            work()

    def replay():
        graph.replay()
        torch.cuda.synchronize()

    return replay


def whole_model(model, feeds, seconds):
    start = time.perf_counter()
    program = ringlet.compile(model, shapes={name: value.shape for name, value in feeds.items()}, devices=["cuda"])
    compile_seconds = time.perf_counter() - start
    ours = program.run(feeds)

    peer = TorchGraph(model, feeds)
    inputs = {name: torch.from_numpy(value).pin_memory() for name, value in feeds.items()}
    outputs = {name: torch.from_numpy(np.zeros_like(value)).pin_memory() for name, value in ours.items()}

    def call():
        results = peer({name: value.cuda(non_blocking=True) for name, value in inputs.items()})
        for name, output in outputs.items():
            output.copy_(results[name], non_blocking=True)

    replay = captured(call)
    replay()
    assert_close(ours, {name: value.numpy() for name, value in outputs.items()}, 1e-3)
    return compile_seconds, microseconds({"Ringlet": lambda: program.run(feeds), "PyTorch": replay}, seconds)


def many_streams(count, threads, seconds):
    model = WORKLOADS[SILERO].model
    options = {"time": {"input": 1}, "hop": HOP, "window": WINDOW, "states": {"state": "stateN"}}
    start = time.perf_counter()
    program = ringlet.compile(
        model, **options, constants={"sr": 16000}, devices=["cuda"], group=-(-count // threads), threads=threads
    )
    compile_seconds = time.perf_counter() - start
    audio = 0.1 * noise(count, HOP)
    streams = [program.stream() for _ in range(count)]
    for stream, row in zip(streams, audio):
        stream.inputs["input"][0] = row

    peer = TorchGraph(model, {"input": noise(count, WINDOW), "state": noise(2, count, 128)}, {"sr": np.array(16000)})
    samples, speech = torch.from_numpy(audio).pin_memory(), torch.zeros(count, 1).pin_memory()
    context, state = torch.zeros(count, WINDOW - HOP).cuda(), torch.zeros(2, count, 128).cuda()

    def step():
        window = torch.cat([context, samples.cuda(non_blocking=True)], 1)
        results = peer({"input": window, "state": state})
        context.copy_(window[:, HOP:])
        state.copy_(results["stateN"])
        speech.copy_(results["output"], non_blocking=True)

    replay = captured(step)
    context.zero_()
    state.zero_()
    for _ in range(3):
        replay()
        program.step(streams)
    ours = np.array([stream.outputs["output"].item() for stream in streams], np.float32)
    assert_close({"output": ours}, {"output": speech.numpy()[:, 0]}, 1e-3)
    return compile_seconds, microseconds({"Ringlet": lambda: program.step(streams), "PyTorch": replay}, seconds)


def main():
    parser = parser_for(__doc__, [SILERO, *WHOLE_MODELS], seconds=1)
    parser.add_argument("--streams", type=int, default=4096)
    parser.add_argument(
        "--threads", type=int, default=8, help="host threads, each of which steps a share of the streams"
    )
    arguments = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    rows = []
    for name in arguments.models or [SILERO, *WHOLE_MODELS]:
        if name == SILERO:
            seconds, times = many_streams(arguments.streams, arguments.threads, arguments.seconds)
            name = f"{name}, {arguments.streams} streams, {arguments.threads} threads"
        else:
            seconds, times = whole_model(*MODELS[name](), arguments.seconds)
        lead = times["PyTorch"] / times["Ringlet"]
        rows.append([name, f"{times['Ringlet']:.0f}", f"{times['PyTorch']:.0f}", f"{lead:.2f}x", f"{seconds:.0f}"])
    headings = ["Model", "Ringlet, µs", "PyTorch, µs", "Lead", "Compile, s"]
    if arguments.json:
        print(json.dumps([dict(zip(headings, row)) for row in rows], indent=2))
    else:
        print(torch.cuda.get_device_name(), markdown(headings, rows), sep="\n")


if __name__ == "__main__":
    main()
