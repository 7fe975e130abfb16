"""The `sparsr` device against NumPy, with a trace to show where each task ran."""

import json
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from sparsr_testing import BACKENDS, private_library

import ringlet
from ringlet import conformance
from ringlet.errors import RingletError
from ringlet.tools.tracing import traced

pytestmark = pytest.mark.slow

HAMMING = "f(a: u32[N, W], b: u32[W]) -> (y: i32[N]) { y[n] = sum(w < W, i32(popcount(a[n, w] ^ b[w]))) }"
INVERT = "f(a: u32[N, W]) -> (y: u32[N, W]) { y[n, w] = ~a[n, w] }"


@pytest.fixture
def use(tmp_path, monkeypatch):
    def choose(backend, **settings):
        monkeypatch.setenv("RINGLET_SPARSR_LIBRARY", str(private_library(tmp_path, monkeypatch, backend, **settings)))

    return choose


def bits(*shape, dtype=np.uint32, seed=0):
    return np.random.default_rng([seed, *shape]).integers(np.iinfo(dtype).max, size=shape, dtype=dtype, endpoint=True)


def ones(values, axis=-1):
    return np.bitwise_count(values).sum(axis, dtype=np.int64)


def tallies(members):
    return np.unpackbits(members[..., None].view(np.uint8), axis=-1, bitorder="little").sum(0)


def compiled(text, inputs, outputs="y", devices=("sparsr",), **options):
    model = ringlet.Model()
    model.add(ringlet.fragment(f"fragment {text}"), list(inputs), list(outputs))
    return ringlet.compile(model, devices=list(devices), **options)


def placed(folder, work):
    """What `work` gives, and the place where each of its tasks ran."""
    with traced(folder / "trace.json"):
        result = work()
    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    return result, [event["cat"] for event in events if event["ph"] == "X" and event["cat"] != "copy"]


def check(folder, text, inputs, expected, places=("sparsr",), **options):
    results, found = placed(folder, lambda: compiled(text, inputs, expected, **options).run(inputs))
    for name, wanted in expected.items():
        np.testing.assert_array_equal(results[name], wanted, err_msg=name)
    assert set(found) == set(places)


@pytest.mark.parametrize("backend", BACKENDS)
def test_maps_and_counts(tmp_path, use, backend):
    use(backend)
    a, b = bits(37, 301), bits(3, 301)
    text = """f(a: u32[N, W], b: u32[M, W]) -> (x: u32[N, W], y: i32[N, M], z: f32[N]) {
        x[n, w] = ~(a[n, w] & b[1, W - 1 - w]) ^ (b[0, w] | 0xF00F)
        y[n, m] = sum(w < W, i32(popcount(a[n, w] ^ b[m, w])))
        z[n] = f32(sum(m < M, w < W, popcount(~a[n, w] | b[m, w])) // 3 + u32(n)) * 0.5
    }"""
    expected = {
        "x": ~(a & b[1, ::-1]) ^ (b[0] | 0xF00F),
        "y": ones(a[:, None] ^ b),
        "z": (ones(~a[:, None] | b, (1, 2)) // 3 + np.arange(37)) / 2,
    }
    check(tmp_path, text, {"a": a, "b": b}, expected)


@pytest.mark.parametrize("backend", BACKENDS)
def test_tallies(tmp_path, use, backend):
    use(backend)
    a, b = bits(70, 523, dtype=np.uint8), bits(70, 523, dtype=np.uint8, seed=1)
    text = """f(a: u8[K, W], b: u8[K, W]) -> (x: i32[W, 8], y: bool[5, W]) {
        x[w, j] = sum(k < K, i32(a[k, w] >> u8(j) & 1))
        y[j, w] = sum(k < K, (a[k, w] & b[k, w]) >> u8(j) & 1) >= 17
    }"""
    check(tmp_path, text, {"a": a, "b": b}, {"x": tallies(a), "y": tallies(a & b)[:, :5].T >= 17})


def test_work_that_only_resembles_a_pattern_stays_on_the_cpu(tmp_path, use):
    use("vm")
    a = bits(5, 9, dtype=np.uint8)
    text = """f(a: u8[K, W]) -> (u: u8[W, 8], v: u8[W, 8], x: u8[K], y: u8[K, W], z: u8[W]) {
        u[w, j] = sum(k < K, a[k, w] >> u8(j) & 2)
        v[w, j] = sum(k < K, a[k, w] >> u8(7 - j) & 1)
        x[k] = max(w < W, popcount(a[k, w]))
        y[k, w] = a[k, w] ^ (a[k, w] + 1)
        z[w] = ~a[a[0, w] % 5, w]
    }"""
    expected = {
        "u": 2 * tallies(a >> 1),
        "v": tallies(a)[:, ::-1],
        "x": np.bitwise_count(a).max(1),
        "y": a ^ (a + 1),
        "z": ~a[a[0] % 5, np.arange(9)],
    }
    check(tmp_path, text, {"a": a}, expected, places=["cpu"])


def test_a_stream_with_history_and_constants(tmp_path, use):
    use("vm")
    a, b = bits(23, 70, dtype=np.uint64), bits(70, dtype=np.uint64)
    text = """f(a: u64[T, W], b: u64[W]) -> (y: u64[T - 5]) {
        y[t] = sum(w < W, popcount(a[t, w] ^ a[t + 5, w] & b[w])) }"""
    program = compiled(text, "ab", shapes={"a": [None, 70]}, constants={"b": b}, time={"a": 0}, hop=2)

    def streamed():
        with program.stream() as stream:
            return np.concatenate([stream.push({"a": a})["y"], stream.flush()["y"]])

    result, places = placed(tmp_path, streamed)
    np.testing.assert_array_equal(result, ones(a[:-5] ^ a[5:] & b))
    assert "sparsr" in places


def test_programs_take_turns(use):
    use("vmproc")  # its calls wait, which lets the threads interleave
    a, b = bits(150, 130), bits(130)
    cases = [
        (compiled(HAMMING, "ab"), {"a": a, "b": b}, ones(a ^ b)),
        (compiled(INVERT, "a"), {"a": a}, ~a),
    ]

    def repeat(program, inputs, expected):
        return all(np.array_equal(program.run(inputs)["y"], expected) for _ in range(30))

    assert all(repeat(*case) for case in cases)
    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(lambda case: repeat(*case), cases * 2))


@pytest.mark.parametrize(
    ("backend", "settings", "message"),
    [("fpgasim", {}, "no device answers"), ("vm", {"dense_store": "fault"}, "non-zero lanes")],
)
def test_a_missing_or_faulting_device_fails_the_run(use, backend, settings, message):
    use(backend, **settings)
    with pytest.raises(RingletError, match=f"device 'sparsr'.*{message}"):
        compiled(INVERT, "a").run({"a": bits(150, 130)})


@pytest.mark.parametrize(("library", "message"), [("/missing/lib.so", "cannot load"), ("libm.so.6", "lacks sparsr_")])
def test_a_wrong_library_fails_the_run(monkeypatch, library, message):
    monkeypatch.setenv("RINGLET_SPARSR_LIBRARY", library)
    with pytest.raises(RingletError, match=f"{message}.*RINGLET_SPARSR_LIBRARY"):
        compiled(INVERT, "a").run({"a": bits(150, 130)})


def test_the_example_agrees_on_every_device(tmp_path, monkeypatch):
    monkeypatch.delenv("RINGLET_SPARSR_LIBRARY", raising=False)
    classify = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "hyperdimensional.py"))["classify"]
    expected, labels = classify(["cpu"])
    np.testing.assert_array_equal(expected.argmin(1), labels)
    (distances, _), places = placed(tmp_path, lambda: classify(["sparsr"]))
    np.testing.assert_array_equal(distances, expected)
    assert places.count("sparsr") == 4  # three tallies and the distances
    np.testing.assert_array_equal(classify(["cpu", "sparsr"])[0], expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32, np.uint64])
@pytest.mark.parametrize(("count", "width"), [(2, 2), (33, 512), (64, 129), (1001, 65)])
def test_shapes_and_types(tmp_path, use, dtype, count, width):
    use("vm")
    a, size = bits(count, width, dtype=dtype), np.iinfo(dtype).bits
    text = """f(a: U[K, W]) -> (x: U[W, K], y: U[K], z: i32[W, BITS]) {
        x[w, k] = ~a[k, w]
        y[k] = sum(w < W, popcount(~a[k, w]))
        z[w, j] = sum(k < K, i32(a[k, w] >> U(j) & 1))
    }""".replace("U", f"u{size}").replace("BITS", str(size))
    check(tmp_path, text, {"a": a}, {"x": ~a.T, "y": ones(~a).astype(dtype), "z": tallies(a)})


@pytest.mark.parametrize("name", conformance.CASES)
def test_conformance(use, name):
    use("vm")
    assert conformance.check("sparsr", name) == 0
