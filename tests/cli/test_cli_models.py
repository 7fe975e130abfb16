"""Computational models on the command line, and drawings."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import scipy.signal
import soundfile
from networks import assert_close, noise
from test_cli_support import accumulator_model, filter_model, ringlet  # noqa: F401

from ringlet import RingletError, Stream

# ruff: noqa: F811

SCRIPT = """
import ringlet

print("loading")
smooth = ringlet.Model()
smooth.add(ringlet.signal.fir([0.5, 0.3, 0.1]), ["x"], ["y"], name="cheap")
smooth.add(ringlet.signal.fir([0.5, 0.3, 0.1, 0]), ["x"], ["y"], name="dear")

python = ringlet.Model()
python.add(lambda a, b: a * b, ["a", "b"], ["c"], name="product")

if __name__ == "__main__":
    raise SystemExit
"""


@pytest.fixture(autouse=True)
def script(ringlet):
    Path("models.py").write_text(SCRIPT)


def test_a_model_filters_audio_from_its_file_and_compiled(ringlet):
    soundfile.write("in.wav", x := noise(3000) / 5, 8000, "FLOAT")
    ringlet("compile models.py:smooth -o smooth.ringlet --hop 16")
    for model in "models.py:smooth --hop 16", "smooth.ringlet":
        assert not ringlet(f"run {model} in.wav -o out.npz").out
        assert_close(dict(np.load("out.npz")), {"y": np.float32(scipy.signal.lfilter([0.5, 0.3, 0.1], 1, x))})
    assert "matches" in ringlet("check smooth.ringlet --against models.py:smooth --steps 5").out
    assert json.loads(ringlet("bench models.py:smooth --hop 16 --seconds 0.01 --json").out)["hop"] == 16


def test_check_compares_the_stream_with_code_that_does_not_stream(ringlet, monkeypatch):
    line = "check models.py:smooth --hop 16 --steps 5"
    cases = json.loads(ringlet(f"{line} --json").out)["cases"]
    assert [case["outputs"][0]["compared"] for case in cases] == [80, 56, 1, 80]
    push = Stream.push
    monkeypatch.setattr(Stream, "push", lambda self, inputs: {"y": push(self, inputs)["y"] * 2})
    assert "output 'y' differs" in ringlet(line, status=1).err


def test_check_takes_a_model_with_a_network_and_its_states(ringlet):
    accumulator_model()
    Path("net.py").write_text(
        "import ringlet\nmodel = ringlet.Model()\n"
        "model.add('accumulator.onnx', ['x'], ['y'], states={'h': 'hn'}, constants={'gain': 2.0}, join={'y': 1})"
    )
    assert "matches" in ringlet("check net.py --time x=1 --steps 3").out


def test_python_runs_on_arrays_as_they_were_saved(ringlet):
    np.save("a", np.arange(6).reshape(2, 3))
    np.save("b", np.float64(0.1))
    ringlet("run models.py:python a=a.npy b=b.npy -o c.npz")
    np.testing.assert_array_equal(np.load("c.npz")["c"], np.arange(6).reshape(2, 3) * 0.1, strict=True)
    Path("models.py").rename("Models.PY")
    assert "product" in ringlet("explain Models.PY:python").out


@pytest.mark.parametrize("line", ["compile -o out", "bench", "check", "explain --c out", "explain --stream --hop 2"])
def test_what_python_rules_out_is_said(ringlet, line):
    assert "'product' calls Python" in ringlet(line, "models.py:python", status=1).err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("line", "text", "message"),
    [
        ("explain models.py", "", "2 models; give models.py:smooth or models.py:python"),
        ("explain models.py:absent", "", "no model 'absent'"),
        ("explain absent.py:model", "", "cannot read absent.py"),
        ("explain bad.py:model", "model = 3", "is a int, not a ringlet.Model"),
        ("explain bad.py:model", "\n1 / 0", "bad.py, line 2: ZeroDivisionError"),
        ("explain bad.py:model", "def", "SyntaxError"),
        ("explain bad.py:model", "raise SystemExit", "exits when it is imported"),
        ("explain models.py:smooth --graph out.png", "", ".svg, .dot, .mmd"),
        ("check models.py:smooth --shape x=8 --no-stream", "", "give --time or --stream"),
        ("check models.py:smooth --hop 16 --reference onnx", "", "leave out --reference"),
    ],
)
def test_refusals(ringlet, line, text, message):
    Path("bad.py").write_text(text)
    assert message in ringlet(line, status=1).err


def test_explain_lists_and_draws_the_plan(ringlet):
    plan = json.loads(ringlet("explain models.py:smooth --hop 16 --graph plan.svg --json").out)["plan"]
    assert [each["name"] for each in plan["operations"]] == ["cheap"]
    groups = ElementTree.parse("plan.svg").iterfind(".//{*}g[@class]")
    nodes = [each for each in groups if each.get("class").startswith("node")]
    roles = {node.find("{*}text").text.split()[0]: node.get("class").split()[1] for node in nodes}
    assert roles == {"x": "given", "y": "wanted", "cheap": "planned", "dear": "unused"}


@pytest.mark.parametrize(("file", "start"), [("plan.dot", "digraph"), ("plan.mmd", "flowchart")])
def test_an_onnx_file_is_drawn_without_its_weights(ringlet, file, start):
    filter_model()
    ringlet(f"explain filter.onnx --time x=2 --hop 8 --graph {file}")
    text = Path(file).read_text()
    assert text.startswith(start) and text.count("Conv node") == 2 and "constant" not in text


def test_threads_and_devices_reach_the_compiler(ringlet, monkeypatch):
    def refuse(model, **options):
        raise RingletError(f"{options['threads']} {options['devices']}")

    monkeypatch.setattr("ringlet.compile", refuse)
    assert (
        "3 ['cpu', 'opencl']"
        in ringlet("bench models.py:smooth --threads 3 --device cpu --device opencl", status=1).err
    )


DEMEAN = """
import ringlet
model = alias = ringlet.Model()
model.add(lambda x: x - x.mean(axis=0), ["x"], ["y"], name="demean")
"""


@pytest.mark.parametrize("options", ["--shape x=?,2", "--shape x=3,2", "--shape x=?,2 --time x=0"])
def test_a_python_operation_keeps_the_rows_and_names_of_a_table(ringlet, options):
    Path("plan.py").write_text(DEMEAN)
    Path("in.csv").write_text("east,north\n1,10\n2,20\n6,60\n")
    ringlet(f"run plan.py in.csv --rate 2 -o out.csv {options}")
    rows = ['"time","y[east]","y[north]"', "0.0,-2.0,-20.0", "0.5,-1.0,-10.0", "1.0,3.0,30.0"]
    assert Path("out.csv").read_text().splitlines() == rows
