"""Compiles that are killed or run out of room, and caches that are damaged. Each runs in a process of its own."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from api.stream_cases import dense_model
from networks import assert_close, noise, reference

import ringlet
from ringlet import cache
from ringlet.native import targets, toolchain

pytestmark = pytest.mark.slow
MODEL, INPUTS = dense_model(size=300), {"x": noise(1, 300)}
COMPILE = """
import json, numpy, ringlet, sys
try:
    program = ringlet.compile("model.onnx")
    print(json.dumps(program.run({"x": numpy.load("x.npy")})["y"].tolist()), flush=True)
    program.save("saved.ringlet")
except ringlet.RingletError as refusal:
    sys.exit(str(refusal))
"""
# Ends the process halfway through the first write to a path like this.
KILL = """
import fnmatch, os, signal
def sync(descriptor):
    if fnmatch.fnmatch(path := os.readlink(f"/proc/self/fd/{{descriptor}}"), {pattern!r}):
        os.truncate(path, os.path.getsize(path) // 2)
        os.kill(os.getpid(), signal.SIGKILL)
os.fsync = sync
"""
# As a disk without room for the cache does. The temporary folder has room.
FULL_CACHE = """
import errno, os
def sync(descriptor):
    if os.readlink(f"/proc/self/fd/{descriptor}").startswith(os.environ["RINGLET_CACHE"]):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
os.fsync = sync
"""


class Place:
    """A folder with the model, and a cache that has only what the C compiler keeps for itself."""

    def __init__(self, folder):
        ringlet.compile(dense_model())
        self.folder, self.entries = folder, folder / "cache" / "entries"
        self.entries.mkdir(parents=True)
        (folder / "cache" / "zig").symlink_to(cache.folder() / "zig")
        (folder / "model.onnx").write_bytes(MODEL.SerializeToString())
        np.save(folder / "x.npy", INPUTS["x"])

    def compile(self, preamble=""):
        environment = os.environ | {"RINGLET_CACHE": str(self.entries.parent), "TMPDIR": str(self.folder)}
        command = [sys.executable, "-c", preamble + COMPILE]
        return subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=300)

    def check(self, preamble=""):
        result, expected = self.compile(preamble), reference(MODEL, INPUTS)
        assert (result.returncode, result.stderr) == (0, "")
        assert_close({"y": np.float32(json.loads(result.stdout))}, expected)
        assert_close(ringlet.load(self.folder / "saved.ringlet").run(INPUTS), expected)


@pytest.fixture
def place(tmp_path):
    return Place(tmp_path)


def test_a_kill_in_each_write(place):
    """The program, the runtime's declarations, the runtime, and the saved file."""
    for pattern in ("*/entries/*.ringlet", "*.py", "*.so", f"{place.folder}/.ringlet-*"):
        assert place.compile(KILL.format(pattern=pattern)).returncode == -signal.SIGKILL
        assert not (place.folder / "saved.ringlet").exists()
    place.check()


def test_a_cache_without_room_costs_only_the_caching(place):
    place.check(FULL_CACHE)
    assert not list(place.entries.iterdir())


@pytest.mark.parametrize("most_bytes", [0, 20_000])
def test_no_room_anywhere_is_one_clear_message(place, most_bytes):
    result = place.compile(f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({most_bytes}, {most_bytes}))")
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "room" in result.stderr, result.stderr
    assert not list(place.folder.rglob(".ringlet-*")) and not (place.folder / "saved.ringlet").exists()


def test_damage_to_every_entry(place):
    place.check()
    for path in (each for each in place.entries.iterdir() if each.suffix != ".sum"):
        data = path.read_bytes()
        path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    place.check()


def test_damage_to_the_c_compilers_own_files(tmp_path, monkeypatch):
    monkeypatch.setenv("RINGLET_CACHE", str(tmp_path))
    arguments = {"one.c": "int one(void) { return 1; }"}, targets.native()
    whole = toolchain.shared_library(*arguments)
    for path in (each for each in (tmp_path / "zig" / "o").rglob("*") if each.is_file()):
        os.truncate(path, 100)
    assert toolchain.shared_library(*arguments) == whole
    assert not (tmp_path / "zig").exists()
