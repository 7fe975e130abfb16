"""Compiles the CUDA C++ on standard input into the host library that the argument names. The stand-ins run it."""

import importlib.util
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
ZIG = Path(importlib.util.find_spec("ziglang").origin).with_name("zig")
HEADER = ["-I", HERE.parent / "common", "-include", HERE / "cuda_on_host.h"]
ARITHMETIC = ["-O1", "-ffp-contract=off", "-fno-math-errno", "-fwrapv", "-fno-strict-aliasing"]
CHECKS = ["-fsanitize=alignment,array-bounds", "-fsanitize-trap=all"]
LIBRARY = ["-shared", "-fPIC", "-fvisibility=hidden", "-fno-exceptions", "-g0", "-s", "-w", "-lm"]
KERNEL_HEAD = re.compile(r"__global__\s+(?:void\s+)?(?:__launch_bounds__\s*\((.*?)\)\s*)?(?:void\s+)?(\w+)\s*\(")


def clang(*arguments):
    if subprocess.run([ZIG, "cc", "-std=c++17", *arguments]).returncode:
        sys.exit(1)


def with_shared_arrays(text, kernel):
    text = re.sub(r"\(\s*__shared__", "(", text)  # in a cast it means nothing
    return re.sub(r"(static\s+)?__shared__", f'static __attribute__((used, section("shared_{kernel}")))', text)


def for_host(preprocessed):
    before_kernels, *kernels = re.split(r"(?=\b__global__\b)", preprocessed)
    parts = [with_shared_arrays(before_kernels, "")]
    descriptions = []
    for text in kernels:
        head = KERNEL_HEAD.match(text)
        bounds, name = head.groups()
        most_threads = bounds.split(",")[0] if bounds else 1024
        parts.append(f"void {name}(" + with_shared_arrays(text[head.end() :], name))
        has_barrier = any("__syncthreads" in part for part in (before_kernels, text))
        descriptions.append(f"STANDIN_DESCRIBE({name}, {most_threads}, {int(has_barrier)})")
    return "".join(parts) + "\n".join(descriptions)


def main(library):
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        os.chdir(folder)
        os.environ["ZIG_LOCAL_CACHE_DIR"] = folder
        Path("kernels.cpp").write_bytes(sys.stdin.buffer.read())
        clang("-E", "-P", "-D__CUDACC__", "-D__CUDACC_RTC__", "kernels.cpp", "-o", "preprocessed.txt")
        Path("host.cpp").write_text(for_host(Path("preprocessed.txt").read_text()))
        clang(*HEADER, *ARITHMETIC, *CHECKS, "host.cpp", *LIBRARY, "-o", "host.so")
        Path("host.so").replace(library)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
