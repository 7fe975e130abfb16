"""OAAX: Ringlet as a runtime and a toolchain for any host, and other vendors' runtimes as operations."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ringlet.oaax.vendor import operation

__all__ = ["operation"]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `ringlet --help` does not wait for NumPy."""
    if name not in __all__:
        raise AttributeError(f"module 'ringlet.oaax' has no attribute {name!r}")
    from ringlet.oaax.vendor import operation

    return operation
