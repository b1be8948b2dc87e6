import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import fastps
from fastps.batch.captures import Reconstruct
from fastps.batch.resources import RESERVED_BYTES
from fastps.batch.task import Survey
from fastps.devices import list_devices
from fastps.io.quantities import parse_size


@pytest.fixture
def hook(monkeypatch):
    """Call a function with the arguments of one of the task's steps, before the step."""

    def hook(step, before):
        original = getattr(Reconstruct, step)

        def hooked(task, *arguments):
            before(*arguments)
            return original(task, *arguments)

        monkeypatch.setattr(Reconstruct, step, hooked)

    return hook


def own_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("fastps")]


@pytest.mark.parametrize("step", ["files", "read", "compute", "write"])
@pytest.mark.parametrize("error", [MemoryError(), torch.OutOfMemoryError("no room"), KeyError("odd")])
def test_whatever_one_capture_raises_the_others_finish(make, out, hook, step, error):
    for name in "abc":
        make(name)
    errors = [error]

    def fail_once(*_):
        if errors:
            raise errors.pop()

    hook(step, fail_once)
    outcomes = out.run(threads=1)
    assert [each.status for each in outcomes.values()] == ["failed", "done", "done"]
    assert outcomes["a"].error.startswith(f"{outcomes['a'].source}: {type(error).__name__}")


def test_small_captures_share_a_batch_and_a_bad_one_fails_alone(make, out, hook):
    captures = [make(name, 0.5 + index / 10) for index, name in enumerate("abcd")]
    alone = fastps.reconstruct(fastps.load_capture(captures[3]))
    read, sizes = threading.Semaphore(0), []

    def refuse_darkest(contents, *_):
        sizes.append(len(contents))
        if any(np.array_equal(each.images, fastps.load_capture(captures[0]).images) for each in contents):
            raise MemoryError

    hook("read", lambda *_: read.release())
    hook("prepare", lambda _: [read.acquire() for _ in range(3)])
    hook("compute", refuse_darkest)
    outcomes = out.run(method="refine", threads=1, device="cpu")
    assert sizes[0] > 1
    assert [each.status for each in outcomes.values()] == ["failed", "done", "done", "done"]
    np.testing.assert_allclose(outcomes["d"].read("normals"), alone.normals, atol=0.02)


def test_decoding_and_writing_go_on_while_another_capture_is_computed(make, out, hook):
    for name in "abc":
        make(name)
    written, first = threading.Semaphore(0), threading.Lock()

    def hold_the_first(*_):
        if first.acquire(blocking=False):
            assert all(written.acquire(timeout=30) for _ in range(2))

    hook("compute", hold_the_first)
    hook("write", lambda *_: written.release())
    assert set(out.statuses().values()) == {"done"}


@pytest.mark.parametrize(("room", "most"), [(1, 1), (5, 2), (100, 5)])
def test_the_bound_and_the_queue_limit_the_captures_in_flight(make, out, hook, monkeypatch, room, most):
    """Each holds one unit and needs another to work. Two lanes, and a queue of two or three, allow more."""
    for index in range(9):
        make(str(index))
    unit, flying, counts = 10**9, [], []
    monkeypatch.setattr(Reconstruct, "survey", lambda *_: Survey(10**7, unit, unit * 3 // 2))
    hook("read", lambda *_: (flying.append(1), counts.append(len(flying))))
    hook("write", lambda *_: (time.sleep(0.02), flying.pop()))
    assert set(out.statuses(memory=RESERVED_BYTES + room * unit).values()) == {"done"}
    assert most - (room > 5) * 2 <= max(counts) <= most


def test_frames_past_the_bound_go_to_scratch_with_the_same_result(make, out, hook, tmp_path):
    make("a")
    in_memory = []
    hook("compute", lambda contents, *_: in_memory.append(contents[0].stored_images.flags.writeable))
    expected = out.run()["a"].read("normals")
    outcome = out.run(memory=1000, scratch=tmp_path / "scratch", redo=True)["a"]
    np.testing.assert_array_equal(outcome.read("normals"), expected)
    assert in_memory == [True, False]
    assert not list((tmp_path / "scratch").iterdir())


def test_every_device_gets_work_but_one_batch_at_a_time(make, out, hook):
    for index in range(12):
        make(str(index))
    busy = {f"cpu:{index}": threading.Lock() for index in range(3)}

    def occupy(contents, device, *_):
        assert busy[device].acquire(blocking=False)
        time.sleep(0.03)
        busy[device].release()

    hook("compute", occupy)
    outcomes = out.run(device="cpu:0,cpu:1,cpu:2").values()
    assert {each.report.get("device") for each in outcomes} == set(busy)


def test_all_gpus_are_used_by_default(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert list_devices(None) == ["cuda:0", "cuda:1"]
    assert list_devices(None, gpus=False) == ["cpu"]


def test_a_lone_capture_gets_all_threads_and_the_callers_stay_as_they_were(make, out, hook):
    def counts():
        with ThreadPoolExecutor(1) as pool:
            return torch.get_num_threads(), pool.submit(torch.get_num_threads).result()

    before, seen = counts(), []
    hook("compute", lambda *_: seen.append((torch.get_num_threads(), counts()[1])))
    out.run(make("a"), threads=7)
    assert seen == [(7, before[1])]
    assert counts() == before


def test_closing_the_generator_stops_the_work(make, out, hook):
    root = [make(str(index)) for index in range(20)].pop().parent
    hook("write", lambda *_: time.sleep(0.05))
    outcomes = fastps.reconstruct_many(root, out.path, method="lstsq", threads=2)
    assert next(outcomes).read("normals").shape == (24, 31, 3)
    outcomes.close()
    done = [row["folder"] for row in out.rows() if row["status"] == "done"]
    assert sorted(done) == sorted(path.name for path in out.path.iterdir() if path.is_dir())
    assert 1 <= len(done) < 20
    assert not own_threads()


def test_a_script_needs_no_main_guard_and_may_end_in_mid_batch(make, out, tmp_path):
    root = [make(str(index)) for index in range(30)].pop().parent
    script = (
        f"import fastps\nkept = fastps.reconstruct_many({str(root)!r}, {str(out.path)!r}, method='lstsq')\n"
    )
    (tmp_path / "script.py").write_text(script + "print(next(kept).status)")
    ended = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "done\n", "")
    assert {row["status"] for row in out.rows()} <= {"done", "pending"}
    assert not out.hidden()


def test_progress_tells_throughput_and_time_left(make, out):
    for name in "abc":
        make(name)
    told = []
    out.run(progress=told.append)
    halfway = next(progress for progress in told if progress.finished)
    assert halfway.pixels_a_second > 0
    assert halfway.seconds_left > 0
    assert (told[-1].finished, told[-1].total, told[-1].share, told[-1].seconds_left) == (3, 3, 1, 0)


@pytest.mark.parametrize(
    "mistake",
    [{"method": "best"}, {"device": "abacus"}, {"memory": "4"}, {"method": "refine", "weights": "no"}],
)
def test_a_mistake_that_would_fail_every_capture_is_raised_once(make, out, mistake):
    make("a"), make("b")
    with pytest.raises(fastps.InputError, match=list(mistake.values())[-1]):
        out.run(**mistake)
    assert not own_threads()


def test_sizes():
    assert [parse_size(text) for text in ("800m", "1.5GB", " 2 GiB")] == [8 * 10**8, 15 * 10**8, 2 << 30]
