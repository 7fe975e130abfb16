"""A real client: the MIT-licensed HDC library of torchhd-sparsr, unmodified. Nothing else is taken from its wheel."""

import hashlib
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest
import sparsr_testing as testing

from ringlet import cache

pytestmark = pytest.mark.slow
CLIENT_SHA256 = "f217a8b843cad927fff186cad8000503cbcbadf62fdf10f0896e6c79ccfb4d55"


def download_client():
    with tempfile.TemporaryDirectory() as folder:
        wheel = ["--only-binary=:all:", "--platform=manylinux_2_28_x86_64", "--python-version=3.11"]
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", folder]
        subprocess.run([*pip, *wheel, "torchhd-sparsr==0.2.1"], check=True)
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as archive:
            return archive.read("torchhd_sparsr/_native/libsparsr_hdc.so")


@pytest.fixture
def check(tmp_path):
    if os.uname().machine != "x86_64":
        pytest.skip("the client is built for x86-64")
    content = cache.checked(f"{CLIENT_SHA256}.so", download_client).read_bytes()
    assert hashlib.sha256(content).hexdigest() == CLIENT_SHA256
    (client := tmp_path / "libsparsr_hdc.so").write_bytes(content)

    def run(**environment):
        command = [sys.executable, Path(__file__).with_name("sparsr_client_check.py"), client]
        return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=100)

    return run


@pytest.mark.parametrize("backend", testing.BACKENDS)
@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "LD_PRELOAD"])
def test_the_client_matches_numpy(backend, variable, check):
    library = (testing.sdk() / "lib/libsparsr_host.so").resolve()
    result = check(SPARSR_BACKEND=backend, **{variable: str(library if variable == "LD_PRELOAD" else library.parent)})
    assert (result.returncode, result.stderr, result.stdout) == (0, "", f"{library}\n")


@pytest.mark.parametrize("backend", testing.BACKENDS)
def test_the_client_sees_a_dense_vote_refused_on_request(backend, check):
    result = check(SPARSR_BACKEND=backend, SPARSR_VM_DENSE_STORE="fault", LD_LIBRARY_PATH=str(testing.sdk() / "lib"))
    assert result.returncode == 0, result.stderr


def test_the_client_notices_that_there_is_no_device(check):
    result = check(SPARSR_BACKEND="fpgaf2", LD_LIBRARY_PATH=str(testing.sdk() / "lib"))
    assert "no device answers" in result.stderr and "hdc_init gave 5" in result.stderr
