"""The Python binding."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sparsr_testing as testing
from sparsr_testing import DMEM_WORDS, MAILBOX, RETURN, image, storing, vector, words

from ringlet.errors import RingletError
from ringlet.sparsr import Device, Image


@pytest.fixture(params=testing.BACKENDS)
def device(request, tmp_path, monkeypatch):
    with testing.private_device(tmp_path, monkeypatch, request.param) as opened:
        yield opened


def test_arrays_go_in_and_copies_come_out(device):
    strided = np.arange(1024).astype(np.uint8)[::-2]
    device.write_row(np.int64(4), strided)
    device.write_row(5, sparse := vector(np.random.default_rng(1), 48), compressed=True)
    device.write_words(2, np.array([-1, 0, 7, 0, 2**32 - 1])[::2])
    device.write_words(0, [])
    np.testing.assert_array_equal([device.read_row(4), device.read_row(5)], [strided, sparse])
    first, second = device.read_words(2, 2), device.read_words(4)
    assert (first.tolist(), second.tolist(), device.read_words(0, 0).size) == ([2**32 - 1, 7], [2**32 - 1], 0)


def test_mistakes_raise_and_print_nothing(device, capfd):
    row = np.ones(512, np.uint8)
    device.load(image(*storing(1), RETURN))
    mistakes = {
        "no row 32": lambda: device.write_row(32, row),
        "no row 99": lambda: device.read_row(99),
        "row is -1": lambda: device.read_row(-1),
        "row is 4294967296": lambda: device.write_row(2**32, row),
        "128 non-zero lanes": lambda: device.write_row(0, row, compressed=True),
        "packbits": lambda: device.write_row(0, np.ones(4096, bool)),
        r"shape \(511,\)": lambda: device.write_row(0, row[1:]),
        "float64": lambda: device.write_words(0, [1.5]),
        "do not form an array": lambda: device.write_words(0, [[1], [2, 3]]),
        "does not fit 32 bits": lambda: device.write_words(0, [2**32]),
        "end of DMEM": lambda: device.read_words(DMEM_WORDS, 1),
        "2 words from word 16383": lambda: device.load(Image(words([RETURN]), words([1, 1]), DMEM_WORDS - 1)),
        "end of IMEM": lambda: device.load(Image(words([RETURN] * 2), words([1]), 1), 16383),
        "cannot read": lambda: device.load("missing.spex"),
        "needs code": lambda: Image(b"abc"),
        "no word 20000": lambda: device.run(20000),
        "address is 0.5": lambda: device.run(0.5),
    }
    for cause, mistake in mistakes.items():
        with pytest.raises(RingletError, match=cause):
            mistake()
    device.run()
    assert device.read_words(0, 2).tolist() == [1, 0] and not device.read_row(0).any()
    assert capfd.readouterr().err == ""


def test_a_timeout_leaves_the_batch_running(device):
    device.load(image(*MAILBOX))
    with pytest.raises(RingletError, match="still running"):
        device.run(timeout=0.01)
    assert not device.done()
    device.write_words(0, 9)
    device.wait()
    assert device.done() and device.read_words(1) == 9


def test_a_fault_is_not_lost_by_starting_again(device):
    device.start()
    with pytest.raises(RingletError, match="load a kernel there"):
        device.start()


def test_threads_get_their_own_results(device):
    def use(row):
        for value in range(100):
            device.write_row(row, expected := np.full(512, row + value, np.uint8))
            np.testing.assert_array_equal(device.read_row(row), expected)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(use, range(4)))


def test_a_library_has_one_open_device(tmp_path, monkeypatch):
    library = testing.private_library(tmp_path, monkeypatch, "vm")
    with Device(library) as device:
        device.write_words(0, 5)
        with pytest.raises(RingletError, match="already open"):
            Device(library)
        assert device.read_words(0) == 5
    device.close()
    with pytest.raises(RingletError, match="closed"):
        device.read_words(0)
    assert Device(library).read_words(0) == 0


def test_no_device_raises_every_time(tmp_path, monkeypatch):
    library = testing.private_library(tmp_path, monkeypatch, "fpgasim")
    for _ in range(2):
        with pytest.raises(RingletError, match="no device answers"):
            Device(library)
    with pytest.raises(RingletError, match="give the path"):
        Device(tmp_path / "missing.so")
    with pytest.raises(RingletError, match="lacks sparsr_kernel_init"):
        Device(library.with_name("libsparsr_backend_vmproc.so"))
