"""A model that has no independent reference is compared with itself, compiled apart from its stream."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ringlet.api.program import unbuilt
from ringlet.errors import RingletError
from ringlet.tools.model import PathOrModel
from ringlet.tools.reference.calls import Convention, drive
from ringlet.tools.reference.expectation import Arrays, Expectation, ReferenceFailedError, Trial

_STREAMING_OPTIONS = ("time", "hop", "window", "mode", "max_length", "eager", "group")


class Unstreamed:
    name = "`run`"

    def __init__(self, source: PathOrModel, options: Mapping[str, Any], convention: Convention) -> None:
        plain = {name: value for name, value in options.items() if name not in _STREAMING_OPTIONS}
        self._program, self._convention = unbuilt(source, **plain), convention

    def expect(self, trial: Trial) -> Expectation:
        return Expectation(drive(self._call, self._convention, trial))

    def _call(self, feeds: Arrays) -> Arrays:
        try:
            return self._program.run(feeds)
        except RingletError as refusal:
            raise ReferenceFailedError(f"the stream cannot be compared with one `run`: {refusal}") from None
