"""The stand-ins catch what they claim to. Without this, a test that passes through them would prove nothing."""

import ctypes
import os
from ctypes import byref, c_size_t, c_void_p

import numpy as np
import pytest

pytestmark = pytest.mark.slow

NOT_INITIALIZED, UNSUPPORTED_PTX_VERSION, CAPTURE_INVALIDATED = 3, 222, 901
DEVICE_MAP = 2
KERNELS = b"""
extern "C" __global__ void __launch_bounds__(64) reverse(float *__restrict__ data, int wait) {
    __shared__ float tile[64];
    float *own = data + blockIdx.x * 64 + threadIdx.x;
    tile[threadIdx.x] = *own;
    if (wait) __syncthreads();
    *own = tile[63 - threadIdx.x];
}
extern "C" __global__ void store(char *data, long long offset) { *(float4 *)(data + offset) = make_float4(1, 2, 3, 4); }
extern "C" __global__ void diverge() { if (threadIdx.x % 2) __syncthreads(); else __syncthreads(); }
extern "C" __global__ void greedy(float *data) { __shared__ float tile[12289]; *data = tile[threadIdx.x]; }
"""


def compiled(kind):
    nvrtc, program, size = ctypes.CDLL(os.environ["RINGLET_NVRTC"]), c_void_p(), c_size_t()
    assert not nvrtc.nvrtcCreateProgram(byref(program), KERNELS, None, 0, None, None)
    assert not nvrtc.nvrtcCompileProgram(program, 1, (ctypes.c_char_p * 1)(b"--gpu-architecture=sm_86"))
    getattr(nvrtc, f"nvrtcGet{kind}Size")(program, byref(size))
    image = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{kind}")(program, image)
    nvrtc.nvrtcDestroyProgram(byref(program))
    return image


class Session:
    """A context with a stream, the kernels, and 128 floats each of device memory and of pinned memory."""

    def __init__(self, gpu):
        self.gpu, self.cuda = gpu, gpu.library
        self.cuda.cuInit(0)
        self.cuda.cuCtxPushCurrent_v2(self.make("cuDevicePrimaryCtxRetain", 0))
        self.stream = self.make("cuStreamCreate", 1)
        self.module = self.make("cuModuleLoadData", compiled("CUBIN"))
        self.memory = self.make("cuMemAlloc_v2", c_size_t(512))
        self.pinned = self.make("cuMemHostAlloc", c_size_t(512), DEVICE_MAP)
        self.values = np.ctypeslib.as_array(ctypes.cast(self.pinned, ctypes.POINTER(ctypes.c_float)), [128])
        self.values[:] = np.arange(128)

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.cuda.cuMemFreeHost(self.pinned)
        self.cuda.cuMemFree_v2(self.memory)
        self.cuda.cuModuleUnload(self.module)
        self.cuda.cuStreamDestroy_v2(self.stream)
        self.cuda.cuCtxPopCurrent_v2(None)
        self.cuda.cuDevicePrimaryCtxRelease_v2(0)

    def make(self, function, *arguments):
        made = c_void_p()
        assert getattr(self.cuda, function)(byref(made), *arguments) == 0
        return made

    def launch(self, name, blocks, threads, *arguments):
        kernel = self.make("cuModuleGetFunction", self.module, name.encode())
        addresses = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        return self.cuda.cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, self.stream, addresses, None)

    def upload(self, host, size=512):
        return self.cuda.cuMemcpyHtoDAsync_v2(self.memory, host, c_size_t(size), self.stream)

    def submit_reversal(self, with_barrier=True):
        assert not self.upload(self.pinned)
        assert not self.launch("reverse", 2, 64, self.memory, ctypes.c_int(with_barrier))
        assert not self.cuda.cuMemcpyDtoHAsync_v2(self.pinned, self.memory, c_size_t(512), self.stream)

    def wait(self):
        return self.cuda.cuStreamSynchronize(self.stream)

    def assert_breach(self, status, words):
        assert status != 0
        assert words in self.gpu.take_breach()


REVERSED = np.arange(128).reshape(2, 64)[:, ::-1].ravel()


def test_results_come_only_after_a_wait_and_only_with_their_barrier(gpu):
    with Session(gpu) as session:
        session.submit_reversal()
        assert np.array_equal(session.values, np.arange(128))
        assert not session.wait()
        assert np.array_equal(session.values, REVERSED)
        session.submit_reversal(with_barrier=False)
        assert not session.wait()
        assert np.isnan(session.values).any()


def test_kernels_reach_mapped_memory_and_copies_stay_on_the_device(gpu):
    with Session(gpu) as session, gpu.counting() as counts:
        mapped = session.make("cuMemHostGetDevicePointer_v2", session.pinned, 0)
        second_half = c_void_p(session.memory.value + 256)
        assert not session.launch("store", 1, 1, mapped, ctypes.c_longlong(16))
        assert not session.upload(session.pinned)
        assert not session.cuda.cuMemcpyDtoDAsync_v2(second_half, session.memory, c_size_t(32), session.stream)
        assert not session.cuda.cuMemsetD8Async(second_half, 0, c_size_t(8), session.stream)
        result = (ctypes.c_float * 8)()
        assert not session.cuda.cuMemcpyDtoHAsync_v2(result, second_half, c_size_t(32), session.stream)
        assert not session.wait()
    assert list(result) == [0, 0, 2, 3, 1, 2, 3, 4]
    assert counts["pinned_bytes_uploaded"] == 512
    assert counts["device_bytes_copied"] == counts["pageable_bytes_downloaded"] == 32


def test_a_graph_replays_what_was_captured(gpu):
    with Session(gpu) as session:
        cuda, graph = session.cuda, c_void_p()
        assert not cuda.cuStreamBeginCapture_v2(session.stream, 1)
        session.submit_reversal()
        assert not cuda.cuStreamEndCapture(session.stream, byref(graph))
        executable = session.make("cuGraphInstantiateWithFlags", graph, c_size_t(0))
        cuda.cuGraphDestroy(graph)
        with gpu.counting() as counts:
            for _ in range(3):
                assert not cuda.cuGraphLaunch(executable, session.stream)
            assert not session.wait()
        cuda.cuGraphExecDestroy(executable)
        assert np.array_equal(session.values, REVERSED)
    assert [counts[name] for name in ("graph_launches", "kernels", "kernel_launches", "waits")] == [3, 3, 0, 1]


def test_misuse_is_refused(gpu):
    assert gpu.library.cuDeviceGet(byref(ctypes.c_int()), 0) == NOT_INITIALIZED
    assert "cuInit has not been called" in gpu.take_breach()
    with Session(gpu) as session:
        cuda, unused = session.cuda, byref(c_void_p())
        session.assert_breach(session.upload(session.pinned, 513), "not all inside")
        session.assert_breach(session.launch("reverse", 1, 65, session.memory, ctypes.c_int()), "65 threads")
        session.assert_breach(session.launch("greedy", 1, 1, session.memory), "48 KB")
        pageable = ctypes.create_string_buffer(512)
        for call in (session.wait, lambda: cuda.cuMemAlloc_v2(unused, c_size_t(4)), lambda: session.upload(pageable)):
            assert not cuda.cuStreamBeginCapture_v2(session.stream, 1)
            session.assert_breach(call(), "capture")
            assert cuda.cuStreamEndCapture(session.stream, unused) == CAPTURE_INVALIDATED
        context = session.make("cuCtxPopCurrent_v2")
        session.assert_breach(session.wait(), "no current context")
        cuda.cuCtxPushCurrent_v2(context)
        child = os.fork()
        if not child:
            os._exit(session.wait())
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == NOT_INITIALIZED
        assert gpu.live()["device memory"] == 1


def test_faults_in_kernels_are_caught(gpu):
    for name, offset, words in [("store", 512, "outside"), ("store", 4, "misaligned"), ("diverge", 0, "barriers")]:
        with Session(gpu) as session:
            assert not session.launch(name, 1, 2, session.memory, ctypes.c_longlong(offset))
            session.assert_breach(session.wait(), words)
            assert session.upload(session.pinned) != 0  # the fault stays with the context


@pytest.mark.standin(driver=12020, nvrtc=12080)
def test_an_older_driver_takes_a_binary_of_its_major_version_but_no_newer_ptx(gpu):
    with Session(gpu) as session:
        assert session.cuda.cuModuleLoadData(byref(c_void_p()), compiled("PTX")) == UNSUPPORTED_PTX_VERSION
