"""Errors that point into the text of a fragment."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from ringlet.errors import MisfitError, RingletError

_LINE_END = re.compile(r"\r\n|\r|\n")
_CONTEXT = 70  # characters shown on either side of the caret


class Mistake(Exception):
    """What is wrong at some offset in the text. `reporting` turns it into the error that users see."""

    def __init__(self, offset: int, message: str) -> None:
        super().__init__(message)
        self.offset = offset


@contextmanager
def blaming(offset: int) -> Iterator[None]:
    """Gives a place in the text to the errors of the IR."""
    try:
        yield
    except RingletError as error:
        raise Mistake(offset, str(error)) from None
    except RecursionError:
        raise Mistake(offset, "this is nested too deeply; split it into several statements") from None


@contextmanager
def reporting(text: str, subject: str) -> Iterator[None]:
    try:
        yield
    except Mistake as mistake:
        *earlier, before = _LINE_END.split(text[: mistake.offset])
        after = _LINE_END.split(text[mistake.offset :], maxsplit=1)[0]
        shown = _visible(before[-_CONTEXT:]).lstrip()
        raise MisfitError(
            f"{subject}, line {len(earlier) + 1}, column {len(before) + 1}: {mistake}\n"
            f"    {shown}{_visible(after[:_CONTEXT])}\n    {' ' * len(shown)}^"
        ) from None


def _visible(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
