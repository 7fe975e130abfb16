"""Measures how time and memory grow with ten times the nodes, the weights and the signal.

Usage: python benchmarks/scaling.py [--json] [JOB...]

Each job runs in a new process and finds nothing of its own in the cache. Seconds are those of the processor, the C
compiler's included. Memory is the peak of the largest process, with Python and its imports.
"""

from workloads import Network, noise  # isort: skip (it sets the path and the environment, so it comes first)

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import soundfile
from measuring import markdown

from ringlet import cache

RATE = 16000
# A process inherits the peak of the one that starts it, so a small one stands in between.
_MEASURE = """if True:
    import resource, subprocess, sys
    subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)"""


def deep_model(nodes, length):
    net = Network()
    value = net.Conv(net.input("x", [1, 1, length]), net.weights(8, 1, 1))
    for layer in range(nodes // 4):
        dilation = 1 << layer % 4
        mixed = net.Conv(value, net.weights(8, 8, 3), net.weights(8), dilations=[dilation], pads=[2 * dilation, 0])
        value = net.Add(value, net.Mul(net.Tanh(mixed), 0.1))
    return net.model(y=net.Conv(value, net.weights(1, 8, 1)))


def wide_model(megabytes, length):
    net, size = Network(), round((megabytes * 1e6 / 16) ** 0.5)
    value = net.input("x", [length, size])
    for _ in range(4):
        value = net.Tanh(net.MatMul(value, net.weights(size, size)))
    return net.model(y=value)


def compiling(model, folder, **options):
    (path := folder / "model.onnx").write_bytes(model.SerializeToString())
    return [sys.executable, "-c", f"import ringlet; ringlet.compile({str(path)!r}, **{options!r})"]


def running(seconds, folder):
    model, audio = folder / "model.onnx", folder / "in.wav"
    model.write_bytes(deep_model(40, "time").SerializeToString())
    command = [sys.executable, "-m", "ringlet", "run", model, audio, "--time", "x=2", "--hop", "160"]
    soundfile.write(audio, 0.1 * noise(RATE), RATE)
    subprocess.run(command, check=True, capture_output=True)  # so that the program is in the cache
    soundfile.write(audio, 0.1 * noise(seconds * RATE), RATE)
    return [*command, "-o", folder / "out.wav"]


# What grows, its smaller size, and what makes the command for a size.
JOBS = {
    "deep": ("nodes", 200, lambda size, folder: compiling(deep_model(size, 64), folder)),
    "deep-stream": ("nodes", 200, lambda size, folder: compiling(deep_model(size, "time"), folder, time={"x": 2})),
    "wide": ("MB of weights", 10, lambda size, folder: compiling(wide_model(size, 1), folder)),
    "wide-stream": (
        "MB of weights",
        10,
        lambda size, folder: compiling(wide_model(size, "time"), folder, time={"x": 0}),
    ),
    "long": ("seconds of fixed length", 60, lambda size, folder: compiling(deep_model(40, size * RATE), folder)),
    "long-run": ("seconds of audio", 360, running),
}


def measure(command):
    output = subprocess.run([sys.executable, "-c", _MEASURE, *command], check=True, stdout=subprocess.PIPE).stdout
    return dict(zip(("seconds", "megabytes"), map(float, output.split())))


def cells(name, results):
    (small, large), pairs = results, [("size", ",.0f"), ("seconds", ".1f"), ("megabytes", ",.0f")]
    size, *costs = (f"{small[key]:{form}} → {large[key]:{form}}" for key, form in pairs)
    return [name, f"{size} {JOBS[name][0]}", *costs, *(f"{large[key] / small[key]:.1f}×" for key, _ in pairs[1:])]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"Default: {', '.join(JOBS)}.")
    parser.add_argument("--json", action="store_true", help="Print the results as JSON.")
    arguments, results = parser.parse_args(), {}
    if unknown := set(arguments.jobs) - JOBS.keys():
        parser.error(f"there is no job {min(unknown)!r}; choose from {', '.join(JOBS)}")
    with tempfile.TemporaryDirectory() as name:
        folder, libraries = Path(name), cache.folder() / "zig"  # the C compiler's own, which are slow to build
        libraries.mkdir(exist_ok=True)
        (folder / "zig").symlink_to(libraries)
        os.environ["RINGLET_CACHE"] = name
        measure(compiling(deep_model(4, 8), folder))  # builds the runtime
        for job in arguments.jobs or JOBS:
            _, size, command = JOBS[job]
            results[job] = [{"size": each} | measure(command(each, folder)) for each in (size, 10 * size)]
    headings = ["Job", "Size", "Seconds", "Peak MB", "Growth in time", "Growth in memory"]
    table = markdown(headings, [cells(*each) for each in results.items()])
    print(json.dumps(results, indent=2) if arguments.json else table)


if __name__ == "__main__":
    main()
