"""On a real scheduler with two worker processes, all on 127.0.0.1."""

import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

import fastps
from fastps.io.writers.encoding import write_image

distributed = pytest.importorskip("distributed")

# Given no host, Dask would look for the address by which this machine reaches the internet.
WORKER = """
import asyncio, sys
from distributed import Worker

async def serve():
    async with Worker(
        sys.argv[1], host="127.0.0.1", nthreads=1, dashboard=False, dashboard_address="127.0.0.1:0"
    ) as worker:
        await worker.finished()

asyncio.run(serve())
"""


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("workers")
    options = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    options["scheduler_kwargs"]["dashboard"] = False
    with (
        distributed.LocalCluster(n_workers=0, host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        command = [sys.executable, "-c", WORKER, cluster.scheduler_address]
        workers = [subprocess.Popen(command, cwd=elsewhere, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            yield client
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_relative_paths_a_bad_capture_and_a_rerun(client, make, out, tmp_path, monkeypatch):
    (make("a", 0.5) / "light_directions.txt").rename(tmp_path / "rig.txt")
    make("b", 0.7)
    (make("c") / "2.png").write_bytes(b"")
    monkeypatch.chdir(tmp_path)
    options = {"output": "out", "lights": "rig.txt"}
    outcomes = out.run("captures", scheduler=client.scheduler.address, **options)
    assert [out.brightness(outcomes[name]) for name in "ab"] == [0.5, 0.7]
    assert "2.png" in outcomes["c"].error
    assert [row["status"] for row in out.rows()] == ["done", "done", "failed"]
    assert out.statuses("captures", **options) == {"a": "skipped", "b": "skipped", "c": "failed"}


def test_photos(client, out, tmp_path):
    write_image(tmp_path / "wall.png", np.full((20, 30, 3), 255, np.uint8))
    options = {"scheduler": client.scheduler.address, "outputs": "reflectance,shading"}
    (outcome,) = fastps.decompose_many(tmp_path / "wall.png", out.path, **options)
    np.testing.assert_allclose(outcome.read("reflectance") * outcome.read("shading"), 1, rtol=1e-5)


def test_closing_early_leaves_the_rest_pending(client, make, out):
    root = [make(str(index)) for index in range(12)].pop().parent
    outcomes = fastps.reconstruct_many(root, out.path, method="lstsq", scheduler=client.scheduler.address)
    next(outcomes)
    outcomes.close()
    assert sorted(row["status"] for row in out.rows()) == ["done"] + ["pending"] * 11
    while any(client.run(lambda dask_worker: dask_worker.state.executing_count).values()):
        time.sleep(0.05)  # those that have started finish


def test_a_worker_killed_in_mid_capture_loses_nothing(client, make, out, tmp_path):
    def die_once_while_writing(marker):
        from fastps.stereo.reconstruction import Reconstructor

        in_bands = Reconstructor.in_bands

        def dying(*arguments, **options):
            yield from in_bands(*arguments, **options)
            try:
                marker.mkdir()
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)

        Reconstructor.in_bands = dying

    client.run(die_once_while_writing, tmp_path / "died")
    for index in range(4):
        make(str(index), 0.5 + index / 10)
    outcomes = out.run(scheduler=client.scheduler.address)
    assert len(client.nthreads()) == 1
    assert [out.brightness(outcomes[name]) for name in "0123"] == [0.5, 0.6, 0.7, 0.8]
    assert [row["status"] for row in out.rows()] == ["done"] * 4
    assert not out.hidden()


def test_an_absent_scheduler_is_named(make, out):
    import dask

    make("a")
    with socket.socket() as ours, dask.config.set({"distributed.comm.timeouts.connect": "200ms"}):
        ours.bind(("127.0.0.1", 0))  # nothing listens on it
        with pytest.raises(fastps.InputError, match="cannot connect"):
            out.run(scheduler=f"127.0.0.1:{ours.getsockname()[1]}")
