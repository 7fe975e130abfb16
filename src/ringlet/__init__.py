"""Ringlet compiles models into small native programs that stream exactly."""

from ringlet.errors import NoPlanError, RingletError
from ringlet.version import VERSION as __version__

__all__ = ["NoPlanError", "RingletError", "__version__"]
