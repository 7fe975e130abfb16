"""The pool on random graphs, with simulated devices, against running the same tasks in order."""

import platform
import subprocess

import pool_hosts
import pytest


@pytest.mark.parametrize("sanitizer", [None, "thread", "address,undefined"])
@pytest.mark.slow
def test_random_graphs(sanitizer, tmp_path):
    program = pool_hosts.build(tmp_path, sanitizer)
    fixed_addresses = ["setarch", platform.machine(), "-R"] if sanitizer else []  # older sanitizers need them
    for seed in range(3):
        result = subprocess.run(
            [*fixed_addresses, program, "check", str(seed)], capture_output=True, text=True, timeout=200
        )
        assert (result.stdout, result.stderr, result.returncode) == ("checked\n", "", 0)
