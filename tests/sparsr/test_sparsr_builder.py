"""Kernels in C, the SDK as C and C++ programs use it, and the two commands."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import sparsr_testing as testing
from typer.testing import CliRunner

from ringlet.cli.sparsr import app
from ringlet.errors import RingletError
from ringlet.native import targets, toolchain
from ringlet.sparsr import Image, build_kernel, write_sdk

MANUAL = Path(__file__).parents[2] / "docs" / "sparsr.md"
PREAMBLE = "#include <sparsr_intrinsics.h>\nextern volatile uint32_t io[];\n"


@pytest.fixture
def device(tmp_path, monkeypatch):
    with testing.private_device(tmp_path, monkeypatch) as opened:
        yield opened


@pytest.fixture
def build(tmp_path):
    def build_text(text, flags=(), **options):
        (tmp_path / "kernel.c").write_text(PREAMBLE + text)
        options = options or {"arguments": {"io": 64}}
        return build_kernel(tmp_path / "kernel.c", flags=["-Wall", "-Wextra", "-Werror", *flags], **options)

    return build_text


def test_intrinsics_give_the_words_found_in_published_kernels(build):
    samples = {
        "_sparsr_wand(SPARSR_W20, SPARSR_W21, SPARSR_W21)": 0x015A8A0B,
        "_sparsr_wor(SPARSR_W3, SPARSR_W19, SPARSR_W20)": 0x0349818B,
        "_sparsr_wxor(SPARSR_W3, SPARSR_W1, SPARSR_W2)": 0x0420818B,
        "_sparsr_wnor(SPARSR_W21, SPARSR_W19, SPARSR_W19)": 0x07398A8B,
        "_sparsr_wcsa(SPARSR_W4, SPARSR_W18, SPARSR_W4, SPARSR_W17)": 0x9112120B,
        "_sparsr_wl(SPARSR_W1 + 1, 1)": 0x0010410B,
        "_sparsr_ws(SPARSR_W3, 2)": 0x0030610B,
        "io[0] = _sparsr_woverlap(SPARSR_W1, SPARSR_W2)": 0x8020870B,
        "io[1] = _sparsr_wany(SPARSR_W18)": 0xC329070B,
    }
    code = np.frombuffer(build(f"void kernel_main(void) {{ {'; '.join(samples)}; }}").code, "<u4").tolist()
    wide = [word for word in code if word & 0x7F == 0x0B]
    wide[-2:] = [word & ~0xF80 | 14 << 7 for word in wide[-2:]]  # the compiler chooses the scalar register
    assert wide == list(samples.values())


def test_data_stack_and_calls_work_anywhere_in_imem(build, device):
    kernel = build("""
        static const uint16_t primes[] = {2, 3, 5, 7, 11};
        char greeting[] = "hey";
        uint32_t runs = 40, cleared[3];
        __attribute__((noinline)) static uint32_t fibonacci(uint32_t n) {
            return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
        }
        void kernel_main(void) {
            io[1] = fibonacci(primes[io[0]]);
            io[2] = ++runs;
            io[3] = ++cleared[io[0] - 2];
            io[4] = greeting[io[0] - 2]++;
            switch (io[0]) {
            case 0: io[9] = 1; break; case 1: io[8] += 3; break; case 2: io[7] ^= 5; break;
            case 3: io[6] <<= 1; break; case 4: io[5] = 77; break; case 5: io[10]--; break;
            }
        }""")
    assert not kernel.runs_only_at_zero
    for address in (0, 1, 5003):
        device.reset()
        device.load(kernel, address)
        device.write_words(0, 4)
        for run in (0, 1):
            device.run(address)
            assert device.read_words(0, 6).tolist() == [4, 89, 41 + run, 1, ord("y") + run, 77]


def test_a_kernel_with_function_pointers_runs_only_at_zero(build, device):
    kernel = build("""
        static void one(void) { io[1] = 1; }
        static void two(void) { io[1] = 2; }
        void (*table[])(void) = {two, one};
        void kernel_main(void) { table[io[0]](); }""")
    with pytest.raises(RingletError, match="load it at 0"):
        device.load(kernel, 1)
    device.load(kernel)
    device.run()
    assert device.read_words(1) == 2


@pytest.mark.parametrize(("bits", "level"), [(32, "-O2"), (64, "-O2"), (64, "-Oz")])
def test_arithmetic_that_rv32i_lacks_matches_python(bits, level, build, device):
    text = f"""
        void kernel_main(void) {{
            volatile uint{bits}_t *values = (volatile void *)io, a = values[0], b = values[1];
            int{bits}_t c = a, d = b;
            int shift = b % {bits};
            uint{bits}_t results[] = {{a * b, a / b, a % b, c / d, c % d, a << shift, a >> shift, c >> shift}};
            for (int i = 0; i < 8; i++) values[i] = results[i];
        }}"""
    device.load(build(text, [level]))
    chance, top, kind = np.random.default_rng(9), 1 << bits, f"<u{bits // 8}"
    values = [1, 2, top // 2 - 1, top // 2, top - 1]
    values += [int.from_bytes(chance.bytes(bits // 8)) >> int(chance.integers(bits)) | 1 for _ in range(10)]
    values += [top - value for value in values[5:]]
    for a, b in ((a, b) for a in [0, *values] for b in values):
        c, d = (value - top * (value >= top // 2) for value in (a, b))
        quotient, shift = abs(c) // abs(d) * (-1 if c * d < 0 else 1), b % bits
        expected = [a * b, a // b, a % b, quotient, c - quotient * d, a << shift, a >> shift, c >> shift]
        device.write_words(0, np.array([a, b], kind).view(np.uint32))
        device.run()
        assert device.read_words(0, bits // 4).view(kind).tolist() == [value % top for value in expected]


def test_memory_routines_and_unoptimised_intrinsics(build, device):
    text = """
        void kernel_main(void) {
            char *bytes = (char *)(io + 2);
            uint32_t size = io[0];
            __builtin_memmove(bytes + 2, bytes, size);
            __builtin_memmove(bytes + 8, bytes + 9, size);
            __builtin_memset(bytes + 16, '-', size);
            __builtin_memcpy(bytes + 21, bytes, size);
            io[1] = __builtin_memcmp(bytes, bytes + 2, size) < 0;
            _sparsr_wnor(SPARSR_W0, SPARSR_W31, SPARSR_W31);
            _sparsr_wsr(SPARSR_W0, size, -2);
        }"""
    device.load(build(text, ["-O0", "-fno-sanitize=undefined"]))
    device.write_words(0, np.frombuffer(b"\5\0\0\0\0\0\0\0abcdefghijklmnopqrstuvwxyz!?", np.uint32))
    device.run()
    assert device.read_words(1, 8).tobytes() == b"\1\0\0\0ababcdehjklmnnop-----ababc!?"
    assert (device.read_row(3) == 255).all()


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("void kernel_main(void) { oops }", {}, r"kernel\.c:3"),
        ("void other(void) {}", {}, "define the entry"),
        ("void kernel_main(void) { io[0] = io[1] * 1.5f; }", {}, "no floating point"),
        ("void kernel_main(void) { io[0] = 1; }", {"arguments": {}}, "place it in DMEM"),
        ("void kernel_main(void) { _sparsr_wl(32, 0); }", {}, "x32"),
        ("char big[65000]; void kernel_main(void) { big[io[0]]++; }", {}, "do not fit the 64 KiB of DMEM"),
        ('void kernel_main(void) { __asm__(".fill 16384, 4, 0x13"); }', {}, "does not fit the 64 KiB of IMEM"),
        ("__attribute__((constructor)) void f(void) { io[0] = 1; } void kernel_main(void) {}", {}, "constructors"),
        ('__attribute__((section(".odd"))) int n = 1; void kernel_main(void) { n++; }', {}, r"section \.odd"),
        ("int n; void kernel_main(void) { io[0] = n++; }", {"symbols": {"io": 0x80000000}}, "set the symbol __bss_or"),
        ("void kernel_main(void) {}", {"symbols": {"__bss_origin": 0x80000002}}, "not aligned"),
        ("", {"arguments": {"io": 2}, "symbols": {"__bss_origin": 0x80000004}}, "among the arguments"),
        ("", {"arguments": {"io": 2}, "symbols": {"io": 0}}, "both"),
        ("", {"arguments": {"a b": 1}}, "not a C name"),
        ("", {"arguments": {"io": 0}}, "from 1 to"),
        ("", {"symbols": {"io": -1}}, "32-bit address"),
    ],
)
def test_refusals_name_the_cause(text, options, cause, build):
    with pytest.raises(RingletError, match=cause):
        build(text, **options)


def command(*arguments):
    return CliRunner().invoke(app, [str(each) for each in arguments])


def test_the_build_command(tmp_path, monkeypatch, device):
    monkeypatch.chdir(tmp_path)
    Path("headers").mkdir()
    Path("headers/twice.h").write_text("int twice(int); extern volatile int far;")
    Path("twice.S").write_text(".globl twice\ntwice: slli a0, a0, 1\nret\n")
    Path("k.c").write_text(PREAMBLE + '#include "twice.h"\nvoid kernel_main(void) { io[0] = far = twice(HALF); }')
    options = ["--argument", "first=3", "--argument", "io=1", "--defsym", "far=0x80000100", "-I", "headers"]
    assert command("build", "k.c", "twice.S", "-o", "k.spex", *options, "-D", "HALF=21").exit_code == 0
    assert (saved := Path("k.spex").read_bytes()) == Image.read("k.spex").code
    device.load("k.spex")
    device.run()
    assert device.read_words(3) == device.read_words(64) == 42
    failures = {
        "k.c": "compiler failed",
        "missing.c": "cannot read",
        "headers/twice.h": "ends in .c",
        "k.spex": "one of",
    }
    for source, cause in failures.items():
        failure = command("build", source, "-o", "k.spex").exception
        assert isinstance(failure, RingletError) and cause in str(failure)
    assert Path("k.spex").read_bytes() == saved
    assert command("build", "k.c", "-o", "k.spex", "--argument", "io").exit_code == 2


def test_the_sdk_cannot_be_written_over_a_file(tmp_path):
    (tmp_path / "file").write_text("kept")
    with pytest.raises(RingletError, match="choose another place"):
        write_sdk(tmp_path / "file")
    assert (tmp_path / "file").read_text() == "kept"


def manual_blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL.read_text(), re.DOTALL)


@pytest.mark.parametrize("language", ["c", "c++"])
def test_the_manuals_program(language, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kernel, program = manual_blocks("c")
    Path("nearest.c").write_text(kernel)
    Path("main.c").write_text(program)
    assert command("sdk", "-o", "sdk").exit_code == 0
    assert command("build", "nearest.c", "-o", "nearest.spex", "--argument", "distances=31").exit_code == 0
    compiler = ["cc", "-target", targets.native().triple, "-O2", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    toolchain.zig([*compiler, "-Isdk/include", "-c", "-x", language, "main.c", "-o", "main.o"], tmp_path)
    toolchain.zig([*compiler, "-s", "main.o", "-Lsdk/lib", "-lsparsr_host", "-o", "main"], tmp_path)
    shutil.move("sdk", "moved")
    for backend in testing.BACKENDS:
        environment = {"LD_LIBRARY_PATH": "moved/lib", "SPARSR_BACKEND": backend}
        result = subprocess.run(["./main"], env=environment, capture_output=True, text=True, timeout=30)
        assert (result.returncode, result.stdout, result.stderr) == (0, "10\n", "")


def test_the_manuals_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("nearest.c").write_text(manual_blocks("c")[0])
    exec(manual_blocks("python")[0], names := {})
    vectors = names["vectors"]
    assert names["distances"].tolist() == np.unpackbits(vectors[1:] ^ vectors[0], axis=1).sum(axis=1).tolist()


GCC = "riscv64-unknown-elf-gcc"
needs_gcc = pytest.mark.skipif(not shutil.which(GCC), reason="needs Debian's gcc-riscv64-unknown-elf")


def with_gcc(folder, text, argument, *flags):
    sdk = testing.sdk()
    (folder / "k.c").write_text(text)
    options = "-march=rv32i -mabi=ilp32 -O2 -ffreestanding -nostdlib -nostartfiles -ffunction-sections -fno-pie -no-pie"
    compiler = [GCC, *options.split(), "-Wall", "-Wextra", "-Werror", f"-I{sdk}/include", *flags]
    link = ["-T", sdk / "ldscripts/sparsr.ld", f"-Wl,--defsym={argument}=0x80000000,--defsym=__bss_origin=0x80000080"]
    link += [sdk / "startup/sparsr_crt0.S", sdk / "startup/sparsr_support.c"]
    subprocess.run([*compiler, *([] if "-c" in flags else link), "k.c", "-o", "k.elf"], cwd=folder, check=True)
    return folder / "k.elf"


WITH_DATA = (
    PREAMBLE
    + """static const uint16_t primes[] = {2, 3, 5, 7, 11};
    uint32_t runs = 40, cleared;
    void kernel_main(void) { io[1] = primes[io[0]] * io[0]; io[2] = ++runs; io[3] = ++cleared; }"""
)
WITH_POINTER = WITH_DATA.replace("void kernel_main", "static void work") + (
    "void (*volatile chosen)(void) = work; void kernel_main(void) { chosen(); }"
)


@pytest.mark.slow
@needs_gcc
@pytest.mark.parametrize(
    ("text", "flags", "address"),
    [
        (WITH_DATA, [], 33),
        (WITH_DATA, ["-mno-relax"], 33),
        (WITH_DATA, ["-c"], 33),
        (WITH_DATA, ["-mcmodel=medany"], 0),
        (WITH_POINTER, [], 0),
    ],
    ids=["linked", "long calls", "object", "relative data", "pointer"],
)
def test_an_elf_file_from_gcc_brings_its_data(text, flags, address, tmp_path, device):
    options = ["--argument", "io=8"] if "-c" in flags else []
    command = ["build", str(with_gcc(tmp_path, text, "io", *flags)), "-o", str(tmp_path / "k.spex"), *options]
    assert CliRunner().invoke(app, command).exit_code == 0
    assert Image.read(tmp_path / "k.spex").runs_only_at_zero == (address == 0)
    device.load(tmp_path / "k.spex", address)
    device.write_words(0, 4)
    for runs in (41, 42):
        device.run(address)
        assert device.read_words(0, 4).tolist() == [4, 44, runs, 1]


@pytest.mark.slow
@needs_gcc
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-march=rv32im"], "M extension"),
        (["-march=rv32ic"], "-march=rv32i"),
        (["-march=rv64i", "-mabi=lp64", "-c"], "-march=rv32i"),
        (["-Wl,-e,kernel_main"], "entry"),
    ],
)
def test_an_elf_file_that_cannot_run_is_refused(flags, cause, tmp_path):
    with pytest.raises(RingletError, match=cause):
        build_kernel(with_gcc(tmp_path, WITH_DATA, "io", *flags))


@pytest.mark.slow
@needs_gcc
def test_a_damaged_elf_file_is_refused_or_read(tmp_path):
    path = with_gcc(tmp_path, WITH_DATA, "io")
    with pytest.raises(RingletError, match="linked already"):
        build_kernel(path, arguments={"io": 4})
    whole, random, refused = np.fromfile(path, np.uint8), np.random.default_rng(0), 0
    headers = np.r_[18:52, len(whole) - 400 : len(whole)]
    for _ in range(500):
        damaged = whole.copy()
        damaged[random.choice(headers, 4)] = random.integers(256, size=4)
        damaged[: random.choice([len(whole), random.integers(4, len(whole))])].tofile(path)
        try:
            build_kernel(path)
        except RingletError:
            refused += 1
    assert 250 < refused < 500


@pytest.mark.slow
@needs_gcc
def test_the_sdk_works_with_the_gnu_toolchain(tmp_path, device):
    with_gcc(tmp_path, manual_blocks("c")[0], "distances")
    copy = ["riscv64-unknown-elf-objcopy", "-O", "binary", "-j", ".text", "k.elf", "k.spex"]
    subprocess.run(copy, cwd=tmp_path, check=True)
    device.load(tmp_path / "k.spex", 33)
    device.write_row(2, np.full(512, 7, np.uint8))
    device.run(33)
    assert device.read_words(0, 3).tolist() == [0, 3 * 512, 0]
