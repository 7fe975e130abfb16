"""Measures what a live host pays beyond a step: for `push`, for hundreds of callers, and for parts of hops.

Usage: python benchmarks/live.py [MODEL...]     (needs `pip install '.[benchmark]'`)
"""

import dataclasses
import functools
import itertools

from workloads import WORKLOADS  # isort: skip (it makes `networks` importable, so it comes first)

import numpy as np
import onnxruntime
from measuring import markdown, microseconds, parser_for
from networks import noise

_CALLERS, _CHUNK, _GROUP = 500, 320, 64


def pushes(names, seconds):
    yield "Model", "`step`, µs", "`push`, µs", "Added, µs"
    for name in names:
        workload = WORKLOADS[name]
        hops = itertools.cycle(workload.hops)
        with workload.running_stream() as stream:
            ways = {"step": workload.stepper(stream), "push": lambda: stream.push({workload.signal: next(hops)})}
            step, push = microseconds(ways, seconds).values()
        yield name, f"{step:.1f}", f"{push:.1f}", f"{push - step:.1f}"


def callers(seconds):
    """Calls start at different times, so each push finds only some of them with a whole hop."""
    silero = WORKLOADS["silero-vad"]
    workload = dataclasses.replace(silero, options=silero.options | {"group": _GROUP})
    program, hops_per_chunk = workload.program, _CHUNK / workload.hop
    speech = workload.feeds(_CALLERS * workload.hop)[workload.signal].reshape(_CALLERS, 1, -1)
    chunks = list(speech[..., :_CHUNK].copy())
    stepped, pushed = ([program.stream() for _ in chunks] for _ in range(2))
    for number, hop in enumerate(speech):
        stepped[number].inputs[workload.signal][...] = hop
        pushed[number].push(hop[:, : number % 8 * 64])
    batch = workload.feeds(1) | {"input": noise(_CALLERS, workload.window), "state": noise(2, _CALLERS, 128)}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    peer = onnxruntime.InferenceSession(workload.model.SerializeToString(), options)
    ways = {
        "`program.step`, with the hops in place": functools.partial(program.step, stepped),
        "`program.push`": functools.partial(program.push, pushed, chunks),
        "`push` on each stream": lambda: [stream.push(chunk) for stream, chunk in zip(pushed, chunks)],
        f"ONNX Runtime, a batch of {_CALLERS} without buffering": functools.partial(peer.run, None, batch),
    }
    times = np.multiply([*microseconds(ways, seconds).values()], [hops_per_chunk, 1, 1, hops_per_chunk]) / _CALLERS
    yield f"Silero VAD, {_CALLERS} callers", f"µs for each chunk of {_CHUNK}", "Relative"
    for name, time in zip(ways, times):
        yield name, f"{time:.1f}", f"{time / times[0]:.2f}"


def blocks(seconds):
    """Each way pushes the same samples."""
    wavenet = WORKLOADS["wavenet"]
    eager = dataclasses.replace(wavenet, options=wavenet.options | {"eager": True})
    signal = wavenet.feeds(3 * wavenet.hop)[wavenet.signal]

    def pusher(workload, size):
        stream, chunks = workload.program.stream(), np.split(signal, signal.shape[wavenet.axis] // size, wavenet.axis)
        return lambda: [stream.push(chunk) for chunk in chunks]

    ways = {f"{wavenet.hop}, ordinary": pusher(wavenet, wavenet.hop)}
    ways |= {f"{size}, eager": pusher(eager, size) for size in (64, 48, 32, 16)}
    times = list(microseconds(ways, seconds).values())
    yield f"WaveNet with a hop of {wavenet.hop}, in blocks of", "Relative time per sample"
    for name, time in zip(ways, times):
        yield name, f"{time / times[0]:.2f}"


def main():
    arguments = parser_for(__doc__, WORKLOADS, seconds=0.6).parse_args()
    seconds = arguments.seconds
    for headings, *rows in (pushes(arguments.models or WORKLOADS, seconds), callers(2 * seconds), blocks(seconds)):
        print(markdown(headings, rows), end="\n\n")


if __name__ == "__main__":
    main()
