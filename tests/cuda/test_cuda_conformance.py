"""The conformance suite, through the stand-ins."""

import pytest

from ringlet import conformance


@pytest.mark.parametrize("case", list(conformance.CASES))
@pytest.mark.slow
def test_conformance(gpu, case):
    tasks = conformance.check("cuda", case)
    assert gpu.counts()["kernels"] >= tasks > 0
