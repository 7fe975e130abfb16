"""Builds pool_host.c with the runtime."""

import subprocess
from pathlib import Path

from ringlet.native import targets, toolchain
from ringlet.runtime import library

HOST = Path(__file__).with_name("pool_host.c")
FLAGS = ["-std=gnu11", "-O2", "-Wall", "-Wextra", "-Werror", "-pthread", "-ldl"]


def build(folder, sanitizer=None):
    """The sanitizers come from the system's gcc."""
    program = folder / "pool_host"
    if sanitizer:
        runtime = Path(library.__file__).with_name("c")
        command = ["gcc", "-g", f"-fsanitize={sanitizer}", f"-I{runtime}", HOST, *runtime.rglob("*.c"), *FLAGS]
        subprocess.run([*command, "-o", program], check=True)
    else:
        program.write_bytes(toolchain.build(library.sources() | {HOST.name: HOST.read_text()}, targets.native(), FLAGS))
        program.chmod(0o700)
    return program
