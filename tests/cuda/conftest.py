"""A test that takes the `gpu` fixture is run again in a process of its own, whose driver and NVRTC are the stand-ins.

A process can never unload a driver or undo `cuInit`, so no two tests share one.
"""

import gc
import os
import subprocess
import sys

import cuda_testing
import pytest

HAS_STANDINS = "CUDA_STANDIN_CARD" in os.environ


@pytest.fixture
def gpu(monkeypatch):
    """The driver, as a StandIn. The test fails if it breaks a rule of the driver's or leaves anything allocated."""
    if not HAS_STANDINS:
        yield None
        return
    monkeypatch.setenv("RINGLET_CACHE", os.environ["CUDA_STANDIN_CACHE"])  # no real GPU could run these programs
    driver = cuda_testing.StandIn()
    yield driver
    gc.collect()
    assert not driver.take_breach()
    assert not driver.live()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if HAS_STANDINS or "gpu" not in pyfuncitem.fixturenames:
        return None
    marks = reversed(list(pyfuncitem.iter_markers("standin")))
    settings = {name: value for mark in marks for name, value in mark.kwargs.items()}
    child = subprocess.run(
        [sys.executable, "-m", "pytest", "-m", "", "-s", "-p", "no:cacheprovider", pyfuncitem.nodeid],
        cwd=pyfuncitem.config.rootpath,
        env=os.environ | cuda_testing.environment(**settings),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if child.returncode:
        pytest.fail(child.stdout, pytrace=False)
    print(child.stdout)
    return True
