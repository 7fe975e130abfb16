"""Builds the stand-in for AscendCL, and installs it as a toolkit."""

import ctypes
import functools
import gc
from pathlib import Path

import numpy as np
import pytest

import ringlet
from ringlet.native import targets, toolchain

OLD_NAMES = ("ascendcl", "nnopbase", "opapi")
NEW_NAMES = ("acl_rt", "nnopbase", "opapi_math", "opapi_nn")
CARD_950, CARD_A2, CARD_A2_BY_THE_MANUAL, CARD_310B, CARD_310P, CARD_910 = range(6)
STRICT = ("-Wall", "-Wextra", "-Werror")


@functools.cache
def standin_path():
    return toolchain.cached_library(toolchain.sources_in(Path(__file__).parent), targets.native(), [*STRICT, "-lm"])


def install(folder, names):
    (folder / "lib64").mkdir(parents=True)
    for name in names:
        (folder / "lib64" / f"lib{name}.so").symlink_to(standin_path())
    return str(folder)


class StandIn:
    def __init__(self):
        self.library = ctypes.CDLL(str(standin_path()))
        self.library.standin_breach.restype = ctypes.c_char_p
        self.reset()

    def _collect(self):
        """A program that is no longer used may live on in a cycle."""
        if self.library.standin_live():
            gc.collect()

    def reset(self, card=CARD_950):
        self._collect()
        self.library.standin_reset(card)

    def calls(self, name):
        return self.library.standin_calls(name.encode())

    def fail(self, name, status, delay=0):
        self.library.standin_fail(name.encode(), delay, status)

    @property
    def breach(self):
        return self.library.standin_breach().decode()

    def assert_clean(self):
        self._collect()
        assert self.breach == ""
        assert self.library.standin_live() == 0


@pytest.fixture(name="standin")
def clean_standin(tmp_path, monkeypatch):
    """A test that uses it fails if it breaks a rule or leaves anything behind."""
    monkeypatch.setenv("ASCEND_TOOLKIT_HOME", install(tmp_path / "toolkit", NEW_NAMES))
    monkeypatch.delenv("RINGLET_ASCEND_PRECISION", raising=False)
    standin = StandIn()
    yield standin
    standin.assert_clean()


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def compiled(text, inputs, constants=(), **options):
    """The fragment's parameters are `inputs`, in order, and its result is y."""
    model = ringlet.Model()
    model.add(ringlet.fragment(text), inputs=list(inputs), outputs=["y"])
    given = {"constants": {name: inputs[name] for name in constants}}
    shapes = {name: value.shape for name, value in inputs.items() if name not in constants}
    return ringlet.compile(model, **{"devices": ["ascend"], "shapes": shapes, **given, **options})


def run(text, inputs, constants=()):
    return compiled(text, inputs, constants).run({name: inputs[name] for name in inputs if name not in constants})["y"]
