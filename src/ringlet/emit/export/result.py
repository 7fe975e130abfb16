"""What an export consists of."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

MARK = "Written by `ringlet export`"  # near the top of each text file, so that a user's own is never replaced


@dataclass(frozen=True)
class Export:
    files: Mapping[str, Iterable[bytes]]  # the parts of each, by name
    code_bytes: int
    weight_bytes: int
    memory_bytes: int  # of one stream, or of one call
    flags: str = ""  # with which a C compiler makes it fastest
