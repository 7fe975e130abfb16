"""What the tests of the command line share, and the behaviour common to all commands."""

import subprocess
import sys
from dataclasses import dataclass

import onnx
import pytest
import typer
from networks import Network

from ringlet.cli.main import app, main
from ringlet.version import VERSION


@dataclass
class Result:
    status: int
    out: str
    err: str


@pytest.fixture
def ringlet(capsys, tmp_path, monkeypatch):
    """Runs a command line, split at its spaces, in this process and in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, status=0):
        with pytest.raises(SystemExit) as ending:
            main([*line.split(), *more])
        result = Result(ending.value.code, *capsys.readouterr())
        assert result.status == status, result
        assert "fault in Ringlet" not in result.err
        return result

    return run


def saved(model, name):
    onnx.save(model, name)
    return model


def filter_model():
    """A centred filter of 5 taps in 2 channels, then a causal one of 3."""
    net = Network()
    x = net.input("x", [1, 1, "time"])
    hidden = net.Relu(net.Conv(x, net.weights(2, 1, 5), net.weights(2), pads=[2, 2]))
    return saved(net.model(y=net.Conv(hidden, net.weights(1, 2, 3), pads=[2, 0])), "filter.onnx")


def accumulator_model():
    """Per call: 4 samples, a gain and a state."""
    net = Network()
    x, h, gain = net.input("x", [1, 4]), net.input("h", [1, 4]), net.input("gain", [1])
    total = net.Add(net.Mul(h, 0.5), x)
    return saved(net.model(y=net.Mul(total, gain), hn=total), "accumulator.onnx")


def dense_model(name="dense.onnx", seed=0, output="y"):
    net = Network(seed)
    return saved(net.model(**{output: net.MatMul(net.input("x", [1, 6]), net.weights(6, 3))}), name)


ACCUMULATOR = "accumulator.onnx --time x=1 --state h=hn"


def command_lines(command, words=()):
    yield " ".join(words)
    for name, member in getattr(command, "commands", {}).items():
        yield from command_lines(member, (*words, name))


@pytest.mark.parametrize("command", list(command_lines(typer.main.get_command(app))))
def test_help_has_an_example(ringlet, command):
    assert f"Example: ringlet {command}" in ringlet(f"{command} --help").out


@pytest.mark.parametrize("words", ["run", "oaax convert"])
def test_help_imports_nothing_heavy(words):
    command = [sys.executable, "-X", "importtime", "-m", "ringlet", *words.split(), "--help"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "typer" in imported
    assert not imported & {"numpy", "onnx", "rich.console", "cffi", "soundfile", "pydantic"}


def test_version(ringlet):
    assert ringlet("--version").out == f"ringlet {VERSION}\n"


@pytest.mark.parametrize(
    "options",
    [
        "--time x",
        "--time x=1 --time x=2",
        "--hop 0",
        "--hop 4 --hop 8",
        "--shape x=1,a",
        "--constant sr=fast",
        "--state h=hn --no-states",
        "--mode sideways",
        "--rate 0",
        "--unknown",
    ],
)
def test_wrong_usage_has_status_2(ringlet, options):
    assert options.split()[0] in ringlet(f"explain model.onnx {options}", status=2).err


@pytest.mark.parametrize(("model", "hint"), [("absent.onnx", "check the path"), ("silero", "silero-vad")])
def test_a_failure_is_one_line(ringlet, model, hint):
    result = ringlet(f"explain {model}", status=1)
    assert hint in result.err and result.err.count("\n") == 1 and not result.out


def test_an_interrupt_is_quiet(ringlet, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr("ringlet.tools.installation.devices", interrupt)
    assert not ringlet("devices", status=130).err.strip()
