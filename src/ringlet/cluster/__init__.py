"""Spreads work over the cores of this machine, or over a Dask cluster. See docs/cluster.md."""

from ringlet.cluster.public import run, run_files, stream

__all__ = ["run", "run_files", "stream"]
