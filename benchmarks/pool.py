"""Measures the pool: its cost per task, what a second thread gains, and how well it shares work with a device.

Run it on a quiet machine with at least two cores.
"""

import functools
import subprocess
import sys
import tempfile
import timeit
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

TESTS = Path(__file__).parents[1] / "tests"
sys.path[:0] = [str(TESTS), str(TESTS / "devices")]

import numpy as np  # noqa: E402
import pool_hosts  # noqa: E402
from networks import Network, noise  # noqa: E402
from workloads import tcn  # noqa: E402

import ringlet  # noqa: E402

TASKS, TASK_MICROSECONDS = 64, 2000  # as in pool_host.c


def block_product(blocks=4, size=256):
    step = """fragment step(a: f32[N, N], b: f32[N, N], c: f32[N, N]) -> (d: f32[N, N]) {
        d[i, j] = c[i, j] + sum(k < N, a[i, k] * b[k, j])
    }"""
    model = ringlet.Model()
    model.add(
        ringlet.fragment(step),
        ["A[i, k]", "B[k, j]", "C[i, j, k]"],
        ["C[i, j, k + 1]"],
        each=dict.fromkeys("ijk", blocks),
    )
    names = [*model.family("A"), *model.family("B"), *(name for name in model.family("C") if name.endswith(" 0]"))]
    return model, {name: noise(size, size, seed=seed) for seed, name in enumerate(names)}


def image_network():
    net, channels = Network(), 3
    x = net.input("x", [1, 3, 224, 224])
    for width, stride in ((32, 2), (64, 2), (64, 1), (128, 2), (128, 1), (256, 2), (256, 1)):
        x = net.Relu(
            net.Conv(x, net.weights(width, channels, 3, 3), net.weights(width), pads=[1] * 4, strides=[stride] * 2)
        )
        channels = width
    return net.model(y=net.GlobalAveragePool(x)), {"x": noise(1, 3, 224, 224)}


def interleaved(calls, number):
    """The lower quartile of the seconds that each call takes."""
    rounds = [[timeit.timeit(call, number=number) / number for call in calls] for _ in range(40)]
    return np.percentile(rounds, 25, axis=0)


def threads():
    print("| Work | One thread | Two threads | Ratio | Two separate runs at once |\n|-|-|-|-|-|")
    for name, (model, inputs) in (("Block matrix product", block_product()), ("Image network", image_network())):
        programs = [ringlet.compile(model, threads=count) for count in (1, 2)]
        alone, shared = (functools.partial(program.run, inputs) for program in programs)
        with ThreadPoolExecutor(2) as pair:  # what the two cores can give at all
            one, two, both = interleaved([alone, shared, lambda: wait([pair.submit(alone), pair.submit(alone)])], 2)
        print(f"| {name} | {one * 1e3:.2f} ms | {two * 1e3:.2f} ms | {one / two:.2f} | {2 * one / both:.2f} |")
    one, two = interleaved([ringlet.compile(tcn(), hop=1, threads=count).stream().step for count in (1, 2)], 1000)
    print(f"| A small stream's step | {one * 1e6:.2f} µs | {two * 1e6:.2f} µs | {one / two:.2f} | |")


def ideal(speeds):
    """Microseconds if tasks could be divided at will: the device starts with the kind that it is best at."""
    fast, slow = sorted(speeds, reverse=True)
    cpu, device = TASKS * TASK_MICROSECONDS, 0
    for speed in (fast, slow):
        moved = min(TASKS / 2 * TASK_MICROSECONDS, (cpu - device) / (1 + 1 / speed))
        cpu, device = cpu - moved, device + moved / speed
    return cpu


def main():
    with tempfile.TemporaryDirectory() as folder:
        host = pool_hosts.build(Path(folder))

        def measure(*words):
            return float(subprocess.run([host, *map(str, words)], check=True, capture_output=True).stdout)

        one, two = measure("overhead", 1), measure("overhead", 2)
        print(f"Each of 10,000 empty tasks: {one:.0f} ns with one worker, {two:.0f} ns with two\n")
        print("| Device's speed on each kind of task | Ideal | CPU alone | Earliest finish | First come |\n|-|-|-|-|-|")
        for speeds in ((1, 1), (4, 0.5), (0.02, 0.02)):
            times = [ideal(speeds), *(measure("mixed", policy, *speeds, 100) for policy in (0, 1, 2))]
            print(f"| {speeds[0]}×, {speeds[1]}× | " + " | ".join(f"{time / 1e3:.1f} ms" for time in times) + " |")
    print()
    threads()


if __name__ == "__main__":
    main()
