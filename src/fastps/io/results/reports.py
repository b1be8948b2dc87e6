"""report.json, which describes a result and lists its files. Reading one needs no NumPy.

The list is how a later run tells that the result is whole, and which files are its own to replace.
"""

import json
import os
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import fastps
from fastps.io.writers.sinks import HEAD, Sink, checksum_of

REPORT = "report.json"
FORMAT_VERSION = 1
_OPENING = b'{\n  "fastps": '


def make_report(facts: Mapping[str, Any], files: Iterable[Sink]) -> dict[str, Any]:
    """`facts`, between the version and the list of the files."""
    files = list(files)
    return {
        "fastps": _version(),
        "format_version": FORMAT_VERSION,
        **facts,
        "files": {file.name: file.checksum for file in files},
        "sizes": {file.name: file.size for file in files},
        "heads": {file.name: file.head.hex() for file in files},
    }


def encode_report(report: Mapping[str, Any]) -> bytes:
    """JSON with a line for each entry, and for each item of a table such as the lights."""

    def entry(value: Any) -> str:
        if value and isinstance(value, dict):
            items = (f"{json.dumps(str(key))}: {json.dumps(item)}" for key, item in value.items())
            return "{\n    " + ",\n    ".join(items) + "\n  }"
        if value and isinstance(value, list) and isinstance(value[0], list | dict):
            return "[\n    " + ",\n    ".join(map(json.dumps, value)) + "\n  ]"
        return json.dumps(value)

    entries = (f"{json.dumps(key)}: {entry(value)}" for key, value in report.items())
    return ("{\n  " + ",\n  ".join(entries) + "\n}\n").encode()


def read_report(folder: Path, name: str = REPORT) -> dict[str, Any] | None:
    """A folder's report; None if it is absent, damaged or someone else's."""
    try:
        report = json.loads((folder / name).read_bytes())
        tables = report["files"], report.get("sizes", {}), report.get("heads", {})
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return report if "fastps" in report and all(isinstance(table, dict) for table in tables) else None


def finished_report(folder: Path) -> dict[str, Any] | None:
    """The report of a whole result; None if there is none, or one of its files is gone or cut short."""
    report = read_report(folder)
    if report is None or "sizes" not in report:
        return None
    try:
        sizes = report["sizes"].items()
        whole = all(os.stat(f"{folder}/{name}").st_size == size for name, size in sizes)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return report if whole else None


def accounts_for(report: Mapping[str, Any], path: Path) -> bool:
    """Whether a file is one that the report lists, as it was written or cut short since."""
    if path.name not in report["files"] or path.is_symlink() or not path.is_file():
        return False
    if path.stat().st_size < report.get("sizes", {}).get(path.name, 0):
        return str(report.get("heads", {}).get(path.name)).startswith(head_of(path).hex())
    return bool(checksum_of(path) == report["files"][path.name])


def is_report(path: Path) -> bool:
    """Whether fastps wrote this report, which may have been cut short since."""
    if path.is_symlink() or not path.is_file():
        return False
    return bool(read_report(path.parent, path.name)) or _OPENING.startswith(head_of(path)[: len(_OPENING)])


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD)


@cache
def _version() -> str:
    return str(fastps.__version__)
