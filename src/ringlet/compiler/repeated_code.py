"""Code that is repeated until a test holds."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ringlet import cache
from ringlet.compiler.model_source import ModelSource
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import BOOL, INT64, Tensor, apply, literal
from ringlet.kernels.index import Index
from ringlet.kernels.repeat import ENDLESS, Iteration, repeat
from ringlet.model.code import NativeCode
from ringlet.model.operation import Operation
from ringlet.operators.checks import require

_USUAL_ITERATIONS = 16  # for estimating the cost


class RepeatedCode(NativeCode):
    """The last output is the test, and those before it are fed back into the first inputs."""

    name = "repeat"

    def __init__(
        self, operations: Sequence[Operation], inputs: Sequence[str], outputs: Sequence[str], most: int | None
    ) -> None:
        require(
            1 < len(outputs) <= len(inputs) + 1,
            "the code to repeat must give a new value for one or more of its first inputs, and then a test; "
            f"it has {len(inputs)} inputs and {len(outputs)} outputs",
        )
        self._source = ModelSource(operations)
        self._inputs, self._outputs, self._most = inputs, outputs, most
        self.cost = self._source.plan(inputs, outputs).cost * min(most or _USUAL_ITERATIONS, _USUAL_ITERATIONS)
        self.parameters = list(map(self._source.declaration, inputs))
        self.result_count = len(outputs)
        self.digest = cache.key(self.name, self._source.digest, repr((inputs, outputs, most)))
        self.remake = functools.partial(RepeatedCode, operations, inputs, outputs, most)

    def lower(self, builder: Builder, arguments: Sequence[Tensor]) -> Sequence[Tensor]:
        carried = len(self._outputs) - 1

        def iterate(inner: Builder, _: Index, states: list[Tensor]) -> Iteration:
            lowered = self._source.lower(inner, dict(zip(self._inputs, [*states, *arguments[carried:]])), self._outputs)
            require(not lowered.states, "it repeats a network with states; connect those as inputs and outputs")
            *updates, test = lowered.outputs.values()
            require(
                test.dtype == BOOL and all(size == 1 for size in test.shape),
                f"its last output is the test, and must be one bool, not {test.dtype}{list(test.shape)}",
            )
            is_done = arrays.reshape(inner, test, ())
            return Iteration(inner.compute((), lambda: apply("not", is_done[()])), updates)

        result = repeat(builder, literal(self._most or ENDLESS, INT64), self._most, arguments[:carried], iterate)
        return [*result.states, result.iterations]
