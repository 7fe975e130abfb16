"""The choice of a backend, the lack of one, and the life of the VM's own process."""

import ctypes
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
import sparsr_testing as testing
from sparsr_testing import DEVICE_LOST, DONE, MAILBOX, NO_DEVICE, RETURN, Host, private_library, storing, words

from ringlet.native import targets, toolchain

HERE = Path(__file__).parent


def install_mock(library, name, *flags):
    sources = toolchain.sources_in(testing.sdk() / "include") | {"mock.c": (HERE / "sparsr_mock_backend.c").read_text()}
    built = toolchain.cached_library(sources, targets.native(), ["-I.", "-Wall", "-Wextra", "-Werror", *flags])
    shutil.copy(built, library.with_name(f"libsparsr_backend_{name}.so"))


def started(library):
    host = Host(library)
    host.kernel_init()
    return host


def assert_no_device(library, capfd, cause):
    host = Host(library)
    for is_first in (True, False):
        for name, (_, *types) in testing.SIGNATURES.items():
            result = getattr(host, name)(*(bytes(512) if each is ctypes.c_void_p else 0 for each in types))
            assert result == {"read_status": NO_DEVICE, "wide_bytes": 0}.get(name)
            lines = capfd.readouterr().err.splitlines()
            assert len(lines) == is_first
            assert all(line.startswith(f"sparsr_{name}: no device answers") and cause in line for line in lines)


def assert_runs(host):
    host.load([*storing(6), RETURN])
    assert (host.run(), host.words(0, 1)) == (DONE, [6])


def has_ended(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.fixture
def launcher(tmp_path):
    """A program that notes its process number, then becomes sparsr-vm."""
    path = tmp_path / "launcher"
    path.write_text(f'#!/bin/sh\necho $$ > "{tmp_path}/number"\nexec "{testing.sdk()}/bin/sparsr-vm"\n')
    path.chmod(0o700)
    return path


def launched(launcher):
    return int(launcher.with_name("number").read_text())


@pytest.mark.parametrize("name", [None, "", "auto", "vm"])
def test_the_vm_is_the_default_and_needs_no_other_file(name, tmp_path, monkeypatch, capfd):
    alone = shutil.copy(private_library(tmp_path, monkeypatch, name), tmp_path)
    assert_runs(started(alone))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("fpgasim", {}, "libsparsr_backend_fpgasim.so"),
        ("fpgaf2", {}, "libsparsr_backend_fpgaf2.so"),
        ("softemu", {}, '"softemu"'),
        ("../vm\n", {}, '"../vm?"'),
        ("vm", {"instruction_limit": "-1"}, "SPARSR_VM_INSTRUCTION_LIMIT"),
        ("vmproc", {"dense_store": "maybe"}, "SPARSR_VM_DENSE_STORE"),
        ("vmproc", {"timeout_ms": "soon"}, "SPARSR_VM_TIMEOUT_MS"),
        ("vmproc", {"binary": "./missing"}, "missing"),
        ("vmproc", {"binary": shutil.which("true")}, "has ended"),
        ("vmproc", {"endpoint": "./missing"}, "cannot connect"),
        ("vmproc", {"endpoint": "x" * 200}, "too long"),
    ],
)
def test_no_device(name, settings, cause, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    assert_no_device(private_library(tmp_path, monkeypatch, name, **settings), capfd, cause)


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("-DWITHOUT_START", "lacks the call start"),
        ("-Dsparsr_backend_v1=sparsr_backend_v2", "lacks the call sparsr_backend_v1"),
        ("-DASLEEP", "the slot is empty"),
    ],
)
def test_a_broken_backend_is_replaced_only_by_auto(flag, cause, tmp_path, monkeypatch, capfd):
    library = private_library(tmp_path, monkeypatch, "fpgaf2")
    install_mock(library, "fpgaf2", flag)
    assert_no_device(library, capfd, cause)
    library = private_library(tmp_path, monkeypatch, "auto")
    install_mock(library, "fpgaf2", flag)
    assert_runs(started(library))
    (line,) = capfd.readouterr().err.splitlines()
    assert "no F2 card answers" in line and cause in line


@pytest.mark.parametrize(("asked", "installed"), [("fpgasim", "fpgasim"), ("fpgaf2", "fpgaf2"), ("auto", "fpgaf2")])
def test_an_installed_backend_is_used_with_its_own_sizes(asked, installed, tmp_path, monkeypatch, capfd):
    library = private_library(tmp_path, monkeypatch, asked)
    install_mock(library, installed)
    host = started(library)
    assert (host.row(63), host.words(0, 100000)) == (bytes([63]) * 512, list(range(100000)))
    assert capfd.readouterr().err == ""
    assert (host.read_data_wmem(64), host.run()) == (None, 0x4201)


def test_the_choice_is_made_once(tmp_path, monkeypatch):
    host = started(private_library(tmp_path, monkeypatch, "vm"))
    monkeypatch.setenv("SPARSR_BACKEND", "fpgasim")
    host.kernel_init()
    assert_runs(host)


def test_backends_are_found_after_a_change_of_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    host = Host(private_library(tmp_path, monkeypatch, "vmproc").relative_to(tmp_path))
    monkeypatch.chdir(HERE)
    host.kernel_init()
    assert_runs(host)


@pytest.mark.parametrize(("blow", "cause"), [(signal.SIGKILL, "has ended"), (signal.SIGSTOP, "silent for 1000 ms")])
def test_a_dead_vm_process_is_a_fault_until_the_next_init(blow, cause, launcher, tmp_path, monkeypatch, capfd):
    host = started(private_library(tmp_path, monkeypatch, "vmproc", binary=launcher, timeout_ms=1000))
    host.load(MAILBOX)
    host.execute_batch(0)
    assert host.read_status() == 0
    first = launched(launcher)
    os.kill(first, blow)
    assert (host.wait(), host.read_status()) == (DEVICE_LOST, DEVICE_LOST)
    (line,) = capfd.readouterr().err.splitlines()
    assert cause in line
    assert (host.read_data_wmem(0), host.wide_bytes()) == (None, 0)
    assert not Path(f"/proc/{first}").exists()
    host.kernel_init()
    assert_runs(host)


def run_script(library, text):
    opening = "import os, signal, sys\nfrom sparsr_testing import *\nhost = Host(sys.argv[1])\nhost.kernel_init()\n"
    command = [sys.executable, "-W", "ignore", "-c", opening + text, library]
    result = subprocess.run(command, cwd=HERE, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_writing_to_a_dead_vm_process_does_not_end_the_client(launcher, tmp_path, monkeypatch):
    script = f"""
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
process = int(open({str(tmp_path / "number")!r}).read())
os.kill(process, signal.SIGKILL)
os.waitpid(process, 0)
print(host.run())
"""
    assert run_script(private_library(tmp_path, monkeypatch, "vmproc", binary=launcher), script) == [str(DEVICE_LOST)]


def test_the_vm_process_ends_with_its_client(launcher, tmp_path, monkeypatch):
    library = private_library(tmp_path, monkeypatch, "vmproc", binary=launcher, instruction_limit=10**11)
    run_script(library, "host.load(MAILBOX); host.execute_batch(0); os._exit(0)")
    deadline = time.monotonic() + 10
    while not has_ended(launched(launcher)):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize(("backend", "in_child"), [("vm", DONE), ("vmproc", DEVICE_LOST)])
def test_a_fork_during_a_batch_leaves_the_parent_alone(backend, in_child, tmp_path, monkeypatch):
    script = """
host.load(MAILBOX)
host.execute_batch(0)
if not (child := os.fork()):
    host.write_data_dmem(words([1]), 0, 1)
    print(host.wait())
    host.kernel_init()
    print(host.wide_bytes(), flush=True)
    os._exit(0)
os.waitpid(child, 0)
print(host.read_status())
host.write_data_dmem(words([2]), 0, 1)
print(host.wait(), *host.words(1, 1))
"""
    output = run_script(private_library(tmp_path, monkeypatch, backend), script)
    assert list(map(int, output)) == [in_child, 512, 0, DONE, 2]


@pytest.fixture
def endpoint():
    with tempfile.TemporaryDirectory() as folder:  # shorter than tmp_path, as a socket's path must be
        path = Path(folder) / "vm"
        with subprocess.Popen([testing.sdk() / "bin/sparsr-vm", "--listen", path], stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout.readline().startswith(b"listening")
                yield path
            finally:
                server.terminate()
        assert not path.exists()


def test_an_endpoint_gives_each_client_a_machine(endpoint, tmp_path, monkeypatch):
    first, second = (started(private_library(tmp_path, monkeypatch, "vmproc", endpoint=endpoint)) for _ in range(2))
    assert_runs(first)
    assert second.words(0, 1) == [0]
    assert endpoint.stat().st_mode & 0o077 == 0
    again = subprocess.run([testing.sdk() / "bin/sparsr-vm", "--listen", endpoint], capture_output=True, timeout=10)
    assert again.returncode == 1 and b"in use" in again.stderr


def test_the_server_drops_a_client_that_sends_a_malformed_request(endpoint, tmp_path, monkeypatch):
    greeting, write_words, read_words, read_row = [1, 0x31565053, 0], 5, 6, 9
    for request in ([99, 0, 0], [write_words, 1, 16384], [read_words, 0, 1 << 30], [read_row, 32, 0], [3, 16384, 0]):
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(endpoint))
            client.sendall(words(greeting))
            assert len(client.recv(256, socket.MSG_WAITALL)) == 256
            client.sendall(words(request))
            assert select.select([client], [], [], 10)[0] and client.recv(1) == b""
    assert_runs(started(private_library(tmp_path, monkeypatch, "vmproc", endpoint=endpoint)))
