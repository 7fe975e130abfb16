"""Opens the cluster that `--cluster` names."""

from __future__ import annotations

import asyncio
import importlib.util
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ringlet.cluster.workers import copies_that_fit
from ringlet.errors import RingletError
from ringlet.tools.model import OpenModel

LOCAL = "local"
CONNECT_SECONDS = 10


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
    from distributed.utils import silence_logging_cmgr

    with silence_logging_cmgr(logging.CRITICAL), ExitStack() as stack:
        if address == LOCAL:
            address = stack.enter_context(local_cluster(jobs or copies_that_fit(model))).scheduler_address
        client = _client(address)
        stack.callback(client.close)
        yield client


def _client(address: str) -> Any:
    from distributed import Client
    from distributed.comm import get_address_host_port, parse_address

    remedy = f"give one such as tcp://scheduler:8786, or `{LOCAL}`"
    try:
        is_usable = parse_address(address)[0] != "inproc" and all(get_address_host_port(address))
    except (ValueError, NotImplementedError):
        is_usable = False
    if not is_usable:
        raise RingletError(f"{address!r} is not the address of a Dask scheduler; {remedy}")
    try:
        if (kind := asyncio.run(asyncio.wait_for(_kind_of_server(address), CONNECT_SECONDS))) == "Scheduler":
            return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise RingletError(
            f"no Dask scheduler answered at {address} within {CONNECT_SECONDS} s; "
            "check the address, that the scheduler runs, and the TLS settings"
        ) from None
    except Exception as failure:
        raise RingletError(
            f"cannot use the Dask scheduler at {address}: {failure}; check its version of Dask, and the TLS settings"
        ) from None
    raise RingletError(f"{address} is a Dask {kind}, not a scheduler; {remedy}")


async def _kind_of_server(address: str) -> str:
    """A Client's own timeout does not cover a server that accepts the connection and then says nothing."""
    from distributed import Security, rpc

    async with rpc(address, connection_args=Security().get_connection_args("client")) as server:
        return (await server.identity())["type"]
