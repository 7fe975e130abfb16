"""Refuses a model for its operators, in the same words for every file format."""

from __future__ import annotations

from collections.abc import Mapping

from ringlet.errors import MisfitError


def refuse_operators(first_uses: Mapping[str, str]) -> None:
    """Names them all at once, each with the first node that has it. With none, nothing is refused."""
    if first_uses:
        listed = ", ".join(f"{name} (first at {where})" for name, where in sorted(first_uses.items()))
        raise MisfitError(
            f"these operators are not supported: {listed}. Replace them in the model, or compile the parts "
            "around them with `inputs` and `outputs`"
        )
