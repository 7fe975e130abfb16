"""Two workers against one, the client's memory, the cost of a task, and from those an estimate of how far it scales."""

import argparse
import multiprocessing
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import soundfile
from distributed import Client
from measuring import markdown
from workloads import assert_close, noise, wavenet

import ringlet
from ringlet.cluster.connection import local_cluster

RATE = 16000
BLOCKS = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "block_matmul.py"))
PEAK_MEMORY = """
import atexit, sys
from ringlet.cli.main import main
atexit.register(lambda: print(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]))
main(sys.argv[1:])
"""


def serve(workers, pipe):
    with local_cluster(workers) as cluster:
        pipe.send(cluster.scheduler_address)
        pipe.recv()


@contextmanager
def cluster_of(workers):
    """A client, and the scheduler's process. That is not the client's, so each can be measured."""
    context = multiprocessing.get_context("spawn")
    near, far = context.Pipe()
    (process := context.Process(target=serve, args=(workers, far))).start()
    far.close()
    try:
        with Client(near.recv(), set_as_default=False) as client:
            yield client, psutil.Process(process.pid)
    finally:
        near.send(None)
        process.join()


def recordings(folder, count, seconds):
    folder.mkdir()
    names = [str(folder / f"{number}.wav") for number in range(count)]
    for number, name in enumerate(names):
        soundfile.write(name, 0.1 * noise(int(seconds * RATE), seed=number), RATE)
    return names


def measured(work, scheduler):
    """Seconds on the clock, and of processor time in the client and in the scheduler."""

    def now():
        return np.array([time.perf_counter(), time.process_time(), sum(scheduler.cpu_times()[:2])])

    start = now()
    work()
    return now() - start


def command(*arguments):
    """Gives its peak memory in MiB."""
    line = [sys.executable, "-c", PEAK_MEMORY, "run", *map(str, arguments)]
    return int(subprocess.run(line, check=True, capture_output=True, text=True).stdout) / 1024


class Work:
    """Each method takes a client. Everything is compiled, and checked against one process, before it is timed."""

    def __init__(self, folder, size):
        self.results, self.network = folder / "results", folder / "network.ringlet"
        self.program = ringlet.compile(wavenet(channels=32), time={"x": 2}, hop=64)
        self.program.save(self.network)
        self.files = recordings(folder / "batch", 24, 30 * size)
        self.tiny = recordings(folder / "tiny", 1000, 0.1)
        self.signal = {"x": 0.1 * noise(1, 1, int(720 * size * RATE))}
        self.side = int(8192 * size ** (1 / 3)) // 256 * 256
        self.a, self.b = noise(self.side, self.side), noise(self.side, self.side, seed=1)
        self.blocks = BLOCKS["blocks"]("A", self.a) | BLOCKS["blocks"]("B", self.b)
        self.blocks = {name: np.ascontiguousarray(block) for name, block in self.blocks.items()}
        self.product = ringlet.compile(BLOCKS["model"])

    def batch(self, client, files=None):
        shutil.rmtree(self.results, ignore_errors=True)
        results = ringlet.cluster.run_files(self.program, files or self.files, self.results, client, rate=RATE)
        assert all(isinstance(each, Path) for each in results.values()), results

    def threads(self, jobs):
        shutil.rmtree(self.results, ignore_errors=True)
        command(self.network, *self.files, "-o", f"{self.results}/", "--jobs", jobs)

    def long(self, client):
        return ringlet.cluster.stream(self.program, self.signal, client)

    def matrices(self, client):
        return ringlet.cluster.run(self.product, self.blocks, client)

    def check(self, client):
        start = {"x": self.signal["x"][..., : 60 * RATE]}
        assert_close(ringlet.cluster.stream(self.program, start, client), self.program.run(start), 0)
        rows = self.matrices(client)["C[0, 0, 1]"][:8]
        assert_close({"c": rows}, {"c": self.a[:8] @ self.b[:, : self.side // 2]}, 2e-4)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=float, default=1, help="Scales the work that is timed.")
    parser.add_argument("--rounds", type=int, default=1, help="The median of this many is shown.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, cluster_of(1) as one, cluster_of(2) as two:
        work = Work(Path(folder), arguments.size)
        work.check(two[0])
        work.batch(one[0], work.tiny[:2])

        def pair(run, givens=(one[0], two[0])):
            rounds = [
                [measured(lambda: run(given), scheduler) for given, (_, scheduler) in zip(givens, (one, two))]
                for _ in range(arguments.rounds)
            ]
            return np.median(rounds, axis=0)

        times = {
            "A batch of recordings, on threads": pair(work.threads, (1, 2)),
            "A batch of recordings, on a cluster": pair(work.batch),
            "One long recording, on a cluster": (long := pair(work.long)),
            f"Block matrix multiplication, {work.side} a side, on a cluster": (blocks := pair(work.matrices)),
        }
        rows = [[name, f"{a[0]:.2f} s", f"{b[0]:.2f} s", f"{a[0] / b[0]:.2f}"] for name, (a, b) in times.items()]
        print(markdown(["Work", "One worker", "Two workers", "Ratio"], rows), end="\n\n", flush=True)

        for place, options in ("threads", []), ("a cluster", ["--cluster", two[0].scheduler.address]):
            peaks = [
                command(work.network, *work.tiny[:count], "-o", f"{folder}/{place} {count}/", *options)
                for count in (100, 1000)
            ]
            print(
                f"On {place}, the client's peak memory is {peaks[0]:.1f} MiB for 100 files, {peaks[1]:.1f} for 1,000."
            )

        _, *costs = measured(lambda: work.batch(two[0], work.tiny[:500]), two[1]) / 500
        print(f"A recording costs the client {1e3 * costs[0]:.2f} ms and the scheduler {1e3 * costs[1]:.2f} ms.\n")
        rows = [
            ["Recordings of 1 s of work, in shared files", "1 s", "0", f"{max(costs):.4f} s", f"{1 / max(costs):.0f}"]
        ]
        for name, (single, double), size in (
            ("The long recording", long, 2 * work.signal["x"].nbytes),
            ("The blocks", blocks, 3 * work.a.nbytes),
        ):
            serial = max(double[1:])
            rows.append(
                [name, f"{single[0]:.1f} s", f"{size / 1e6:.0f} MB", f"{serial:.2f} s", f"{single[0] / serial:.0f}"]
            )
        print(markdown(["Work", "t", "b", "c", "Estimated workers"], rows))


if __name__ == "__main__":
    main()
