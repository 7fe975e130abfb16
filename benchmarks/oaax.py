"""What a request through OAAX costs beyond ringlet.h, how memory grows, and how large the library is."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import msgpack
import numpy as np

import ringlet
from ringlet.native import targets, toolchain
from ringlet.oaax import runtime
from ringlet.runtime import library

HOSTS = Path(__file__).parents[1] / "tests" / "oaax"
ALLOWED_NANOSECONDS = 2000  # for the synchronous generations, beyond one copy of the tensors
SIZES = {4: 1, 512: 1, 3 * 240 * 320: 200}  # floats in and out, and by how much the requests are fewer


def build_host(path: Path) -> None:
    sources = {name: (HOSTS / name).read_text() for name in ("timing.c", "oaax_host.h")}
    flags = ["-std=c11", "-O2", "-g0", "-pthread", "-ldl"]
    path.write_bytes(toolchain.build(library.sources() | runtime.headers() | sources, targets.native(), flags))
    path.chmod(0o700)


def measure(folder: Path, size: int, requests: int) -> dict[str, tuple[float, int]]:
    """The nanoseconds of a request and the growth of resident memory, for each way in."""
    model = ringlet.Model()
    model.add(ringlet.fragment("fragment twice(x: f32[N]) -> (y: f32[N]) { y[i] = 2 * x[i] }"), ["x"], ["y"])
    ringlet.compile(model, ["x"], ["y"], shapes={"x": [size]}).save(folder / "program")
    values = [1, np.ones(size, np.float32).tobytes(), "json", True, 1, size]
    (folder / "message").write_bytes(b"".join(map(msgpack.packb, values)))
    command = [folder / "host", runtime.library_path(), folder / "program", folder / "message", str(requests)]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    return {way: (float(time), int(growth)) for way, time, growth in map(str.split, lines)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=1_000_000, help="for each way in, with small tensors")
    most_requests = parser.parse_args().requests
    for target in ("x86-64", "arm64", "arm32"):
        print(f"library for {target}: {runtime.library_path(target=target).stat().st_size / 1000:.0f} KB")
    with tempfile.TemporaryDirectory() as name:
        build_host(Path(name, "host"))
        for size, fewer in SIZES.items():
            requests = max(most_requests // fewer, 100)
            results = measure(Path(name), size, requests)
            (direct, _), (copy, _) = results.pop("ringlet.h"), results.pop("copy")
            print(f"\n{size} floats in and out, {requests} requests: ringlet.h {direct:.0f} ns, one copy {copy:.0f} ns")
            for way, (time, growth) in results.items():
                verdict = "within" if time - direct <= copy + ALLOWED_NANOSECONDS else "OVER"
                remark = f", {verdict} 2 µs and a copy" if way in ("sync", "original") else ""
                print(f"  {way:8} {time - direct:+9.0f} ns, memory {growth / 1024:+.0f} KiB{remark}")


if __name__ == "__main__":
    main()
