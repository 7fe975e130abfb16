"""The stand-in catches breaches of AscendCL's rules, so that passing on it means something."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int64, c_size_t, c_uint64, c_void_p

import pytest
from ascend_testing import StandIn

ND, NCL, UPLOAD, DOWNLOAD = 2, 47, 1, 2


class Host(StandIn):
    """A correct host, with a stream, 64 bytes on the device and as many pinned."""

    def __init__(self):
        super().__init__()
        self.library.aclCreateTensor.restype = c_void_p
        self.library.aclInit(None)
        self.library.aclrtSetDevice(0)
        self.context, self.stream = self.made("aclrtCreateContext", 0), self.made("aclrtCreateStream")
        self.memory, self.pinned = self.made("aclrtMalloc", c_size_t(64), 0), self.made("aclrtMallocHost", c_size_t(64))

    def made(self, function, *arguments):
        handle = c_void_p()
        getattr(self.library, function)(byref(handle), *arguments)
        return handle

    def tensor(self, shape=(2, 2), strides=(2, 1), start=0, layout=ND, stored=4):
        rank, array, address = c_uint64(len(shape)), c_int64 * len(shape), c_void_p(self.memory.value + start)
        view = (array(*shape), rank, 0, array(*strides), c_int64(0), layout)
        return c_void_p(self.library.aclCreateTensor(*view, byref(c_int64(stored)), c_uint64(1), address))

    def prepared(self, operator, *arguments):
        size, executor = c_uint64(), c_void_p()
        getattr(self.library, f"aclnn{operator}GetWorkspaceSize")(*arguments, byref(size), byref(executor))
        return size, executor

    def exponentiate(self, times=1):
        prepared = self.prepared("Exp", self.tensor(), self.tensor(start=32))
        for _ in range(times):
            self.library.aclnnExp(None, *prepared, self.stream)

    def copy(self, to, source, direction):
        self.library.aclrtMemcpyAsync(to, c_size_t(16), source, c_size_t(16), direction, self.stream)


@pytest.fixture
def host():
    made = Host()
    yield made
    made.library.standin_reset(0)


def in_another_thread(function):
    with ThreadPoolExecutor(1) as threads:
        threads.submit(function).result()


BREACHES = {
    "before aclInit": lambda host: (host.reset(), host.library.aclrtSetDevice(0)),
    "no context on this thread": lambda host: in_another_thread(host.exponentiate),
    "stream outside the context": lambda host: (host.made("aclrtCreateContext", 0), host.exponentiate()),
    "the executor is spent": lambda host: host.exponentiate(times=2),
    "a stream still uses it": lambda host: (host.exponentiate(), host.library.aclrtFree(host.memory)),
    "has not been synchronised": lambda host: (host.exponentiate(), host.library.aclrtDestroyStream(host.stream)),
    "still has a stream": lambda host: host.library.aclrtDestroyContext(host.context),
    "has not been freed": lambda host: host.library.aclrtResetDevice(0),
    "still in use": lambda host: host.library.aclFinalize(),
    "not an allocation": lambda host: host.library.aclrtFree(None),
    "the size is 0": lambda host: host.made("aclrtMalloc", c_size_t(0), 0),
    "not pinned": lambda host: host.copy(host.memory, bytes(16), UPLOAD),
    "outside device memory": lambda host: host.tensor(start=32, stored=9),
    "not aligned": lambda host: host.tensor(start=4),
    "negative stride": lambda host: host.tensor(strides=(2, -1)),
    "leaves its storage": lambda host: host.tensor(strides=(3, 1)),
    "bad format": lambda host: host.prepared("Exp", host.tensor(layout=NCL), host.tensor()),
    "shapes do not fit": lambda host: host.prepared("Exp", host.tensor(), host.tensor((1, 2))),
    "overlaps itself": lambda host: host.prepared("Exp", host.tensor(), host.tensor(strides=(0, 1))),
    "bad workspace": lambda host: host.library.aclnnMatmul(
        None, *host.prepared("Matmul", host.tensor(), host.tensor(), host.tensor(start=32), 0), host.stream
    ),
}


@pytest.mark.parametrize("rule", BREACHES)
def test_breaches_are_caught(host, rule):
    assert not host.breach
    BREACHES[rule](host)
    assert rule in host.breach


def test_leaks_are_caught(host):
    with pytest.raises(AssertionError):
        host.assert_clean()


def test_nothing_happens_until_the_stream_is_synchronised(host):
    numbers = (ctypes.c_float * 4).from_address(host.pinned.value)
    numbers[:] = [0] * 4
    host.copy(host.memory, host.pinned, UPLOAD)
    host.exponentiate()
    host.copy(host.pinned, c_void_p(host.memory.value + 32), DOWNLOAD)
    assert list(numbers) == [0] * 4
    host.library.aclrtSynchronizeStream(host.stream)
    assert list(numbers) == [1] * 4 and not host.breach


def test_the_host_cannot_read_device_memory(host):
    reading, writing = os.pipe()
    with open(reading, "rb"), open(writing, "wb", buffering=0) as pipe:
        assert pipe.write((ctypes.c_char * 4).from_address(host.pinned.value)) == 4
        with pytest.raises(OSError, match="Bad address"):
            pipe.write((ctypes.c_char * 4).from_address(host.memory.value))
