"""The library's symbols, and OAAX's runtime checks from C hosts."""

import json
import re
import shutil
import subprocess

import pytest
from c.c_hosts import WARNINGS, run
from oaax.oaax_hosts import HERE, NATIVE, every_generation, places, scaling_file

from ringlet.native import targets, toolchain
from ringlet.oaax import runtime

CHECKS = {
    name: source
    for source in ("lifecycle.c", "requests.c", "older.c")
    for name in re.findall(r'\{"([^"]+)", \w+\}', (HERE / source).read_text().partition("named_check checks")[2])
}


def run_check(name, place):
    programs = (
        scaling_file(factor, layers, place.target)
        for factor, layers in ((2, 0), (3, 0), (2, 1 if place.emulator else 8))
    )
    return run(*place.command(CHECKS[name]), *programs, name).stdout


@places("arm64", "arm32")
@pytest.mark.parametrize("name", CHECKS)
def test_check(name, place):
    run_check(name, place)


def test_the_whole_table_is_covered():
    """RT-S-01 and RT-S-02 are about symbols, and are tested below."""
    covered = {name[:5] + number for name in CHECKS if name.startswith("RT-") for number in name[5:].split(",")}
    table = {f"RT-{group}-{n:02}" for group, last in {"S": 9, "L": 17, "M": 36}.items() for n in range(1, last + 1)}
    assert table - covered == {"RT-S-01", "RT-S-02"}


def test_info_is_json():
    info = json.loads(run_check("RT-L-04,05,06", NATIVE))
    assert info.items() >= {"active_device": "cpu", "loaded_models": 2, "requests_in_flight": 0, "pool_size": 4}.items()


def elf(path, *options):
    if not shutil.which("readelf"):
        pytest.skip("needs binutils")
    return subprocess.run(["readelf", "-W", *options, path], capture_output=True, text=True, check=True).stdout


def exported(path):
    rows = [line.split() for line in elf(path, "--dyn-syms").splitlines()]
    return {row[7] for row in rows if len(row) > 7 and row[6].isdecimal() and row[4] != "LOCAL"}


def declared(generation):
    return set(re.findall(r"^OAAX_API .*?(\w+)\(", "".join(runtime.headers(generation).values()), re.MULTILINE))


@every_generation
@pytest.mark.slow
def test_one_generation_exports_what_its_headers_declare(generation):
    symbols = exported(runtime.library_path(generation))
    assert symbols == declared(generation)
    assert len(symbols) == {"original": 8, "sync": 8, "v1": 9, "v2": 9}[generation]
    assert ("NODELETE" in elf(runtime.library_path(generation), "--dynamic")) == (generation == "sync")


@pytest.mark.parametrize("target", ["native", *(pytest.param(n, marks=pytest.mark.slow) for n in ("arm64", "arm32"))])
def test_the_library_is_small_and_needs_little(target):
    path = runtime.library_path(target=target)
    assert exported(path) == declared(None) and len(exported(path)) == 25
    assert path.stat().st_size < 300_000
    details = elf(path, "--program-headers", "--dynamic", "--version-info")
    assert re.search(r"GNU_STACK.* RW +0", details)
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", details))) <= 17
    assert all(re.match(r"lib(c|dl|pthread|m)\.so|ld-", name) for name in re.findall(r"NEEDED.*\[(.*)\]", details))


def test_the_headers_have_the_standard_layout_in_c_and_cpp():
    sizes = {"tensors_struct": 48, "TensorDescriptor": 40, "Tensors": 16, "Config": 24, "ModelConfig": 48}
    offsets = {"name": 0, "data_type": 8, "rank": 12, "shape": 16, "data_size": 24, "data": 32}
    facts = [f"sizeof({name}) == {size}" for name, size in sizes.items()]
    facts += [f"offsetof(TensorDescriptor, {name}) == {offset}" for name, offset in offsets.items()]
    text = "".join(f'#include "{name}"\n' for name in runtime.headers())
    text += f"typedef char holds[{' && '.join(facts)} ? 1 : -1];\n"
    sources = runtime.headers() | {"layout.c": text, "layout.cpp": text}
    assert toolchain.build(sources, targets.native(), ["-c", "-std=c99", "-pedantic", *WARNINGS])
    del sources["layout.c"]
    assert toolchain.build(sources, targets.native(), ["-c", "layout.cpp", *WARNINGS])
