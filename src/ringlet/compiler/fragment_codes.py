"""Fragment notation and C functions as the code of operations. Both declare their variables in the notation."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ringlet import cache, files
from ringlet.codegen.c_text import c_type
from ringlet.frontend.notation import Fragment
from ringlet.frontend.notation.fragment import NOMINAL_SIZE
from ringlet.frontend.notation.sizes import evaluate_size, unknowns
from ringlet.frontend.notation.source import reporting
from ringlet.frontend.notation.terms import Term
from ringlet.kernels import routines
from ringlet.kernels.arrays import broadcast_shape
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import Routine, Tensor
from ringlet.kernels.length import fixed
from ringlet.model.code import NativeCode
from ringlet.model.operation import Declaration


class _Declared(NativeCode):
    def __init__(self, fragment: Fragment, sizes: Mapping[str, int]) -> None:
        self._fragment, self._sizes = fragment, dict(sizes)
        self.name, self.result_count = fragment.name, len(fragment.results)
        self.parameters = [
            Declaration(parameter.dtype, tuple(map(self._size, parameter.shape))) for parameter in fragment.parameters
        ]
        self.digest = cache.key(fragment.text, repr(self._sizes))

    def _size(self, size: Term) -> int | str:
        if missing := unknowns(size, self._sizes):
            return missing[0].subject if missing[0].kind == "size" else ""
        with reporting(self._fragment.text, f"fragment {self._fragment.name!r}"):
            return fixed(evaluate_size(size, self._sizes))


class FragmentCode(_Declared):
    def __init__(self, fragment: Fragment, sizes: Mapping[str, int]) -> None:
        super().__init__(fragment, sizes)
        self.cost = fragment.work()

    def lower(self, builder: Builder, arguments: Sequence[Tensor]) -> Sequence[Tensor]:
        return self._fragment.lower(builder, arguments, self._sizes)


class CFunctionCode(_Declared):
    """Arguments with more axes than declared are a batch: the function is called for each index of the extra ones."""

    def __init__(
        self, signature: Fragment, sizes: Mapping[str, int], source: str, library: str, device: str = "cpu"
    ) -> None:
        super().__init__(signature, sizes)
        inputs = [f"const {c_type(parameter.dtype)} *" for parameter in signature.parameters]
        outputs = [f"{c_type(result.dtype)} *" for result in signature.results]
        prototype = ", ".join(inputs + outputs + ["i64"] * len(signature.sizes))
        self._routine = Routine(signature.name, prototype if device == "cpu" else "", source, library, device)
        self.digest = cache.key(self.digest, device, source, library, files.digest(Path(library)) if library else "")
        shapes = [map(self._size, declared.shape) for declared in (*signature.parameters, *signature.results)]
        self.cost = float(
            sum(math.prod(size if isinstance(size, int) else NOMINAL_SIZE for size in shape) for shape in shapes)
        )

    def parameter(self, position: int) -> Declaration:
        return replace(self.parameters[position], is_hint=True)

    def lower(self, builder: Builder, arguments: Sequence[Tensor]) -> Sequence[Tensor]:
        signature = self._fragment
        ranks = [parameter.rank for parameter in signature.parameters]
        extras = [max(argument.rank - rank, 0) for argument, rank in zip(arguments, ranks)]
        seen = [
            Tensor(argument.name, argument.dtype, argument.shape[extra:]) if extra else argument
            for argument, extra in zip(arguments, extras)
        ]
        with reporting(signature.text, "the signature"):
            known = signature.bind(seen, self._sizes)
            results = [
                (result.dtype, [evaluate_size(size, known) for size in result.shape]) for result in signature.results
            ]
        batch = broadcast_shape(*(argument.shape[:extra] for argument, extra in zip(arguments, extras)))
        numbers = [known[name] for name in signature.sizes]
        return routines.call(builder, self._routine, batch, list(zip(arguments, ranks)), results, numbers)
