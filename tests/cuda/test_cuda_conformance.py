"""The conformance suite, through the stand-ins."""

import pytest

from ringlet import conformance

QUICK = ("stream",)


@pytest.mark.parametrize(
    "case", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in conformance.CASES]
)
def test_conformance(gpu, case):
    tasks = conformance.check("cuda", case)
    assert gpu.counts()["kernels"] >= tasks > 0
