"""The disk cache, and files that are written whole or not at all."""

import os
import pwd
import resource
import subprocess
import sys

import pytest
from api.stream_cases import dense_model
from networks import assert_close, noise, reference

import ringlet
from ringlet import RingletError, cache, files
from ringlet.native import toolchain

INPUTS = {"x": noise(1, 4)}


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """Without entries, but with the C compiler's own libraries, which are slow to build."""
    ringlet.compile(dense_model())
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "zig").symlink_to(cache.folder() / "zig")
    monkeypatch.setenv("RINGLET_CACHE", str(tmp_path / "cache"))


def python(code, *arguments, **options):
    return subprocess.Popen([sys.executable, "-c", code, *arguments], stdout=subprocess.PIPE, text=True, **options)


def test_a_program_comes_from_the_cache_unless_its_entry_is_damaged(empty_cache, monkeypatch):
    builds, build = [], toolchain.build
    monkeypatch.setattr(toolchain, "build", lambda *arguments: builds.append(arguments) or build(*arguments))
    for is_damaged, count in [(False, 1), (False, 1), (True, 2), (False, 2)]:
        if is_damaged:
            ((path, status),) = cache.entries()
            path.write_bytes(path.read_bytes()[:-9].ljust(status.st_size, b"!"))
        assert_close(ringlet.compile(dense_model()).run(INPUTS), reference(dense_model(), INPUTS))
        assert len(builds) == count


def test_a_cache_hit_imports_no_front_end_and_no_kernels(tmp_path):
    (tmp_path / "model.onnx").write_bytes(dense_model().SerializeToString())
    ringlet.compile(tmp_path / "model.onnx")
    code = "import sys, ringlet; ringlet.compile('model.onnx'); print(*sys.modules)"
    imported = python(code, cwd=tmp_path).communicate()[0].split()
    assert "ringlet.runtime.binary" in imported
    assert not {"onnx", "ringlet.kernels", "ringlet.emit", "ringlet.formats"}.intersection(imported)


def test_a_damaged_library_is_made_again(empty_cache):
    cache.checked("entry", lambda: b"first")
    cache.checked("entry", lambda: b"unused").write_bytes(b"fir")
    assert cache.checked("entry", lambda: b"second").read_bytes() == b"second"
    assert cache.checked("entry", lambda: b"unused").read_bytes() == b"second"


@pytest.mark.slow
def test_two_compiles_at_once(empty_cache, tmp_path):
    (tmp_path / "model.onnx").write_bytes(dense_model().SerializeToString())
    code = f"import ringlet; print(*ringlet.compile('model.onnx').run({{'x': {INPUTS['x'].tolist()}}})['y'][0])"
    expected = reference(dense_model(), INPUTS)["y"][0]
    for process in [python(code, cwd=tmp_path) for _ in range(2)]:
        assert list(map(float, process.communicate()[0].split())) == pytest.approx(expected, abs=1e-5)
        assert process.returncode == 0
    assert not [path for path, _ in cache.entries() if path.name.startswith(".")]


@pytest.fixture
def small_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RINGLET_CACHE", str(tmp_path))
    monkeypatch.setenv("RINGLET_CACHE_MEGABYTES", "1")
    (tmp_path / "zig").mkdir()
    return tmp_path


def test_the_least_recently_used_entries_make_room(small_cache):
    for age, name in enumerate(["oldest", "used", "old"]):
        os.utime(cache.store(name, bytes(300_000)), (age, age))
    cache.find("used")
    cache.store("new", bytes(300_000))
    assert {path.name for path, _ in cache.entries()} == {"old", "used", "new"}
    cache.clear()
    assert not cache.entries()


def test_a_burst_of_programs_stays_within_the_limit_with_the_compilers_files(small_cache):
    (small_cache / "zig" / "library").write_bytes(bytes(500_000))
    for number in range(9):
        assert cache.store(f"{number}.ringlet", bytes(200_000)).exists()
        assert 700_000 <= cache.bytes_under(small_cache) <= 1 << 20
    (small_cache / "zig" / "more").write_bytes(bytes(500_000))
    cache.store("last.ringlet", bytes(200_000))
    assert cache.bytes_under(small_cache) == 600_000


def test_what_does_not_fit_evicts_nothing(small_cache):
    kept = cache.store("kept.ringlet", bytes(1000))
    assert cache.checked("large", lambda: bytes(2 << 20)).stat().st_size == 2 << 20
    assert kept.exists() and cache.bytes_under(small_cache) < 2000


@pytest.mark.parametrize("home", ["read-only", "a file", "none"])
def test_without_a_usable_home_the_cache_is_temporary(tmp_path, monkeypatch, home):
    for name in ("RINGLET_CACHE", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    if home == "none":
        monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    elif home == "a file":
        monkeypatch.setenv("HOME", __file__)
    else:  # permissions do not bind the superuser
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setattr(os, "access", lambda *_: False)
    path = cache.store("entry", b"data")
    assert path.read_bytes() == b"data"
    assert not path.is_relative_to(tmp_path)


def test_a_temporary_cache_outlasts_a_forked_child_but_not_its_owner():
    code = """if True:
        import os, sys
        from ringlet import cache
        path = cache.store("entry", b"data")
        os.fork() or sys.exit()
        os.wait()
        print(path.exists(), cache.folder())"""
    exists, folder = python(code, env=os.environ | {"RINGLET_CACHE": __file__}).communicate()[0].split()
    assert exists == "True"
    assert not os.path.exists(folder)


def test_a_failed_save_leaves_the_earlier_file_whole(tmp_path):
    path = tmp_path / "program"
    ringlet.compile(dense_model()).save(path)
    before, program, limits = path.read_bytes(), ringlet.load(path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))  # stands for a full disk
    try:
        with pytest.raises(RingletError, match="cannot write"):
            program.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [before]


def test_replacing_keeps_links_and_permissions(tmp_path):
    (tmp_path / "file").touch(0o600)
    (tmp_path / "link").symlink_to("file")
    files.write_bytes(tmp_path / "link", b"new")
    assert ((tmp_path / "file").read_bytes(), (tmp_path / "file").stat().st_mode & 0o777) == (b"new", 0o600)


@pytest.mark.parametrize("name", ["", "missing/file", "a\0b"])
def test_places_that_cannot_be_written(tmp_path, name):
    with pytest.raises(RingletError, match=tmp_path.name):
        files.write_bytes(tmp_path / name, b"data")
