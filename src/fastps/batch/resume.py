"""What a result was made from, as its report records it, and whether that still holds."""

import json
import os
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any

from fastps.batch.outcome import Job
from fastps.batch.task import Files, Report, Task
from fastps.io.files import reading
from fastps.io.results.reports import finished_report

KEY = "resume"


def settings_of(task: Task) -> Any:
    """The task's settings as they read back from JSON."""

    def plain(value: Any) -> Any:
        if is_dataclass(value) and not isinstance(value, type):
            return asdict(value)
        return value.item() if hasattr(value, "item") else str(value)

    return json.loads(json.dumps(task.settings(), default=plain))


def weights_checksum(network: str, weights: Path | None) -> str:
    """Weights count by content, since a cluster's machines may each have the shipped ones elsewhere."""
    path = weights or Path(__file__).parents[1] / "weights" / f"{network}.safetensors"
    with reading(path, "weights file"):
        return f"crc32:{zlib.crc32(path.read_bytes()):08x}"


def record(job: Job, settings: Any, files: Files) -> dict[str, Any]:
    """The report's entry. Take it before the inputs are decoded, so that a later change shows."""
    return {
        "settings": settings,
        "source_from_here": os.path.relpath(job.source, job.folder),
        "inputs": _stamps(job.source, files.inputs),
    }


def current_report(task: Task, job: Job, settings: Any) -> Report | None:
    """The report of a job's result, if that is whole and what a new run would give."""
    report = finished_report(job.folder)
    if not report or KEY not in report or report[KEY]["settings"] != settings:
        return None
    try:
        return report if report[KEY]["inputs"] == _stamps(job.source, task.files(job.source).inputs) else None
    except Exception:  # the run will meet it again, and report it
        return None


def source_of(report: Mapping[str, Any], folder: Path) -> Path:
    """The input that a result came from, even if both have been moved together. Without one, the folder."""
    source = Path(report.get("capture") or report.get("photo") or folder)
    if KEY not in report or os.path.lexists(source):
        return source
    return Path(os.path.normpath(folder / report[KEY]["source_from_here"]))


def _stamps(source: Path, inputs: Iterable[Path]) -> dict[str, str | None]:
    inside = f"{source}{os.sep}"
    return {"." if path == source else str(path).removeprefix(inside): _stamp(path) for path in inputs}


def _stamp(path: Path) -> str | None:
    """The change time shows a replacement even where its size and modification time were kept."""
    try:
        status = path.stat()
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
