import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from fastps.batch import resume
from fastps.io.writers.encoding import write_image
from fastps.weights import shipped_weights


def swap_keeping_size_and_time(capture):
    status = (frame := capture / "light_directions.txt").stat()
    lines = frame.read_text().splitlines(keepends=True)
    time.sleep(0.02)  # the file system's clock is coarse
    frame.write_text("".join([lines[1], lines[0], *lines[2:]]))
    os.utime(frame, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (lambda capture: (capture / "notes.txt").write_text("no input"), "skipped"),
        (lambda capture: shutil.copy(capture.parent / "b" / "0.png", capture / "0.png"), "done"),
        (lambda capture: write_image(capture / "mask.png", np.full((24, 31), 255, np.uint8)), "done"),
        (lambda capture: np.savetxt(capture / "light_intensities.txt", np.full(6, 2)), "done"),
        (swap_keeping_size_and_time, "done"),
        (lambda capture: (capture.parents[1] / "out" / "a" / "normals.png").unlink(), "done"),
        (lambda capture: os.truncate(capture.parents[1] / "out" / "a" / "normals.tif", 999), "done"),
        (lambda capture: shutil.copy(capture / "0.png", capture / "6.png"), "failed"),
        (lambda capture: (capture / "5.png").unlink(), "failed"),
    ],
)
def test_only_a_changed_capture_is_redone(make, out, change, status):
    capture, _ = make("a"), make("b", 0.9)
    out.run()
    change(capture)
    assert out.statuses() == {"a": status, "b": "skipped"}
    assert [row["status"] for row in out.rows()] == [status.replace("skipped", "done"), "done"]


@pytest.mark.parametrize(
    "setting",
    [{"curve": "srgb"}, {"skip": [0]}, {"convention": "directx"}, {"outputs": "normals"}, {"screen": False}],
)
def test_a_changed_setting_redoes_it_and_other_hardware_does_not(make, out, setting):
    make("a")
    out.run()
    assert out.statuses(**setting) == {"a": "done"}
    assert out.statuses(**setting, memory="1G", threads=1, device="cpu") == {"a": "skipped"}
    assert out.statuses(**setting, redo=True) == {"a": "done"}


def test_new_shipped_weights_redo_it(make, out, tmp_path, monkeypatch):
    make("a")
    out.run(method="mosaic")
    (tmp_path / "weights").mkdir()
    monkeypatch.setattr(resume, "__file__", str(tmp_path / "batch" / "resume.py"))
    copy = tmp_path / "weights" / "mosaic.safetensors"
    shutil.copy(shipped_weights("mosaic"), copy)
    assert out.statuses(method="mosaic") == {"a": "skipped"}
    copy.write_bytes(copy.read_bytes()[:-1])
    assert out.statuses(method="mosaic") == {"a": "done"}


def test_a_rerun_with_nothing_to_do_needs_neither_numpy_nor_torch(make, out):
    capture = make("a")
    out.run()
    code = (
        "import sys, atexit; from fastps.cli.app import main; "
        "atexit.register(lambda: print('loaded:', *{'numpy', 'torch', 'rich'} & set(sys.modules))); main()"
    )
    options = ["-o", out.path, "--method", "lstsq", "--outputs", "normals,albedo"]
    printed = subprocess.check_output(
        [sys.executable, "-c", code, "reconstruct", capture, *options], text=True
    )
    assert printed.endswith("is up to date\nloaded:\n")


STALLS_WHILE_WRITING_C = """
import time
from fastps.cli.app import main
from fastps.stereo.reconstruction import Reconstructor

in_bands, calls = Reconstructor.in_bands, []

def stalling(self, capture, memory, progress):
    calls.append(capture)
    yield from in_bands(self, capture, memory)
    if len(calls) == 3:
        print("stalled", flush=True)
        while True:
            progress(0.5)
            time.sleep(0.01)

Reconstructor.in_bands = stalling
main()
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_after_an_interruption_only_what_is_missing_is_done(make, out, stop):
    root = [make(name) for name in "abcd"].pop().parent
    options = ["-o", out.path, "--method", "lstsq", "--outputs", "normals,albedo", "--threads", "1"]
    command = [sys.executable, "-c", STALLS_WHILE_WRITING_C, "reconstruct", root, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert any("stalled" in line for line in process.stdout)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode in (130, -9)
    assert sorted(path.name for path in out.path.glob("[!.]*")) == ["a", "b", "summary.jsonl"]
    assert bool(out.hidden()) == (stop == signal.SIGKILL)
    assert [row["folder"] for row in out.rows()] == list("abcd")

    assert out.statuses() == {"a": "skipped", "b": "skipped", "c": "done", "d": "done"}
    assert [row["status"] for row in out.rows()] == ["done"] * 4
    assert not out.hidden()


def test_after_a_full_disk_only_what_is_missing_is_done(make, out):
    import resource

    out.run(make("a"))
    make("b")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))  # writes past it fail as on a full disk
    try:
        outcomes = out.run()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "cannot be written" in outcomes["b"].error
    assert sorted(path.name for path in out.path.iterdir()) == ["a", "summary.jsonl"]
    assert out.statuses() == {"a": "skipped", "b": "done"}
