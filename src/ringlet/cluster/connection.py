"""Opens the cluster that `--cluster` names."""

from __future__ import annotations

import asyncio
import importlib.util
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from urllib.parse import urlsplit

from ringlet.cluster.workers import copies_that_fit
from ringlet.errors import RingletError
from ringlet.tools.model import OpenModel

LOCAL = "local"
CONNECT_SECONDS = 10
_SCHEMES = ("tcp", "tls", "ws", "wss", "ucx", "ucxx")


def local_cluster(workers: int) -> Any:
    """By default Dask would listen on every interface, and would probe the route to a public address."""
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=0,
        processes=True,
        host="127.0.0.1",
        protocol="tcp://",
        scheduler_port=0,
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        silence_logs=logging.CRITICAL,
    )


@contextmanager
def connected(address: str, model: OpenModel, jobs: int | None) -> Iterator[Any]:
    """A client. Dask's own log is kept quiet, since each failure is reported once, as an error."""
    if importlib.util.find_spec("distributed") is None:
        raise RingletError("--cluster needs Dask; install it with `pip install 'ringlet[cluster]'`")
    with _quiet_log(), ExitStack() as stack:
        if address == LOCAL:
            address = stack.enter_context(local_cluster(jobs or copies_that_fit(model))).scheduler_address
        client = _client(address)
        stack.callback(client.close)
        yield client


@contextmanager
def _quiet_log() -> Iterator[None]:
    import distributed

    levels = {handler: handler.level for handler in logging.getLogger(distributed.__name__).handlers}
    for handler in levels:
        handler.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for handler, level in levels.items():
            handler.setLevel(level)


def _is_address(address: str) -> bool:
    try:
        parts = urlsplit(address if "://" in address else f"tcp://{address}")
        return bool(parts.scheme in _SCHEMES and parts.hostname and parts.port)
    except ValueError:
        return False


def _client(address: str) -> Any:
    from distributed import Client

    if not _is_address(address):
        raise RingletError(
            f"{address!r} is not the address of a Dask scheduler; give one such as tcp://scheduler:8786, or `{LOCAL}`"
        )
    try:
        asyncio.run(_try_connecting(address))
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError as failure:
        raise RingletError(
            f"no Dask scheduler answered at {address} within {CONNECT_SECONDS} s; "
            "check the address, that the scheduler runs, and the TLS settings"
        ) from failure
    except Exception as failure:
        raise RingletError(
            f"cannot use {address}: {failure!r}; check that it is a Dask scheduler and not a worker, "
            "its version of Dask, and the TLS settings"
        ) from failure


async def _try_connecting(address: str) -> None:
    """A Client's own timeout does not cover a server that accepts the connection and then says nothing."""
    from distributed import Client

    client = Client(address, asynchronous=True, set_as_default=False)
    try:
        await asyncio.wait_for(client, CONNECT_SECONDS)
    finally:
        await client.close(timeout=1)
