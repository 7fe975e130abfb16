"""The exceptions that Ringlet raises."""


class RingletError(Exception):
    """Any failure. The message says what is wrong, where, and what to do about it."""


class NoPlanError(RingletError):
    """The wanted variables cannot be computed from the given ones."""
