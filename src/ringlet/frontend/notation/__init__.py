"""The fragment notation: a small typed index language that lowers to kernels."""

from ringlet.frontend.notation.fragment import Fragment, parse

__all__ = ["Fragment", "parse"]
