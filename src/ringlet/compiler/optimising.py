"""Tells the passes where the work will run, and runs them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ringlet.devices import plugin
from ringlet.kernels.expression import literal
from ringlet.kernels.graph import Graph
from ringlet.kernels.loop_routine import with_loop_bodies
from ringlet.kernels.procedure import Procedure, plain_procedure
from ringlet.kernels.seeds import UINT64, seeded
from ringlet.native import targets
from ringlet.optimise.context import PassContext
from ringlet.optimise.passes import Optimisation
from ringlet.options import Execution, Options
from ringlet.schedule.tasks import tasks_of


def optimisation_of(
    graph: Graph, options: Options, hop: int | None, procedure_of: Callable[[Graph], Procedure]
) -> Optimisation:
    """`procedure_of` turns an optimised graph into what devices are offered: a call, or a step."""
    graph = seeded(graph, literal(options.seed, UINT64))
    on_one_thread = replace(options, execution=Execution())
    graph = with_loop_bodies(graph, lambda body: optimisation_of(body, on_one_thread, None, plain_procedure).result)
    context = PassContext(
        target=targets.named(options.target)[0],
        hop=hop,
        members=options.execution.group,
        weight_type=options.weights,
        widens_halves=all(target.widens_halves for target in targets.named(options.target)),
        model_constants=frozenset(tensor for tensor in graph.readers if tensor.value is not None),
    )
    accelerators = list(map(plugin.find, options.execution.accelerators))
    if not accelerators:
        return Optimisation(graph, context)

    # A device says which tasks it takes only once they exist. So it is first offered all work in its plain form.
    everything = frozenset(kernel.origin for kernel in graph.kernels)
    plain_form = Optimisation(graph, replace(context, offloaded=everything)).result
    tasks = tasks_of(procedure_of(plain_form))
    declined = [task for task in tasks if not any(device.accepts(task) for device in accelerators)]
    offloaded = everything - {nest.origin for task in declined for nest in task.nests if nest.body.has_reduction}
    device_passes = tuple(dict.fromkeys(device_pass for device in accelerators for device_pass in device.passes))
    return Optimisation(graph, replace(context, offloaded=offloaded, device_passes=device_passes))
