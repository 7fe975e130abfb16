"""Compiles the C routines that kernels call, for linking into a program."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ringlet import cache
from ringlet.emit.entries import Entry
from ringlet.errors import RingletError, blaming
from ringlet.kernels.expression import Routine
from ringlet.kernels.loop_routine import with_inner_nests
from ringlet.native import toolchain
from ringlet.native.targets import Target

_OBJECT_FLAGS = ("-c", "-O2", "-g0", "-fPIC", "-fvisibility=hidden")


def link_flags(entries: Sequence[Entry], target: Target) -> list[str]:
    nests = [nest for entry in entries for nest in with_inner_nests(entry.procedures["single"].nests)]
    origins = {nest.call.routine: nest.origin for nest in nests if nest.call and nest.call.routine.prototype}
    flags: list[str] = []
    for routine, origin in origins.items():
        with blaming(origin):
            flags += _checked_flags(routine, target)
    return list(dict.fromkeys(flags))


def _checked_flags(routine: Routine, target: Target) -> list[str]:
    """Links the routine on its own first, so that a failure can be blamed on it."""
    if routine.library:
        flags = [routine.library, f"-Wl,-rpath,{Path(routine.library).parent}"]
    else:
        options, sources = [*_OBJECT_FLAGS, *toolchain.portable_flags(target)], {"function.c": routine.source}
        name = f"{cache.key(repr(target), routine.source, *options)}.o"
        flags = [str(cache.checked(name, lambda: toolchain.build(sources, target, options)))]
    user = f'int used(void) __asm__("{routine.name}");\n__attribute__((visibility("default"))) void *user = used;\n'
    try:
        toolchain.shared_library({"user.c": user}, target, [*flags, "-lm", "-Wl,-z,defs"])
    except RingletError as failure:
        raise RingletError(
            f"its C must define `{routine.name}` and all that it calls, for {target.name}; {failure}"
        ) from None
    return flags
