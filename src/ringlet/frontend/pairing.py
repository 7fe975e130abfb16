"""Works out which outputs of a model are fed back into which inputs."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from ringlet.errors import MisfitError

_DIRECTIONS = {"in", "input", "out", "output", "n", "t", "init", "initial", "final", "last"}
_SUCCESSIONS = {"new", "next", "prev", "previous", "past", "present", "old", "updated"}
_MEMORIES = re.compile(r"state|cache|hidden|cell|mem|buf|context|history|carry|^[hc]x?n?$")
_MASKS = {"mask", "masks"}  # such an input is cut and joined just as a packed state is


class Effect(Enum):
    """What an operator does with the elements that it reads."""

    COMPUTES = auto()
    RESHAPES = auto()  # keeps them all, perhaps in another order or type
    SLICES = auto()
    SELECTS = auto()  # takes a part in another way
    CONCATENATES = auto()
    SCATTERS = auto()


@dataclass(frozen=True)
class Link:
    """An operator of any file format. One that reads only a shape is left out."""

    effect: Effect
    inputs: Sequence[str]
    outputs: Sequence[str]
    carried: Mapping[str, str] = field(default_factory=dict)  # a recurrent layer's final states by its initial ones


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def _names_match(source: str, update: str) -> bool:
    before, after = (_words(name.replace("past_key_values", "past")) for name in (source, update))
    if not any(_MEMORIES.search(word) or word in _SUCCESSIONS for word in before + after):
        return False
    first, second = (
        "".join(word for word in words if word not in _DIRECTIONS | _SUCCESSIONS) for words in (before, after)
    )
    return bool(first) and second in (
        first,
        first + "n",
        *((first[:-1], first[:-1] + "n") if first.endswith("0") and not second[-1:].isdigit() else ()),
    )


@dataclass
class Flow:
    """How values pass through a model."""

    label: str
    links: Sequence[Link]
    outputs: Sequence[str]
    may_have_same_shape: Callable[[str, str], bool]  # of an input and an output
    may_have_same_type: Callable[[str, str], bool]

    def __post_init__(self) -> None:
        self._readers: dict[str, list[Link]] = defaultdict(list)
        for link in self.links:
            for name in link.inputs:
                self._readers[name].append(link)

    def reached(self, source: str, through: Collection[Effect] = tuple(Effect)) -> set[str]:
        found, pending = set(), [source]
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += [output for link in self._readers[name] if link.effect in through for output in link.outputs]
        return found

    def _reshaped(self, source: str) -> set[str]:
        return self.reached(source, [Effect.RESHAPES])

    def is_built_like_state(self, source: str, update: str) -> bool:
        """Whether the pair enters and leaves one recurrent layer, or is unpacked and packed again."""
        if not _MASKS.isdisjoint(_words(source)):
            return False
        uses = [(link, name) for name in self._reshaped(source) for link in self._readers[name]]
        for link, name in uses:
            if name in link.carried:
                return update in self._reshaped(link.carried[name])
        effects = {link.effect for link, _ in uses} - {Effect.RESHAPES}
        if Effect.CONCATENATES in effects:
            is_shifted = update in self.reached(source, [Effect.RESHAPES, Effect.CONCATENATES, Effect.SLICES])
            return is_shifted and self.may_have_same_shape(source, update)
        packs = [link for link in self.links if link.effect in (Effect.CONCATENATES, Effect.SCATTERS)]
        is_packed = any(update in self._reshaped(output) for link in packs for output in link.outputs)
        return is_packed and effects <= {Effect.SLICES, Effect.SELECTS} and self.may_have_same_shape(source, update)


def infer_states(flow: Flow, candidates: Sequence[str], needs_a_signal: bool) -> dict[str, str]:
    """The pairs for which names or structure speak. With `needs_a_signal`, one of the candidates is the signal."""
    if len(candidates) <= needs_a_signal:
        return {}
    pairs: dict[str, str] = {}
    reached = {source: flow.reached(source) for source in candidates}
    for test in (_names_match, flow.is_built_like_state):
        for source in (source for source in candidates if source not in pairs):
            free = [name for name in flow.outputs if name not in pairs.values() and name != source]
            found = [name for name in free if (name in reached[source] or test is _names_match) and test(source, name)]
            found = [name for name in found if flow.may_have_same_type(source, name)]
            if len(found) > 1:
                raise MisfitError(
                    f"{flow.label}: {source!r} looks like a state, and {', '.join(map(repr, found))} could "
                    "be fed back into it; name the pairs with `states` (--state INPUT=OUTPUT)"
                )
            is_last = len(free) == 1 or (needs_a_signal and len(pairs) + 1 == len(candidates))
            if found and not is_last:
                pairs[source] = found[0]
    return pairs
