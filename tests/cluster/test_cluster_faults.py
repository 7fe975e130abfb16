"""Workers that die, schedulers that do not answer, and what a local cluster touches."""

import ast
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cluster_testing import (  # noqa: F401
    DOUBLE,
    assert_results,
    client,
    cluster_of,
    command,
    filter_model,
    model_of,
    recordings,
    small_pieces,
)
from networks import assert_same_bits, noise, streamed

import ringlet
from ringlet.cluster import connection, cutting, session, worker_cache
from ringlet.cluster.messages import Ticket

# ruff: noqa: F811

slow = pytest.mark.slow


def dies_once(marker):
    def code(x):
        if not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return x + 1

    return code


@slow
def test_a_plan_survives_the_loss_of_a_worker_and_its_values(client, tmp_path):
    steps = (DOUBLE, "x", "a"), (dies_once(tmp_path / "died"), "a", "b"), (lambda *each: sum(each), "x a b", "c")
    results = ringlet.cluster.run(ringlet.compile(model_of(*steps)), {"x": np.float32([1, 2])}, client)
    assert results["c"].tolist() == [6, 11] and (tmp_path / "died").exists()


@slow
def test_a_batch_survives_a_worker_that_dies_while_writing(client, command):
    def sabotage(marker):
        from ringlet.formats.spool import Spool

        def write_npy(spool, file, folder, write=Spool.write_npy):
            write(spool, file, folder)
            if len(list(marker.parent.glob("out/*.npz"))) > 3 and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)

        Spool.write_npy = write_npy

    model, signals = filter_model(), recordings(30, 20_000)
    client.wait_for_workers(2)
    client.run(sabotage, Path("died").absolute())
    errors = command(f"run filter.onnx -o out/ --cluster {client.scheduler.address}", *signals).err
    assert Path("died").exists()
    assert sorted(line.split()[4] for line in errors.splitlines() if " wrote " in line) == sorted(signals)
    assert_results(model, signals)


@slow
def test_a_long_signal_survives_the_loss_of_a_worker(client, command, small_pieces, monkeypatch):
    def kill_then_collect(self, most, collect=cutting.CutStream._collect):
        if len(small_pieces) == 12 and victims:
            os.kill(victims.pop(), signal.SIGKILL)
        return collect(self, most)

    client.wait_for_workers(2)
    victims, x = [min(client.run(os.getpid).values())], {"x": noise(1, 1, 150)}
    monkeypatch.setattr(cutting.CutStream, "_collect", kill_then_collect)
    program = ringlet.compile(filter_model(), time={"x": 2})
    whole = streamed(program.stream(), x, {"x": 2}, [0, 150], {"y": 2})
    assert_same_bits(ringlet.cluster.stream(program, x, client), whole)
    assert not victims


@slow
def test_a_restarted_worker_takes_over_a_device_and_the_wait_for_one_ends(tmp_path, monkeypatch):
    from distributed import WorkerPlugin

    class Accelerator(WorkerPlugin):
        def setup(self, worker):
            from ringlet.tools import installation

            installation.accelerator = lambda _: {"available": not (tmp_path / "broken").exists()}

    def run(marker):
        program = ringlet.compile(model_of(({"cuda": dies_once(tmp_path / marker)}, "x", "y")), devices=["cuda"])
        return ringlet.cluster.run(program, {"x": 1}, client)["y"]

    with cluster_of(1) as client:
        client.register_plugin(Accelerator())
        assert run("died") == 2 and (tmp_path / "died").exists()
        monkeypatch.setattr(session, "PATIENCE_SECONDS", 3)
        with pytest.raises(ringlet.RingletError, match=r"after waiting for 3 s: .*no worker"):
            run("broken")


@slow
def test_a_recording_that_kills_every_worker_stops_no_other(tmp_path, monkeypatch):
    import dask

    monkeypatch.chdir(tmp_path)
    np.save("bad", np.float32([0]))
    np.save("good", np.float32([1]))
    program = ringlet.compile(model_of((lambda x: x if x[0] else os.kill(os.getpid(), signal.SIGKILL), "x", "y")))
    with dask.config.set({"distributed.scheduler.allowed-failures": 1}), cluster_of(1) as client:
        results = ringlet.cluster.run_files(program, ["bad.npy", "good.npy"], "out", client)
    assert "2 workers died" in str(results["bad.npy"]) and os.listdir("out") == ["good.npz"]


@slow
def test_a_cluster_without_workers_and_a_lost_scheduler_are_errors(monkeypatch):
    program = ringlet.compile(model_of((abs, "x", "y")))
    with cluster_of(0) as client:
        monkeypatch.setattr(session, "PATIENCE_SECONDS", 0.3)
        with pytest.raises(ringlet.RingletError, match="no worker joined"):
            ringlet.cluster.run(program, {"x": 1}, client)
    with cluster_of(1) as client:
        monkeypatch.setattr(session.Session, "_answer", lambda *_: client.cluster.close())
        monkeypatch.setattr(session, "PATIENCE_SECONDS", 60)
        with pytest.raises(ringlet.RingletError, match="connection to the scheduler was lost"):
            ringlet.cluster.run(program, {"x": 1}, client)


@slow
def test_an_adaptive_cluster_starts_from_no_workers():
    with cluster_of(0) as client:
        client.cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=50)
        assert ringlet.cluster.run(ringlet.compile(model_of((abs, "x", "y"))), {"x": -2}, client) == {"y": 2}


@slow
def test_the_address_of_a_worker_is_refused(client, command, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 2)
    filter_model()
    errors = command(f"run filter.onnx --cluster {min(client.nthreads())}", *recordings(1), status=1).err
    assert "Dask scheduler" in errors and len(errors.splitlines()) == 2


def test_a_worker_gives_up_a_session_that_ended_or_fell_silent():
    ended, silent = (Ticket(f"{name} {os.urandom(8).hex()}", ()) for name in ("ended", "silent"))
    caches = [worker_cache.cache_for(ticket) for ticket in (ended, silent)]
    assert not any(cache.is_abandoned() for cache in caches)
    worker_cache.clear(ended)
    caches[1].last_heard -= worker_cache.LEASE_SECONDS + 1
    assert all(cache.is_abandoned() for cache in caches)
    worker_cache.renew_lease(silent)
    assert not caches[1].is_abandoned()


@pytest.mark.parametrize("is_listening", [False, True])
def test_an_unreachable_scheduler(command, monkeypatch, is_listening):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.3)
    filter_model()
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if is_listening:
            silent.listen()
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        errors = command(f"run filter.onnx -o out/ --cluster {address}", *recordings(2), status=1).err
    assert f"no Dask scheduler answered at {address} within 0.3 s" in errors and not os.listdir("out")


def test_wrong_uses_of_cluster(command, monkeypatch):
    filter_model()
    recordings(1)
    for address in ("", "8786", "tcp://127.0.0.1", "inproc://x/1/1", "pigeon://127.0.0.1:1"):
        assert "not the address" in command("run filter.onnx 0.wav --cluster", address, status=1).err
    assert "--trace" in command("run filter.onnx 0.wav --cluster local --trace t.json", status=2).err
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "ringlet[cluster]" in command("run filter.onnx 0.wav --cluster local", status=1).err


def test_importing_needs_no_dask():
    check = "import sys, ringlet; ringlet.cluster.run; sys.exit(bool({'dask', 'distributed'} & sys.modules.keys()))"
    subprocess.run([sys.executable, "-c", check], check=True)


@slow
def test_a_local_cluster_uses_no_address_but_the_loopback(command):
    model, signals = filter_model(), recordings(4)
    folders = [str(Path(__file__).with_name("loopback_only")), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders), "ADDRESS_LOG": os.path.abspath("log")}
    line = [sys.executable, "-m", "ringlet", "run", "filter.onnx", *signals, "-o", "out/", "--cluster", "local"]
    result = subprocess.run([*line, "--jobs", "2"], env=environment, capture_output=True, text=True)
    assert result.returncode == 0 and all(each.startswith("ringlet: ") for each in result.stderr.splitlines()), result
    assert_results(model, signals)
    uses = [line.split() for line in Path("log").read_text().splitlines()]
    assert {ast.literal_eval(host) for _, _, host in uses} == {"127.0.0.1"}
    assert len({process for process, event, _ in uses if event == "socket.bind"}) == 3
