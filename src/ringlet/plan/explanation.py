"""Says why there is no plan."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ringlet.model.operation import Operation

_MOST_NAMES = 8


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(map(repr, names[:_MOST_NAMES])) + (f" and {more} more" if more > 0 else "")


def explain(operations: Sequence[Operation], available: set[str], missing: list[str]) -> str:
    producers = defaultdict(list)
    for operation in operations:
        for name in operation.outputs:
            producers[name].append(operation)
    lacking, seen = list(missing), set(missing)
    blocked: dict[Operation, str] = {}  # each with the variable that it would supply
    for name in lacking:
        for operation in (operation for operation in producers[name] if operation not in blocked):
            blocked[operation] = name
            for needed in operation.inputs:
                if needed not in available and needed not in seen:
                    seen.add(needed)
                    lacking.append(needed)
    if roots := [name for name in lacking if not producers[name]]:
        cause = f"nothing supplies {_listed(roots)}; add what is missing to `inputs`"
    else:
        cause = (
            f"the operations that would supply {_listed(lacking)} form a cycle; give one of those variables in `inputs`"
        )
    lines = [f"cannot compute {_listed(missing)}: {cause}"]
    for operation, name in list(blocked.items())[:_MOST_NAMES]:
        needs = [needed for needed in dict.fromkeys(operation.inputs) if needed not in available]
        lines.append(f"{operation.name!r} would supply {name!r}, given {_listed(needs)}")
    if len(blocked) > _MOST_NAMES:
        lines.append(f"and {len(blocked) - _MOST_NAMES} more operations")
    return "\n  ".join(lines)
