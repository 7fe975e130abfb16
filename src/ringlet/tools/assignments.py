"""Turns the INPUT arguments of a run into one assignment for each recording."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ringlet.tools import destinations
from ringlet.tools.model import OpenModel
from ringlet.tools.sources import Sources, match_inputs, require_inputs


@dataclass(frozen=True)
class Assignment:
    """The files of one recording, and where its results go."""

    label: str
    sources: Sources
    result: str | None = None  # without one, the results are summarised
    plot: str | None = None
    title: str = ""  # of the plot
    sample_format: str | None = None

    @property
    def destinations(self) -> list[str]:
        """The result is last, since it marks the recording as finished."""
        return [path for path in (self.plot, self.result) if path]


def assignments_for(model: OpenModel, arguments: Sequence[str]) -> list[Assignment]:
    """They have no destinations yet."""
    matches = match_inputs(model, arguments)
    require_inputs(model, matches[0][1])
    return [
        Assignment(file or next(sources[name] for name in model.inputs if name in sources), sources)
        for file, sources in matches
    ]


def with_destinations(
    model: OpenModel,
    assignments: Sequence[Assignment],
    result: str | None,
    plot: str | None,
    also_written: Sequence[str] = (),
    also_read: Sequence[str] = (),
) -> list[Assignment]:
    """Several assignments need folders. No file that the run writes may replace one that it reads."""
    labels = [assignment.label for assignment in assignments]
    results, plots = (
        [None] * len(labels) if place is None else destinations.paths_for(place, labels, suffix)
        for place, suffix in ((result, ".npz"), (plot, ".png"))
    )
    read = [str(model.path), *also_read, *(file for assignment in assignments for file in assignment.sources.values())]
    destinations.refuse_overwriting([path for path in (*results, *plots, *also_written) if path], read)
    return [
        replace(assignment, result=own_result, plot=own_plot)
        for assignment, own_result, own_plot in zip(assignments, results, plots)
    ]
