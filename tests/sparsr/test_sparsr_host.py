"""The C interface, on both backends."""

import ctypes
import os
import struct
import threading
import time
import zlib

import numpy as np
import pytest
import sparsr_testing as testing
from sparsr_testing import DMEM_WORDS, DONE, IMEM_WORDS, MAILBOX, RETURN, ROWS, Host, storing, vector, words

from ringlet.errors import RingletError
from ringlet.sparsr import Image


@pytest.fixture(params=testing.BACKENDS)
def host(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    opened = Host(testing.private_library(tmp_path, monkeypatch, request.param))
    opened.kernel_init()
    yield opened
    opened.kernel_init()


@pytest.fixture
def uninitialised(tmp_path, monkeypatch):
    return Host(testing.private_library(tmp_path, monkeypatch, "vm"))


def container(code, data=(), address=0, version=1, flags=0, code_words=None):
    sizes = (len(code) if code_words is None else code_words, address, len(data))
    body = struct.pack("<5I", version, flags, *sizes) + words(code) + words(data)
    return b"\x7fSPX" + struct.pack("<I", zlib.crc32(body)) + body


def test_every_read_gives_what_any_write_stored(host, capfd):
    random, names = np.random.default_rng(1), ("wmem", "cmem", "wmem_raw", "cmem_raw")
    assert (host.wide_bytes(), host.read_status()) == (512, DONE)
    for row in range(ROWS):
        for name in names:
            lanes = (0, 1, 47, 48)[row % 4] if "raw" not in name else (0, 48, 49, 128)[row % 4]
            data = vector(random, lanes).tobytes()
            getattr(host, f"write_data_{name}")(data, row)
            assert {ctypes.string_at(getattr(host, f"read_data_{each}")(row), 512) for each in names} == {data}
    assert capfd.readouterr().err == ""


def test_dmem_holds_any_range_and_init_clears_everything(host):
    random = np.random.default_rng(2)
    expected = random.integers(1 << 32, size=DMEM_WORDS, dtype=np.uint32)
    host.write_data_dmem(words(expected), 0, DMEM_WORDS)
    for start in (0, DMEM_WORDS - 1, *random.integers(DMEM_WORDS, size=20).tolist()):
        count = int(random.integers(DMEM_WORDS - start + 1))
        expected[start : start + count] = random.integers(1 << 32, size=count)
        host.write_data_dmem(words(expected[start:]), start, count)
    assert host.words(0, DMEM_WORDS) == expected.tolist()
    host.write_data_wmem_raw(vector(random).tobytes(), 3)
    host.load([testing.wide_load(1, 3), *storing(9), RETURN], 10)
    host.run(10)
    host.kernel_init()
    host.load([testing.wide_store(1, 3), RETURN])
    host.run()
    host.run(10)
    assert host.memories() == ([0] * DMEM_WORDS, [bytes(512)] * ROWS)


def test_a_buffer_lasts_until_the_next_call_of_its_kind(host):
    first, second = (vector(np.random.default_rng(seed), 40).tobytes() for seed in (3, 4))
    host.write_data_wmem(first, 0)
    host.write_data_dmem(words([5, 6]), 0, 2)
    row, data = host.read_data_wmem(0), host.read_data_dmem(0, 2)
    host.write_data_wmem(second, 0)
    host.read_data_wmem_raw(0)
    host.lil_decomp_32b(host.lil_comp_32b(second, 0), 0)
    host.kernel_init()
    assert (ctypes.string_at(row, 512), ctypes.string_at(data, 8)) == (first, words([5, 6]))
    host.write_data_wmem(row, 1)
    assert host.row(1) == first


def test_bad_arguments_write_one_line_and_change_nothing(host, capfd):
    random = np.random.default_rng(5)
    for row in range(ROWS):
        host.write_data_wmem_raw(vector(random).tobytes(), row)
    host.write_data_dmem(random.bytes(4 * DMEM_WORDS), 0, DMEM_WORDS)
    host.load([*storing(77), RETURN], IMEM_WORDS - 6)
    before, sparse, huge = host.memories(), vector(random, 3).tobytes(), 0xFFFFFFFF
    cases = [
        *((f"write_data_{name}", (vector(random, 49).tobytes(), 1), "49 non-zero lanes") for name in ("wmem", "cmem")),
        *((f"write_data_{name}", (None, 1), "null") for name in ("wmem", "wmem_raw", "cmem", "cmem_raw")),
        *((f"write_data_{name}", (sparse, ROWS), "no row 32") for name in ("wmem", "wmem_raw", "cmem", "cmem_raw")),
        *((f"read_data_{name}", (row,), f"no row {row}") for name in ("wmem", "wmem_raw") for row in (ROWS, huge)),
        ("write_data_dmem", (None, 0, 1), "null"),
        ("write_data_dmem", (sparse, DMEM_WORDS - 1, 2), "end of DMEM"),
        ("write_data_dmem", (sparse, huge, 2), "end of DMEM"),
        ("write_data_dmem", (sparse, 2, huge), "end of DMEM"),
        ("read_data_dmem", (DMEM_WORDS, 1), "end of DMEM"),
        ("read_data_dmem", (1, huge), "end of DMEM"),
        ("load_batch", (None, 0, 1), "null"),
        ("load_batch", (sparse, IMEM_WORDS - 6, 7), "end of IMEM"),
        ("load_batch", (sparse, huge, 2), "end of IMEM"),
        ("execute_batch", (IMEM_WORDS,), "no word 16384"),
        ("load_batch_from_bin", (None, 0), "null"),
        ("lil_comp_32b", (None, 0), "null"),
        ("lil_comp_32b", (vector(random, 49).tobytes(), 0), "49 non-zero lanes"),
        ("lil_decomp_32b", (None, 0), "null"),
        ("lil_decomp_32b", (b"\x80\1\0\0\0".ljust(240, b"\0"), 0), "above 127"),
        ("lil_decomp_32b", ((b"\7\1\0\0\0" * 2).ljust(240, b"\0"), 0), "repeats a lane"),
    ]
    for name, arguments, cause in cases:
        assert getattr(host, name)(*arguments) is None
        (line,) = capfd.readouterr().err.splitlines()
        assert line.startswith(f"sparsr_{name}: ") and cause in line
    assert host.memories() == before
    assert (host.run(IMEM_WORDS - 6), host.words(0, 1)) == (DONE, [77])


def test_calls_before_init_are_refused(uninitialised, capfd):
    for name, (_, *types) in testing.SIGNATURES.items():
        if name != "kernel_init":
            result = getattr(uninitialised, name)(
                *(b"\1" * 4 + bytes(508) if t is ctypes.c_void_p else 1 for t in types)
            )
            assert result == {"read_status": testing.NOT_INITIALISED, "wide_bytes": 0}.get(name)
            (line,) = capfd.readouterr().err.splitlines()
            assert line.startswith(f"sparsr_{name}: ") and "call sparsr_kernel_init first" in line
    uninitialised.kernel_init()
    assert uninitialised.wide_bytes() == 512


def test_images_load_with_their_data(host, tmp_path, capfd):
    longest = "k" * 25 + ".spex"
    (tmp_path / longest).write_bytes(words([*storing(11), RETURN]))
    (tmp_path / "data.spex").write_bytes(container([*storing(12), RETURN], [7, 8, 9], DMEM_WORDS - 3))
    host.load_batch_from_bin(longest.encode(), 40)
    host.load_batch_from_bin(b"data.spex", 100)
    assert host.words(DMEM_WORDS - 4, 4) == [0, 7, 8, 9]
    assert [(host.run(address), host.words(0, 1)) for address in (40, 100)] == [(DONE, [11]), (DONE, [12])]
    assert capfd.readouterr().err == ""


OTHER = [*storing(2), RETURN]
MALFORMED = {
    "is empty": b"",
    "whole number of 32-bit words": words(OTHER)[:-1],
    "neither an instruction nor": b"\x7fELF" + bytes(60),
    "header is cut short": container(OTHER)[:24],
    "not what its header says": container(OTHER, [1])[:-4],
    "what its header says": container(OTHER, [1] * 7, code_words=0xFFFFFFFF),
    "checksum is wrong": container(OTHER, [1])[:-1] + b"\1",
    "format is unknown": container(OTHER, version=2),
    "its format": container(OTHER, flags=2),
    "has no code": container([], [1]),
}


def test_bad_images_write_one_line_and_change_nothing(host, tmp_path, capfd):
    host.load([*storing(1), RETURN], 4)
    misfits = {
        "end of IMEM": container(OTHER + [RETURN] * (IMEM_WORDS - 9), [5], 1),
        "end of DMEM": container(OTHER, [5, 5], DMEM_WORDS - 1),
        "load it at 0": container(OTHER, [5], 1, flags=1),
    }
    paths = {"No such file": "no\nsuch", "not a regular file": ".", "regular file": "pipe", "more than 30": "k" * 31}
    os.mkfifo("pipe")
    (tmp_path / ("k" * 31)).write_bytes(words(OTHER))
    for index, (cause, content) in enumerate((MALFORMED | misfits).items()):
        paths[cause] = f"{index}.spex"
        (tmp_path / paths[cause]).write_bytes(content)
    for cause, path in paths.items():
        host.load_batch_from_bin(path.encode(), 4)
        (line,) = capfd.readouterr().err.splitlines()
        assert cause in line
    assert (host.run(4), host.words(0, DMEM_WORDS)) == (DONE, [1] + [0] * (DMEM_WORDS - 1))


def test_python_reads_and_writes_the_same_format(tmp_path):
    path = tmp_path / "kernel.spex"
    for made, content in (
        (Image(words(OTHER)), words(OTHER)),
        (Image(words(OTHER), words([1, 2]), 9), container(OTHER, [1, 2], 9)),
        (Image(words(OTHER), runs_only_at_zero=True), container(OTHER, flags=1)),
        (Image(words([0])), container([0])),
    ):
        made.save(path)
        assert (path.read_bytes(), Image.read(path)) == (content, made)
    for cause, content in MALFORMED.items():
        path.write_bytes(content)
        with pytest.raises(RingletError, match=cause):
            Image.read(path)


def test_the_codec_needs_no_device_and_matches_numpy(uninitialised, capfd):
    random = np.random.default_rng(6)
    for lanes in range(49):
        data = vector(random, lanes)
        expected = np.zeros(48, [("lane", "u1"), ("value", "<u4")])
        expected["lane"][:lanes] = occupied = np.flatnonzero(data.view(np.uint32))
        expected["value"][:lanes] = data.view(np.uint32)[occupied]
        assert ctypes.string_at(uninitialised.lil_comp_32b(data.tobytes(), 0), 240) == expected.tobytes()
        shuffled = random.permutation(expected).tobytes()
        assert ctypes.string_at(uninitialised.lil_decomp_32b(shuffled, 0), 512) == data.tobytes()
    assert tuple(capfd.readouterr()) == ("", "")
    uninitialised.lil_decomp_32b(uninitialised.lil_comp_32b(words([0] * 127 + [0xBEEF]), 1), 1)
    assert capfd.readouterr().out == "lane 127: 0x0000beef\n" * 2


def test_a_batch_runs_beside_the_host(host):
    host.load(MAILBOX)
    host.execute_batch(0)
    assert [host.read_status() for _ in range(5)] == [0] * 5
    host.write_data_dmem(words([42]), 0, 1)
    assert (host.wait(), host.words(0, 2)) == (DONE, [42, 42])


def test_a_batch_advances_without_being_polled(host):
    host.load(testing.counting(1_000_000))
    host.execute_batch(0)
    deadline = time.monotonic() + 20
    while host.words(0, 1) != [1_000_000]:
        assert time.monotonic() < deadline


def test_a_million_polls_outlast_a_long_batch(host):
    host.load(MAILBOX)
    host.execute_batch(0)
    started = time.monotonic()
    assert not any(host.read_status() for _ in range(200))
    assert (time.monotonic() - started) / 200 * 1_000_000 >= 100


def test_loading_waits_for_the_batch_while_other_threads_work(host):
    host.load(MAILBOX)
    host.execute_batch(0)
    release = threading.Timer(0.05, host.write_data_dmem, (words([8]), 0, 1))
    release.start()
    host.load([*storing(3, word=2), RETURN])
    release.join()
    assert (host.run(), host.words(0, 3)) == (DONE, [8, 8, 3])


def test_starting_during_a_batch_returns_at_once_and_the_batches_run_in_turn(host):
    load, store = testing.load_word, testing.store_word
    start_of_dmem = testing.constant(5, 0x80000000)
    host.load(MAILBOX)
    host.load([*start_of_dmem, load(6, 5, 4), testing.add_immediate(6, 6, 1), store(6, 5, 4), RETURN], 100)
    host.load([*start_of_dmem, load(6, 5, 4), store(6, 5, 8), RETURN], 200)
    for address in (0, 100, 100, 200):
        host.execute_batch(address)
    assert (host.read_status(), host.words(0, 3)) == (0, [0, 0, 0])
    host.write_data_dmem(words([40]), 0, 1)
    deadline = time.monotonic() + 30
    while host.words(2, 1) == [0]:  # the status is not read, so the queue must move by itself
        assert time.monotonic() < deadline
    assert (host.wait(), host.words(0, 3)) == (DONE, [40, 42, 42])


def test_init_stops_a_batch_and_those_behind_it(host, capfd):
    host.load([*storing(5), testing.jump(0, -4)])
    host.execute_batch(0)
    host.execute_batch(0)
    host.kernel_init()
    assert (host.read_status(), host.words(0, 1), capfd.readouterr().err) == (DONE, [0], "")


@pytest.mark.parametrize(("backend", "status"), [("vm", DONE), ("vmproc", 0x101)])
def test_a_fault_sets_done_and_is_reported_once(backend, status, tmp_path, monkeypatch, capfd):
    host = Host(testing.private_library(tmp_path, monkeypatch, backend))
    host.kernel_init()
    host.load([*storing(4), 0xFFFFFFFF, RETURN])
    assert (host.run(), host.read_status(), host.words(0, 1)) == (status, status, [4])
    (line,) = capfd.readouterr().err.splitlines()
    assert "word 5: illegal instruction 0xffffffff" in line
    assert host.run(6) == DONE
