"""What `ringlet sdk` writes, used through CMake and pkg-config."""

import os
import subprocess

import pytest
from api.stream_cases import STATEFUL
from c.c_hosts import HERE, check_streaming, program_file

from ringlet.tools.sdk import write_sdk

pytestmark = pytest.mark.slow


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def test_hosts_link_with_either_library_after_the_sdk_has_moved(tmp_path):
    write_sdk(tmp_path / "written", "native")
    sdk = (tmp_path / "written").rename(tmp_path / "sdk")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.13)\nproject(hosts C)\nfind_package(ringlet REQUIRED)\n"
        f'foreach(kind ringlet static)\nadd_executable(${{kind}} "{HERE / "driver.c"}")\n'
        "target_link_libraries(${kind} PRIVATE ringlet::${kind})\nendforeach()\n"
    )
    output_of("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={sdk}", cwd=tmp_path)
    output_of("cmake", "--build", "build", cwd=tmp_path)
    variables = os.environ | {"PKG_CONFIG_PATH": str(sdk / "lib" / "pkgconfig")}
    flags = output_of("pkg-config", "--cflags", "--libs", "ringlet-static", env=variables).split()
    output_of("gcc", HERE / "driver.c", *flags, "-o", tmp_path / "configured")
    check_streaming(STATEFUL, tmp_path / "build" / "ringlet", program_file(STATEFUL))
    (sdk / "lib" / "libringlet.so").unlink()
    for host in ("build/static", "configured"):
        check_streaming(STATEFUL, tmp_path / host, program_file(STATEFUL))

    symbols = output_of("nm", "--extern-only", "--defined-only", "--format=just-symbols", sdk / "lib" / "libringlet.a")
    assert "ringlet_push" in symbols.split()
    assert [name for name in symbols.split() if not name.startswith("ringlet_")] == []
