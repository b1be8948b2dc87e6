"""`fastps.reconstruct_many` and `fastps.decompose_many`."""

import os
from collections.abc import Callable, Generator, Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from fastps.batch.captures import Reconstruct
from fastps.batch.outcome import Outcome
from fastps.batch.photos import Decompose
from fastps.batch.progress import Progress
from fastps.batch.resources import Resources
from fastps.batch.run import run_batch
from fastps.io.captures.options import CaptureOptions
from fastps.stereo.outputs.options import OutputOptions

Paths = str | Path | Iterable[str | Path]


def reconstruct_many(
    captures: Paths,
    output: str | Path,
    *,
    redo: bool = False,
    progress: Callable[[Progress], None] | None = None,
    **options: Any,
) -> Generator[Outcome, None, None]:
    """Do what `fastps reconstruct` does, and yield each capture's outcome as it finishes.

    A capture that fails is yielded too, with its `error`. The work starts when the first outcome is asked
    for and runs on threads of its own. Closing the generator stops it, and a later call resumes it.

    Args:
        captures: a capture, a folder with captures at any depth, or several of these.
        output: the folder that gets a result folder for each capture, and summary.jsonl.
        redo: compute even the captures whose results are up to date.
        progress: called on the caller's thread, several times a second.
        options: `method`, `weights`, `flat` and `screen`, as for `fastps.reconstruct`; those of
            `fastps.load_capture`; `outputs`, as in "normals,height", `convention` and `unit`;
            and the hardware:
            `memory`, in bytes or as "4G", bounds all captures in flight;
            `scratch` is the folder for frames beyond that bound;
            `threads` is the number of cores to keep busy;
            `device` is "cpu", "cuda" for all GPUs, or a list such as "cuda:0,cuda:2";
            `scheduler` is the address of a Dask cluster that sees the same files.

    Raises:
        InputError: for a mistake that would fail every capture, such as a missing weights file.
    """
    resources = Resources.of(**_take(options, Resources))
    reading = CaptureOptions(**_take(options, CaptureOptions))
    task = Reconstruct(reading, OutputOptions(**_take(options, OutputOptions)), **options)
    return run_batch(task, _listed(captures), output, resources, redo=redo, progress=progress)


def decompose_many(
    photos: Paths,
    output: str | Path,
    *,
    redo: bool = False,
    progress: Callable[[Progress], None] | None = None,
    **options: Any,
) -> Generator[Outcome, None, None]:
    """Do what `fastps decompose` does, in the manner of `reconstruct_many`.

    The options are `mask`, `curve`, `weights`, `outputs`, and those for the hardware.
    """
    resources = Resources.of(**_take(options, Resources))
    return run_batch(Decompose(**options), _listed(photos), output, resources, redo=redo, progress=progress)


def _take(options: dict[str, Any], group: Any) -> dict[str, Any]:
    """Remove and return the options that are fields of a dataclass."""
    return {field.name: options.pop(field.name) for field in fields(group) if field.name in options}


def _listed(paths: Paths) -> Iterable[str | Path]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths
