"""The exceptions and warnings that Ringlet raises."""

import inspect
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

LARGER_CAPACITY = "compile with a larger `capacity` (--capacity)"


class RingletError(Exception):
    """Any failure. The message says what is wrong, where, and what to do about it."""


class RefusalError(RingletError):
    """The compiler cannot make this form of a model. Nothing is wrong with the machine, the files or the data."""


class MisfitError(RefusalError):
    """The model does not fit the shapes, types, constants or options that it is given. It may fit others."""


class NoPlanError(RefusalError):
    """The wanted variables cannot be computed from the given ones."""


class CallsPythonError(RefusalError):
    """A stream or a file was asked for, and every plan calls Python."""


class CannotStreamError(RefusalError):
    """What a graph does along time, or with the signal's length, is beyond a stream. Another lowering may not be."""


class VaryingSizeError(MisfitError):
    """Something needs a fixed size where there is one that is known only at run time."""

    def __init__(self, message: str, count: object = None) -> None:
        super().__init__(message)
        self.count = count


class DecisiveInputsError(MisfitError):
    """The values of some inputs decide a shape or a branch, so code can be generated only for given values."""

    def __init__(self, message: str, names: list[str] | None = None) -> None:
        super().__init__(message)
        self.names = names or []


class ExportError(RingletError):
    """One of PyTorch's exporters fails on a module, or gives a model that differs from it."""


class NoMemoryError(RingletError):
    """The machine has too little memory for these sizes."""


class BadFileError(RingletError):
    """A program file is unreadable, damaged, newer than this runtime, or for another processor."""


class BadDataError(RingletError):
    """In a call, an index was out of range or an integer was divided by zero."""


class BadSizeError(RingletError):
    """A call found that the model cannot combine its sizes, or that one which it computed is past its capacity."""

    @property
    def is_past_capacity(self) -> bool:
        return LARGER_CAPACITY in str(self)


class RingletWarning(UserWarning):
    """The results are what the options ask for, but perhaps not what was meant."""


def warn(message: str) -> None:
    """The warning points at the nearest caller outside this package."""
    package, frame, level = os.path.dirname(__file__) + os.sep, inspect.currentframe(), 1
    while frame and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RingletWarning, stacklevel=level)


@contextmanager
def blaming(where: str) -> Iterator[None]:
    """Puts a file, node or operation in front of the message of any failure inside, a lack of memory included.

    Any other exception is a fault in Ringlet. It passes, with a note that says where it happened.
    """
    try:
        yield
    except RingletError as failure:
        failure.args = (f"{where}: {failure}",)
        raise
    except MemoryError:
        raise NoMemoryError(f"{where}: there is not enough memory; use smaller shapes, or a larger machine") from None
    except Exception as fault:
        is_innermost = not hasattr(fault, "__notes__")
        fault.add_note(f"This is a fault in Ringlet, not in the model, at {where}" if is_innermost else f"in {where}")
        raise
