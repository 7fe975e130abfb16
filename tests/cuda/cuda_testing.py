"""The stand-ins for NVIDIA's driver and NVRTC. README.md says what they enforce."""

import collections
import contextlib
import ctypes
import functools
import itertools
import sys
from pathlib import Path

from ringlet import cache, files
from ringlet.native import targets, toolchain

HERE = Path(__file__).parent
SOURCES = HERE / "standin"
LIBRARIES = {"libcuda.so.1": "driver", "libnvrtc.so": "nvrtc"}
COUNTERS = {
    "kernel_launches",  # by cuLaunchKernel, outside a capture
    "graph_launches",
    "kernels",  # launched either way
    "copies",  # likewise, and so are their bytes
    "waits",
    "pinned_bytes_uploaded",
    "pinned_bytes_downloaded",
    "pageable_bytes_uploaded",
    "pageable_bytes_downloaded",
    "device_bytes_copied",
    "modules_loaded",
    "modules_from_ptx",
    "graphs_instantiated",
    "bytes_allocated",
    "bytes_freed",
    "pinned_bytes_allocated",
    "pinned_bytes_freed",
}


@functools.cache
def installation():
    """A folder with both libraries, the kernels that they have compiled, and a cache of the programs that hold them."""
    paths = sorted(path for path in SOURCES.glob("*/*") if path.is_file())
    folder = cache.folder() / "cuda-standin" / cache.key(*(path.read_bytes() for path in paths))
    for name in ("kernels", "cache"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name, part in LIBRARIES.items():
        if not (folder / name).exists():
            sources = toolchain.sources_in(SOURCES / "common") | toolchain.sources_in(SOURCES / part)
            flags = ["-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-lm"]
            files.write_bytes(folder / name, toolchain.shared_library(sources, targets.native(), flags))
    with contextlib.suppress(FileExistsError):
        (folder / "cache" / "zig").symlink_to(cache.folder() / "zig")  # which is slow to fill
    return folder


def environment(card=86, driver=13000, nvrtc=13000, memory=4 << 30, skip_kernels=False):
    """The variables under which a new process finds the stand-ins. Version 12.4 is written 12040."""
    folder = installation()
    return {
        "LD_LIBRARY_PATH": str(folder),
        "RINGLET_NVRTC": str(folder / "libnvrtc.so"),
        "CUDA_STANDIN_CACHE": str(folder / "cache"),
        "ZIG_GLOBAL_CACHE_DIR": str(folder / "cache" / "zig"),
        "CUDA_VISIBLE_DEVICES": "0",
        "CUDA_STANDIN_PYTHON": sys.executable,
        "CUDA_STANDIN_COMPILER": str(SOURCES / "kernels" / "compile.py"),
        "CUDA_STANDIN_KERNELS": str(folder / "kernels"),
        "CUDA_STANDIN_CARD": str(card),
        "CUDA_STANDIN_DRIVER": str(driver),
        "CUDA_STANDIN_NVRTC": str(nvrtc),
        "CUDA_STANDIN_MEMORY": str(memory),
        "CUDA_STANDIN_SKIP_KERNELS": str(int(skip_kernels)),
    }


class Counts(collections.Counter):
    """By the names in COUNTERS, and calls by the function's name, such as `cuInit`."""

    def __missing__(self, name):
        if name not in COUNTERS and not name.startswith("cu"):
            raise KeyError(name)
        return 0


class StandIn:
    """The driver that this process has loaded."""

    def __init__(self, path="libcuda.so.1"):
        self.library = ctypes.CDLL(str(path))
        self.library.standin_counter.restype = ctypes.c_char_p
        self.library.standin_live.restype = ctypes.c_char_p

    @staticmethod
    def _table(row):
        table, total = {}, ctypes.c_longlong()
        for number in itertools.count():
            name = row(number, ctypes.byref(total))
            if not name:
                return table
            if total.value:
                table[name.decode()] = total.value

    def counts(self):
        return Counts(self._table(self.library.standin_counter))

    @contextlib.contextmanager
    def counting(self):
        """Gives counts that, after the block, are those of the block alone."""
        before, during = self.counts(), Counts()
        yield during
        during.update(self.counts() - before)

    def live(self):
        """How many objects of each kind exist, such as {"stream": 2}."""
        return self._table(self.library.standin_live)

    def take_breach(self):
        """The first rule that was broken since the last call, or an empty string."""
        text = ctypes.create_string_buffer(1024)
        self.library.standin_take_breach(text)
        return text.value.decode(errors="replace")

    def fail(self, function, status, after=0):
        """Makes one call of the function fail, after so many more have succeeded."""
        self.library.standin_fail(function.encode(), after, status)
