"""The exceptions that Ringlet raises."""


class RingletError(Exception):
    """Any failure. The message says what is wrong, where, and what to do about it."""


class NoPlanError(RingletError):
    """The wanted variables cannot be computed from the given ones."""


class DecisiveInputsError(RingletError):
    """The values of some inputs decide a shape or a branch, so code can be generated only for given values."""

    def __init__(self, message: str, names: list[str] | None = None) -> None:
        super().__init__(message)
        self.names = names or []
