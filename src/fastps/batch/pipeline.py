"""A batch on this machine: reader threads decode ahead of lanes, which compute and write side by side.

Small inputs go fastest with one thread each, since nothing then waits at a barrier. When fewer are in flight
than there are lanes, as with a large one, they share all the cores.
"""

import atexit
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from queue import Empty, SimpleQueue
from typing import Any

from fastps.batch import steps
from fastps.batch.outcome import Job, Outcome
from fastps.batch.resources import Resources
from fastps.batch.startup import quick_imports
from fastps.batch.steps import Lane, Work
from fastps.batch.task import Task

_CPU_GROUP, _GPU_GROUP = (8, 1 << 16), (16, 1 << 20)  # the most inputs and pixels in one device batch
_HEAD_START, _HEAD_START_BYTES = 64, 750 * 10**6  # the most that is decoded while torch loads


class _Stopped(BaseException):
    """Unwinds a thread when the batch ends early. It passes the handlers that catch an input's failure."""


class Pipeline:
    """Call `start`, then `take` until every job has its outcome, and `close` in any case."""

    def __init__(self, task: Task, settings: Any, jobs: Sequence[Job], resources: Resources) -> None:
        self._task, self._settings, self._resources = task, settings, resources
        self._cores, self._lanes, self._usable = resources.cores, resources.lanes, resources.usable_bytes
        self._group_size, self._group_pixels = _CPU_GROUP
        self._threads: list[threading.Thread] = []
        self._outcomes: SimpleQueue[Outcome | BaseException] = SimpleQueue()
        self._door = threading.Lock()  # one at a time, so that small inputs cannot keep a large one out
        self._changed = threading.Condition()  # guards all below
        self._jobs = deque(jobs)
        self._unfinished = len(jobs)
        self._in_flight: list[Work] = []  # holds memory: being decoded, queued, computed or written
        self._queued: list[Work] = []
        self._computing = self._stopped = False

    def start(self) -> None:
        atexit.register(self.close)  # a thread inside native code must not outlive the interpreter
        self._task.load_readers()
        for _ in range(min(self._lanes, self._unfinished)):
            self._spawn(self._read_all)
        with self._changed:
            self._changed.wait_for(lambda: self._in_flight or not self._unfinished)
            if not self._unfinished:  # all were refused, without the wait for torch
                return
        with quick_imports():
            from fastps.devices import list_devices

            devices = list_devices(self._resources.device, gpus=self._task.gains_from_gpu)
            for device in devices:
                self._task.prepare(device)
        turns = {device: nullcontext() if device == "cpu" else threading.Lock() for device in devices}
        with self._changed:
            if devices != ["cpu"]:  # one lane writes while another has the device
                self._lanes = max(self._lanes, 2 * len(devices))
                self._group_size, self._group_pixels = _GPU_GROUP
            self._computing = True
        for index in range(min(self._lanes, self._unfinished)):
            device = devices[index % len(devices)]
            self._spawn(self._finish_all, Lane(device, turns[device], self._pace))

    def take(self, seconds: float) -> Outcome | None:
        """The next outcome, if there is one within this time."""
        try:
            item = self._outcomes.get(timeout=seconds)
        except Empty:
            return None
        if isinstance(item, BaseException):
            raise item
        return item

    def under_way(self) -> list[tuple[float, int]]:
        with self._changed:
            return [(work.share, work.survey.pixels) for work in self._in_flight]

    def close(self) -> None:
        """Abandon what is unfinished, and wait until the threads have cleaned up."""
        with self._changed:
            self._stopped = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()
        self._in_flight, self._queued = [], []
        atexit.unregister(self.close)

    def _spawn(self, loop: Callable[..., None], *arguments: Any) -> None:
        def run() -> None:
            try:
                with suppress(_Stopped):
                    loop(*arguments)
            except BaseException as error:  # or the caller would wait for ever
                self._outcomes.put(error)
                with self._changed:
                    self._unfinished = 0
                    self._changed.notify_all()

        thread = threading.Thread(target=run, name=f"fastps{loop.__name__}", daemon=True)
        thread.start()
        self._threads.append(thread)

    def _read_all(self) -> None:
        while True:
            with self._changed:
                self._wait_for(lambda: not self._jobs or self._queue_has_room())
                if not self._jobs:
                    return
                job = self._jobs.popleft()
            try:
                work = steps.survey(self._task, job, self._settings, self._resources.allowance)
                with self._door, self._changed:
                    self._wait_for(lambda: self._fits(work))  # noqa: B023
                    self._in_flight.append(work)
                    self._changed.notify_all()
                steps.read(self._task, work, self._share_of_cores(work))
            except Exception as error:
                self._conclude(job.failed(error))
                continue
            with self._changed:
                self._queued.append(work)
                self._changed.notify_all()

    def _finish_all(self, lane: Lane) -> None:
        while group := self._next_group():
            for outcome in steps.finish(self._task, group, lane):
                self._conclude(outcome)

    def _next_group(self) -> list[Work]:
        """The input that has waited longest, and the queued ones that can share its device batch."""
        with self._changed:
            self._wait_for(lambda: self._queued or not self._unfinished)
            group = self._queued[:1]
            fair_share = min(self._group_size, -(-self._unfinished // self._lanes))
            for work in self._queued[1:]:
                pixels = work.survey.pixels + sum(member.survey.pixels for member in group)
                alike = work.survey.kind is not None and work.survey.kind == group[0].survey.kind
                if alike and pixels <= self._group_pixels and len(group) < fair_share:
                    group.append(work)
            self._queued = [work for work in self._queued if work not in group]
            self._changed.notify_all()
            return group

    def _conclude(self, outcome: Outcome) -> None:
        with self._changed:
            for work in self._in_flight:
                if work.job.source == outcome.source:
                    work.content = None  # now, though its thread may hold on to `work` for long
            self._in_flight = [work for work in self._in_flight if work.job.source != outcome.source]
            self._unfinished -= 1
            self._outcomes.put(outcome)
            self._changed.notify_all()

    def _wait_for(self, ready: Callable[[], Any]) -> None:
        self._changed.wait_for(lambda: self._stopped or ready())
        if self._stopped:
            raise _Stopped

    def _queue_has_room(self) -> bool:
        if not self._computing:
            stored = sum(work.survey.stored_bytes for work in self._queued)
            return stored < _HEAD_START_BYTES and len(self._queued) < _HEAD_START
        few_pixels = sum(work.survey.pixels for work in self._queued) < self._group_pixels * self._lanes
        return len(self._queued) < (self._group_size * self._lanes if few_pixels else self._lanes)

    def _fits(self, newcomer: Work) -> bool:
        """Whether the bound holds even if the hungriest inputs are then computed at the same time."""
        allowances = [work.allowance for work in (*self._in_flight, newcomer)]
        working = sorted(allowance.working_bytes for allowance in allowances)[-self._lanes :]
        stored = sum(allowance.stored_bytes for allowance in allowances)
        return not self._in_flight or stored + sum(working) <= self._usable

    def _share_of_cores(self, reading: Work | None = None) -> int:
        abreast = len(self._in_flight)
        if reading and self._fits(reading):  # others like it are about to join
            abreast = self._unfinished
        return max(1, self._cores // max(1, min(abreast, self._lanes)))

    def _pace(self) -> int:
        from fastps.devices import use_threads

        if self._stopped:
            raise _Stopped
        threads = self._share_of_cores()
        use_threads(threads)
        return threads
