"""The program files that this machine compiles, run by C hosts on Windows under Wine, on musl, and on Arm."""

import ctypes
import functools
import os
import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from api.stream_cases import CASES, STATEFUL, resealed
from c.c_hosts import HERE as C_HOSTS
from c.c_hosts import WARNINGS, Script, check_streaming, new_path, program_file, run, saved, thirds_file
from export.export_testing import export_case
from networks import Network, assert_close, noise, reference
from oaax.oaax_hosts import scaling_file

import ringlet
from ringlet.native import direct, systems, targets, toolchain
from ringlet.oaax.runtime import write_runtime
from ringlet.runtime import library

pytestmark = [pytest.mark.slow, pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64 libraries")]
HERE = Path(__file__).parent
every_system = pytest.mark.parametrize("system", ["windows", "musl"])


@functools.cache
def sdk(system, target="native"):
    """Without the static library, which takes as long again to build."""
    folder, processor = new_path(), targets.baseline(targets.named(target)[0])
    (folder / "lib").mkdir(parents=True)
    (folder / "ringlet.h").write_text(library.sources()["ringlet.h"])
    for name, data in library.shared_library().files(processor, systems.SYSTEMS[system]).items():
        (folder / "lib" / name).write_bytes(data)
    write_runtime(folder / "lib", None, target, system)
    return folder


def linked(source, system, target="native"):
    """As a user builds a host: with the headers and the libraries that the commands write."""
    folder = sdk(system, target) / "lib"
    host, name = folder / f"{source.stem}.exe", "RuntimeLibrary" if "oaax" in source.name else "ringlet"
    flags = [
        "-O1",
        *WARNINGS,
        f"-I{folder / 'include'}",
        f"-I{folder.parent}",
        str(source),
        "-o",
        str(host),
    ]
    if system == "windows":  # by another compiler, and for the C library that an OAAX host must share
        specs = subprocess.check_output(["x86_64-w64-mingw32-gcc", "-dumpspecs"], text=True)
        (folder / "specs").write_text(specs.replace("-lmsvcrt", "-lucrt"))
        flags += [f"-specs={folder / 'specs'}", "-D_UCRT", HERE / "binary_streams.c", folder / f"{name}.lib"]
        subprocess.run(["x86_64-w64-mingw32-gcc", *flags], check=True)
    else:
        triple = systems.SYSTEMS[system].triples[targets.named(target)[0].family]
        toolchain.zig(["cc", "-target", triple, "-dynamic", *flags, f"-L{folder}", f"-l{name}", f"-Wl,-rpath,{folder}"])
    return host


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    """Gives the command that runs a host. Wine's server is kept for all the tests, since it is slow to start."""
    assert shutil.which("wine"), "install wine, wine64, gcc-mingw-w64-x86-64-win32 and musl"
    settings = {"WINEPREFIX": str(tmp_path_factory.mktemp("wine")), "WINEDEBUG": "-all", "LANG": "C.UTF-8"}
    quietly = {"env": os.environ | settings, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "check": True}
    wine = ["/usr/bin/env", f"PATH={os.defpath}", *(f"{name}={value}" for name, value in settings.items()), "wine"]

    @functools.cache
    def start():
        subprocess.run(["wineserver", "--persistent=120"], **quietly)
        subprocess.run(["wineboot", "--init"], **quietly)

    @functools.cache
    def command(source, system):
        if system == "windows":
            start()
        return [*(wine if system == "windows" else []), linked(source, system)]

    yield command
    subprocess.run(["wineserver", "--kill"], **quietly | {"check": False})


@every_system
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_stream_equals_the_reference(command, system, case):
    check_streaming(case, *command(C_HOSTS / "driver.c", system), program_file(case))


@every_system
def test_groups_and_the_floating_point_mode(command, system):
    run(*command(C_HOSTS / "group.c", system), program_file(STATEFUL, group=4))
    run(*command(C_HOSTS / "float_mode.c", system), thirds_file())


@functools.cache
def demanding_model():
    """It calls the C library, converts to float16, and has work for two threads."""
    net = Network()
    x = net.Tanh(net.MatMul(net.input("x", [64, 256]), net.weights(256, 256)))
    wide = net.Cast(x, to=11)
    y = net.Add(net.Cast(net.Mul(net.Sin(wide), net.Cos(wide)), to=1), net.Pow(net.Add(x, 2.0), net.Atan(x)))
    return net.model(y=y, half=net.Cast(net.Cast(net.input("z", [33]), to=10), to=1))


def check_call(host, path, model, inputs):
    expected = reference(model, inputs)
    assert_close(*Script(None).call(inputs, expected).run(*host, path, kind="plain"), expected)


@every_system
@pytest.mark.parametrize("options", [{"target": "x86-64"}, {"threads": 2}], ids=str)
def test_library_calls_and_threads(command, system, options):
    path = saved(ringlet.compile(demanding_model(), **options))
    check_call(command(C_HOSTS / "driver.c", system), path, demanding_model(), {"x": noise(64, 256), "z": noise(33)})


def routine_file(body, before=""):
    source = f"#include <stdlib.h>\n{before}\nint f(const float *x, float *y) {{ {body} return 0; }}"
    model = ringlet.Model()
    model.add(ringlet.c_function("f(x: f32[1]) -> (y: f32[1])", source), ["x"], ["y"])
    return saved(ringlet.compile(model, shapes={"x": [1]}))


@every_system
def test_a_c_function_has_its_data_its_constructor_and_a_large_stack(command, system):
    before = "static volatile float gain; __attribute__((constructor)) static void set(void) { gain = 3; }"
    path = routine_file("volatile float far[100000]; far[0] = *x; *y = far[0] * gain;", before)
    (result,) = Script(None).call({"x": [2]}, ["y"]).run(*command(C_HOSTS / "driver.c", system), path, kind="plain")
    assert result["y"] == 6


@every_system
def test_code_that_needs_more_of_the_system_is_refused(command, system):
    path = routine_file('*y = *x + !getenv("A");')
    message = run(*command(C_HOSTS / "driver.c", system), path, "plain", status=1).stderr.decode()
    assert "needs `getenv` from the system, so it runs only on Linux with glibc" in message


def test_code_from_before_there_were_other_systems_is_refused_on_windows(command):
    unmarked = program_file(STATEFUL).read_bytes().replace(b"ringlet_suits_every_system", b"ringlet_suits_linux_alone_")
    (path := new_path()).write_bytes(resealed(unmarked))
    message = run(*command(C_HOSTS / "driver.c", "windows"), path, "streaming", status=1).stderr.decode()
    assert "ran only on Linux; compile it again" in message
    check_streaming(STATEFUL, *command(C_HOSTS / "driver.c", "musl"), path)


@every_system
def test_the_oaax_runtime(command, system):
    run(*command(HERE / "oaax_host.c", system), scaling_file(2))


@pytest.mark.parametrize(
    ("target", "emulator", "root"),
    [("arm64", "qemu-aarch64", "aarch64-linux-gnu"), ("arm32", "qemu-arm", "arm-linux-gnueabihf")],
)
def test_the_runtime_maps_code_for_arm(target, emulator, root):
    """That is how Apple's processors and Android get it."""
    sources = library.sources() | {name: (C_HOSTS / name).read_text() for name in ("driver.c", "host.h")}
    flags = ["-O1", "-g0", "-DSYSTEM_MAPS_CODE", "-lm", "-ldl", "-pthread"]
    (host := new_path()).write_bytes(toolchain.build(sources, targets.named(target)[0], flags))
    host.chmod(0o700)
    command = [shutil.which(emulator), "-L", f"/usr/{root}", host]
    check_streaming(STATEFUL, *command, program_file(STATEFUL, target))
    path = saved(ringlet.compile(demanding_model(), target=target))
    check_call(command, path, demanding_model(), {"x": noise(64, 256), "z": noise(33)})


def test_a_host_links_for_macos():
    assert linked(C_HOSTS / "driver.c", "macos", "arm64").read_bytes().startswith(b"\xcf\xfa\xed\xfe")
    assert b"_runtime_enqueue_input" in linked(HERE / "oaax_host.c", "macos", "arm64").read_bytes()


@pytest.mark.parametrize(
    ("system", "target", "names"),
    [("android", "arm64", [b"libc.so", b"__errno"]), ("windows", "arm64", [b"ucrtbase.dll"])],
)
def test_the_runtime_builds_for(system, target, names):
    built = library.library_path(targets.named(target)[0], system).read_bytes()
    assert all(name + b"\0" in built for name in [*names, b"ringlet_push"])


@pytest.mark.parametrize("triple", ["aarch64-macos", "aarch64-ios", "aarch64-linux-android"])
def test_exported_source_links_for(triple):
    """The toolchain has no C library for a phone, so its functions are left for the app to supply."""
    folder = export_case(STATEFUL, "arm64").folder
    bare = {"aarch64-macos": [], "aarch64-ios": ["-ffreestanding", "-Wl,-undefined,dynamic_lookup"]}
    flags = bare.get(triple, ["-ffreestanding", "-nostdlib"])
    toolchain.zig(
        ["cc", "-target", triple, "-O2", "-g0", *WARNINGS, *flags, "-shared", "model.c", "-o", "built"], folder
    )
    assert b"model_step\0" in (folder / "built").read_bytes()


def test_the_own_conversions_of_float16_are_exact(tmp_path):
    source = (Path(direct.__file__).with_name("c") / "elf_builtins.c").read_text()
    source += "void narrow(const double *x, _Float16 *y, int n) { while (n--) y[n] = __truncdfhf2(x[n]); }"
    source += "void widen(const _Float16 *x, float *y, int n) { while (n--) y[n] = __extendhfsf2(x[n]); }"
    source = source.replace("__trunc", "own_trunc").replace("__extend", "own_extend")
    built = ctypes.CDLL(str(toolchain.cached_library({"a.c": source}, targets.native(), ["-fvisibility=default"])))

    def check(function, values, dtype):
        results = np.empty(values.shape, dtype)
        function(*(ctypes.c_void_p(array.ctypes.data) for array in (values, results)), values.size)
        np.testing.assert_array_equal(results, values.astype(dtype))
        assert (np.signbit(results) == np.signbit(values)).all()

    with np.errstate(all="ignore"):
        halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
        check(built.widen, halves, np.float32)
        ties = np.append((halves[:-1].astype(float) + halves[1:]) / 2, [65520, 1e300])
        check(built.narrow, np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, 1e9)]), np.float16)
