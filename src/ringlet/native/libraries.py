"""Shared libraries that a host loads, in the form that its system wants."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ringlet.native import direct, systems, toolchain
from ringlet.native.systems import System
from ringlet.native.targets import Target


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
            flags += ["-Wl,-def:exports"]
            if target.family == "x86_64":
                flags += ["-DRINGLET_CODE=__attribute__((sysv_abi))"]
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
