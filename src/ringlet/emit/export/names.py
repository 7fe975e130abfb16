"""Makes C identifiers of an export's name and of the names in a model."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ringlet.errors import RingletError

_LONGEST = 48
_KEYWORDS = (
    "auto break case char const continue default do double else enum extern float for goto if inline int long register "
    "restrict return short signed sizeof static struct switch typedef union unsigned void volatile while"
)
_BUILD_TARGETS = "all clean help install"  # that CMake keeps for itself
_HEADERS = "assert ctype errno limits math signal stdarg stdbool stddef stdint stdio stdlib string time"


def _is_taken(name: str) -> bool:
    return name.lower() in f"{_KEYWORDS} {_BUILD_TARGETS} {_HEADERS}".split()


def _word(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", text)[:_LONGEST].strip("_").lower()


def check_name(name: str) -> None:
    if not re.fullmatch(rf"[A-Za-z]\w{{0,{_LONGEST - 1}}}", name, re.ASCII):
        raise RingletError(
            f"the name {name!r} is not a C identifier; give --name up to {_LONGEST} letters, digits and underscores, "
            "starting with a letter"
        )
    if _is_taken(name):
        raise RingletError(f"C or CMake has its own use for the name {name!r}; choose another with --name")


def default_name(stem: str) -> str:
    """From the name of the model's file."""
    word = _word(stem)
    return word if word[:1].isalpha() and not _is_taken(word) else f"model_{word}"[:_LONGEST].strip("_")


def distinct_words(names: Iterable[str]) -> list[str]:
    """For each name, a part of an identifier in lower case. One that is taken gets a number."""
    words: list[str] = []
    for name in names:
        stem = word = _word(name) or "tensor"
        number = 1
        while word in words:
            number += 1
            word = f"{stem}_{number}"
        words.append(word)
    return words
