"""A whole batch: find the inputs, give each a folder, do what is missing, and keep the summary."""

import os
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastps.batch import resume
from fastps.batch.naming import assign_folders
from fastps.batch.outcome import Job, Outcome
from fastps.batch.paths import located
from fastps.batch.progress import Meter, Progress
from fastps.batch.resources import Resources
from fastps.batch.summary import Summary
from fastps.batch.task import Task
from fastps.errors import InputError
from fastps.io.files import reading
from fastps.io.results.staging import remove_leftovers

if TYPE_CHECKING:
    from fastps.batch.cluster import Cluster
    from fastps.batch.pipeline import Pipeline

_TICK_SECONDS = 0.2


def run_batch(
    task: Task,
    paths: Iterable[str | Path],
    output: str | Path,
    resources: Resources,
    *,
    redo: bool = False,
    progress: Callable[[Progress], None] | None = None,
) -> Generator[Outcome, None, None]:
    """One outcome for each input: first those that were finished already, then the rest as they finish."""
    return _run(task, list(map(located, paths)), Path(os.path.realpath(output)), resources, redo, progress)


def _run(
    task: Task,
    paths: list[Path],
    output: Path,
    resources: Resources,
    redo: bool,
    progress: Callable[[Progress], None] | None,
) -> Generator[Outcome, None, None]:
    wanted = _find(task, paths)
    if not wanted:
        return
    settings = resume.settings_of(task)
    summary = Summary(output)
    skipped, jobs = [], []
    with summary.locked() as rows:
        for job in assign_folders(wanted, output, rows):
            if not redo and (report := resume.current_report(task, job, settings)):
                skipped.append(Outcome(job.source, job.folder, "skipped", report))
                summary.add(skipped[-1])
            else:
                jobs.append(job)
                summary.add(job)

    for place in {place for outcome in skipped for place in (outcome.folder, outcome.folder.parent)}:
        remove_leftovers(place)  # elsewhere, writing does it

    meter, progress = Meter(len(wanted)), progress or (lambda _: None)
    skipped.reverse()
    while skipped:
        meter.add(skipped[-1])
        progress(meter.read([]))
        yield skipped.pop()
    if not jobs:
        return

    resources = replace(resources, scratch=resources.scratch or output)  # the temporary folder may be memory
    engine, left = _engine(task, settings, jobs, resources), len(jobs)
    try:
        engine.start()
        while left:
            if outcome := engine.take(_TICK_SECONDS):
                summary.add(outcome)
                meter.add(outcome)
                left -= 1
            with suppress(InputError):  # a full disk may have room again by the end
                summary.save_if_due()
            progress(meter.read(engine.under_way()))
            if outcome:
                yield outcome
    finally:
        engine.close()
        while late := engine.take(0):
            if not late.error:  # the stop may be the cause, as when Python's exit shuts thread pools down
                summary.add(late)
        summary.save()


def _find(task: Task, paths: Iterable[Path]) -> dict[Path, Path]:
    """Each input once, with the name that it wants for its result."""
    wanted: dict[Path, Path] = {}
    for path in paths:
        with reading(path, "folder"):
            places = task.find(path)
        for found, name in places.items():
            wanted[found] = min(name, wanted.get(found, name), key=lambda name: (len(name.parts), name))
    return wanted


def _engine(task: Task, settings: Any, jobs: list[Job], resources: Resources) -> "Pipeline | Cluster":
    if resources.scheduler:
        from fastps.batch.cluster import Cluster

        return Cluster(task, settings, jobs, resources)
    from fastps.batch.pipeline import Pipeline

    return Pipeline(task, settings, jobs, resources)
