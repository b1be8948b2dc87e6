"""One input from its files to its result folder. The local pipeline and a cluster's workers both do this."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from fastps.batch import resume
from fastps.batch.outcome import Job, Outcome
from fastps.batch.task import Allowance, Files, Survey, Task

_END = object()


@dataclass(eq=False)
class Work:
    """An input on its way."""

    job: Job
    files: Files
    survey: Survey
    record: dict[str, Any]  # for resuming
    allowance: Allowance
    content: Any = None
    share: float = 0.0  # of the computing
    seconds: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Lane:
    """Where computing happens."""

    device: str
    turn: AbstractContextManager[Any]  # held while the device computes, but not while files are written
    pace: Callable[[], int]  # called often: sets and returns this thread's share of the cores, or stops it


def survey(task: Task, job: Job, settings: Any, allow: Callable[[Survey], Allowance]) -> Work:
    files = task.files(job.source)
    record = resume.record(job, settings, files)
    found = task.survey(files, job.folder)
    return Work(job, files, found, record, allow(found))


def read(task: Task, work: Work, threads: int) -> None:
    start = time.perf_counter()
    work.content = task.read(work.files, work.allowance, threads)
    work.seconds["read"] = round(time.perf_counter() - start, 4)


def finish(task: Task, group: Sequence[Work], lane: Lane) -> Iterator[Outcome]:
    """Compute inputs of one kind together and write each. Whatever one raises, the others finish."""

    def progress(share: float) -> None:
        lane.pace()
        for work in group:
            work.share = min(share, 0.99)

    contents, memory = [work.content for work in group], max(work.allowance.working_bytes for work in group)
    try:
        with lane.turn:
            lane.pace()
            start = time.perf_counter()
            results = task.compute(contents, lane.device, memory, progress)
            seconds = round((time.perf_counter() - start) / len(group), 4)
    except Exception as error:
        if len(group) == 1:
            yield group[0].job.failed(error)
            return
    else:
        for work, parts in zip(group, results, strict=True):
            work.seconds["solve"] = seconds
            yield _write(task, work, parts, lane)
        return
    for work in group:
        yield from finish(task, [work], lane)


def _write(task: Task, work: Work, parts: Iterable[Any], lane: Lane) -> Outcome:
    def computed() -> Iterator[Any]:
        remaining = iter(parts)
        while True:
            with lane.turn:
                lane.pace()
                part = next(remaining, _END)
            if part is _END:
                return
            yield part
            del part  # its memory serves the next one

    job = work.job
    facts = {
        task.noun: str(job.source),
        "device": lane.device,
        "seconds": work.seconds,
        resume.KEY: work.record,
    }
    try:
        report = task.write(job.folder, work.content, computed(), facts, lane.pace())
    except Exception as error:
        return job.failed(error)
    return Outcome(job.source, job.folder, "done", report)
