"""What `fastps reconstruct` and `fastps decompose` share: the hardware's options, and showing a batch."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fastps.batch.resources import Resources
from fastps.cli.console import complain, progress_bar, say

if TYPE_CHECKING:
    from fastps.batch.outcome import Outcome
    from fastps.batch.progress import Progress
    from fastps.batch.task import Task

Redo = Annotated[bool, typer.Option("--redo", help="Compute even what is up to date.")]


def resources(
    device: Annotated[
        str | None,
        typer.Option(
            metavar="NAMES", help="cpu, cuda, or a list: cuda:0,cuda:2. By default all GPUs that help."
        ),
    ] = None,
    threads: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Cores to keep busy.", show_default="all")
    ] = None,
    memory: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE", help="The bound on memory, such as 8G.", show_default="2G to 4.8G, by cores"
        ),
    ] = None,
    scratch: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Gets frames beyond the bound.", show_default="the output"),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Work on a Dask cluster that sees the same files.")
    ] = None,
) -> Resources:
    return Resources.of(memory, scratch, threads, device, scheduler)


def show_batch(task: "Task", paths: list[Path], output: Path, hardware: Resources, redo: bool) -> None:
    """Run a batch with a line for each input. It ends with the failures, and then status 1."""
    from fastps.batch.run import run_batch

    counts: Counter[str] = Counter()
    errors: list[str] = []
    latest: Progress

    def track(progress: "Progress") -> None:
        nonlocal latest
        latest = progress
        if progress.finished < progress.total:  # a rerun with nothing to do draws no bar
            move(progress.share, _pace(progress))

    try:
        with (
            progress_bar(f"{task.noun}s") as move,
            closing(run_batch(task, paths, output, hardware, redo=redo, progress=track)) as outcomes,
        ):
            for outcome in outcomes:
                counts[outcome.status] += 1
                errors += [outcome.error] if outcome.error else []
                if lines := "\n".join(_lines(outcome, latest.finished == latest.total)):
                    say(f"[{_pace(latest)}] {lines}" if latest.total > 1 else lines)
        if counts.total() > 1:
            say(
                f"{counts.total()} {task.noun}s: {counts['done']} done, {counts['skipped']} up to date, "
                f"{counts['failed']} failed"
            )
    except KeyboardInterrupt:
        errors.append("interrupted; the same command finishes what is missing")
        raise
    finally:
        for error in errors:
            complain(error)
    if errors:
        raise typer.Exit(1)


def _lines(outcome: "Outcome", last: bool) -> Iterator[str]:
    source, folder, report = _short(outcome.source), _short(outcome.folder), outcome.report
    if outcome.error:
        if not last:  # the list of failures may be hours away
            yield f"{source}: failed; {outcome.error.removeprefix(f'{outcome.source}: ')}"
        return
    if outcome.status == "skipped":
        yield f"{source}: {report['input']}; {folder} is up to date"
    else:
        took = f"{report.get('method', '')} took {report['seconds']['solve']:.3f} s".strip()
        yield f"{source}: {report['input']}; {took}; wrote {folder}"
    yield from (f"  note: {note}" for note in report.get("notes", ()))
    yield from (f"  left out: {frame['name']} {frame['cause']}" for frame in report.get("suspect_frames", ()))


def _pace(progress: "Progress") -> str:
    parts = [f"{progress.finished}/{progress.total}"]
    if progress.seconds_left is not None:
        minutes, seconds = divmod(round(progress.seconds_left), 60)
        parts.append(f"{progress.pixels_a_second / 1e6:.2f} MP/s")
        parts.append(f"{minutes // 60}:{minutes % 60:02}:{seconds:02} left")
    return ", ".join(parts)


def _short(path: Path) -> Path:
    return path.relative_to(here) if path.is_relative_to(here := Path.cwd()) else path
