"""Libraries that a host loads or links with, in the form that its system wants."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from ringlet import cache
from ringlet.native import direct, systems, toolchain
from ringlet.native.amalgamation import external_names
from ringlet.native.systems import System
from ringlet.native.targets import Target

_OBJECT_FLAGS = ("-c", "-std=c11", "-O2", "-g0", "-fPIC", "-fvisibility=hidden", "-fno-stack-protector")


@dataclass(frozen=True)
class Library:
    stem: str
    sources: Mapping[str, str]
    exports: Sequence[str]
    flags: Sequence[str] = ()  # for the compiler
    stays_loaded: bool = False  # after its host closes it, where a linker can say so

    def _definition(self, system: System) -> str:
        return "\n".join([f"LIBRARY {system.library_name(self.stem)}", "EXPORTS", *self.exports, ""])

    def path(self, target: Target, system: System) -> Path:
        """In the cache. It is built on first use."""
        name, flags = system.library_name(self.stem), list(self.flags)
        if system is systems.WINDOWS:
            exports = self._definition(system)
            flags += ["-Wl,-def:exports", *_calling_convention(target, system)]
        elif system is systems.MACOS:
            exports = "".join(f"_{symbol}\n" for symbol in self.exports)
            flags += [f"-Wl,-install_name,@rpath/{name}", "-Wl,-exported_symbols_list,exports", "-Wl,-dead_strip"]
        else:
            exports = f"{{ global: {'; '.join(self.exports)}; local: *; }};\n"
            flags += ["-pthread", "-ldl", f"-Wl,-soname,{name}", "-Wl,--version-script=exports"]
            flags += ["-ffunction-sections", "-Wl,--gc-sections", *["-Wl,-z,nodelete"] * self.stays_loaded]
        placed = replace(target, triple=system.triples[target.family])
        return toolchain.cached_library({**self.sources, "exports": exports}, placed, flags, Path(name).suffix)

    def files(self, target: Target, system: System) -> dict[str, bytes]:
        """What a host links with and loads, by file name."""
        found = {system.library_name(self.stem): self.path(target, system).read_bytes()}
        if system is systems.WINDOWS:
            with tempfile.TemporaryDirectory(prefix="ringlet-") as folder:
                Path(folder, "exports.def").write_text(self._definition(system), encoding="utf-8")
                toolchain.zig(direct.import_library(target, "exports.def", "built.lib"), Path(folder))
                found[f"{self.stem}.lib"] = Path(folder, "built.lib").read_bytes()
        return found

    def archive(self, target: Target, system: System) -> bytes:
        """The static library. Its other external names get a prefix, since the host's linker sees them all."""
        placed = replace(target, triple=system.triples[target.family])
        key = cache.key(repr(placed), *self.flags, *self.exports, *self.sources, *self.sources.values())
        return cache.checked(f"{key}.a", lambda: self._archived(placed, system)).read_bytes()

    def _archived(self, target: Target, system: System) -> bytes:
        units = {name: text for name, text in self.sources.items() if name.endswith(".c")}
        headers = {name: text for name, text in self.sources.items() if name not in units}
        internal = {name for text in units.values() for name in external_names(text)} - set(self.exports)
        flags = [*_OBJECT_FLAGS, *self.flags, *_calling_convention(target, system)]
        flags += [f"-D{name}={self.stem}_internal_{name}" for name in sorted(internal)]
        with tempfile.TemporaryDirectory(prefix="ringlet-") as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
            built = pool.map(lambda unit: toolchain.build({**headers, unit: units[unit]}, target, flags), units)
            members = [unit.replace("/", "_").removesuffix(".c") + ".o" for unit in units]
            for member, data in zip(members, built):
                Path(folder, member).write_bytes(data)
            form = "darwin" if system is systems.MACOS else "gnu"
            toolchain.zig(["ar", f"--format={form}", "rcsD", "built.a", *members], Path(folder))
            return Path(folder, "built.a").read_bytes()


def _calling_convention(target: Target, system: System) -> list[str]:
    """That of the code in program files, where it is not the system's own."""
    differs = system is systems.WINDOWS and target.family == "x86_64"
    return ["-DRINGLET_CODE=__attribute__((sysv_abi))"] if differs else []
