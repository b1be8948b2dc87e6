"""A batch on a Dask cluster whose workers see the same files: one Dask task an input."""

import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from fastps.batch import steps
from fastps.batch.outcome import Job, Outcome
from fastps.batch.resources import RESERVED_BYTES, Resources
from fastps.batch.task import Task
from fastps.errors import InputError

try:
    import distributed
except ImportError as error:
    raise InputError("a scheduler needs the extra `cluster`: pip install distributed") from error

_loading = threading.Lock()


class Cluster:
    """Used as `Pipeline` is."""

    def __init__(self, task: Task, settings: Any, jobs: Sequence[Job], resources: Resources) -> None:
        self._task, self._settings, self._jobs, self._resources = task, settings, jobs, resources
        self._client: distributed.Client | None = None
        self._submitted: dict[distributed.Future, Job] = {}
        self._finished: SimpleQueue[distributed.Future] = SimpleQueue()

    def start(self) -> None:
        address = self._resources.scheduler
        try:
            self._client = distributed.Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"scheduler {address}: cannot connect: {error}") from error
        work = partial(process, self._task, self._settings, self._resources)
        futures = self._client.map(work, self._jobs, pure=False, key="fastps")
        self._submitted = dict(zip(futures, self._jobs, strict=True))
        for future in futures:
            future.add_done_callback(self._finished.put)

    def take(self, seconds: float) -> Outcome | None:
        try:
            future = self._finished.get(timeout=seconds)
        except Empty:
            return None
        job = self._submitted.pop(future)
        try:
            return future.result()
        except CancelledError as error:
            raise InputError(
                f"scheduler {self._resources.scheduler}: it is gone, or has cancelled the work. "
                "The same command finishes what is missing"
            ) from error
        except Exception as error:  # as when it has killed several workers
            return job.failed(error)
        finally:
            future.release()

    def under_way(self) -> list[tuple[float, int]]:
        return []

    def close(self) -> None:
        """The scheduler drops a departed client's tasks. Those that are running finish."""
        if self._client:
            self._client.close()
        self._finished = SimpleQueue()  # what was cancelled has not failed


def process(task: Task, settings: Any, resources: Resources, job: Job) -> Outcome:
    """What a worker does with one input."""
    from fastps.devices import list_devices, use_threads

    resources = _share_of(distributed.get_worker(), resources)

    def pace() -> int:
        use_threads(resources.cores)
        return resources.cores

    try:
        with _loading:
            device = list_devices(resources.device, gpus=task.gains_from_gpu)[0]
            task.load_readers()
            task.prepare(device)
        work = steps.survey(task, job, settings, resources.allowance)
        steps.read(task, work, resources.cores)
    except Exception as error:
        return job.failed(error)
    return next(steps.finish(task, [work], steps.Lane(device, nullcontext(), pace)))


def _share_of(worker: distributed.Worker, asked: Resources) -> Resources:
    """A worker's threads each take one core unless told otherwise, and divide its memory."""
    asked, slots = replace(asked, threads=asked.threads or 1), worker.state.nthreads
    bound = asked.memory or RESERVED_BYTES + slots * asked.usable_bytes
    if not asked.memory and (limit := worker.memory_manager.memory_limit):
        bound = min(bound, int(0.7 * limit))  # Dask pauses a worker at 80%
    shared = min(RESERVED_BYTES, bound)
    return replace(asked, memory=shared + (bound - shared) // slots)
