"""summary.jsonl: one row for each input of an output folder, over all the runs that wrote to it.

The file is only ever replaced whole, under a lock, so neither a kill nor a second command can tear it. Its
rows also tell commands that run at the same time which result folders are spoken for.
"""

import fcntl
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, TextIO

from fastps.batch.outcome import Job, Outcome
from fastps.batch.paths import folded
from fastps.io.files import writing

FORMAT_VERSION = 1
_MARK = "fastps_summary"
_DRAFT = ".fastps-summary-draft"
_FROM_REPORT = ("method", "width", "height", "curve", "suspect_frames", "seconds")

Rows = dict[str, dict[str, Any]]
"""By `folded` result folder."""


class Summary:
    def __init__(self, output: Path) -> None:
        self.output = output
        self.path = output / "summary.jsonl"
        self._unsaved: Rows = {}
        self._due = 0.0

    def add(self, item: Job | Outcome) -> None:
        """Note an outcome, or that a job is pending. It reaches the file with the next save."""
        folder = item.folder.relative_to(self.output).as_posix()
        row = {_MARK: FORMAT_VERSION, "source": str(item.source), "folder": folder, "status": "pending"}
        if isinstance(item, Outcome):
            row |= {"status": "failed", "error": item.error} if item.error else {"status": "done"}
            row |= {key: item.report[key] for key in _FROM_REPORT if key in item.report}
        self._unsaved[folded(folder)] = row

    def save(self) -> None:
        if self._unsaved:
            with self.locked():
                pass

    def save_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.save()

    @contextmanager
    def locked(self) -> Iterator[Rows]:
        """The file's rows, which no other run changes meanwhile. What has been added is saved at the end."""
        with writing(self.output), _locked_draft(self.output / _DRAFT) as draft:
            start = time.monotonic()
            self._due = start + 1  # also if saving fails
            rows = self._read()
            reading_seconds = time.monotonic() - start
            yield rows
            if any(rows.get(key) != row for key, row in self._unsaved.items()):
                sources = {row["source"] for row in self._unsaved.values()}
                kept = {
                    key: row
                    for key, row in rows.items()
                    if key in self._unsaved or row["source"] not in sources
                }
                draft.writelines(f"{json.dumps(row)}\n" for row in (kept | self._unsaved).values())
                draft.flush()
                Path(draft.name).replace(self.path)
            self._unsaved = {}
            self._due = time.monotonic() + max(1, 300 * reading_seconds)  # a long file is saved less often

    def _read(self) -> Rows:
        """Choose the file: ours if there is one, else the first name that is not a user's."""
        for path in sorted(self.output.glob("summary*.jsonl"), key=lambda path: path.stem):
            if re.fullmatch(r"summary(-\d+)?", path.stem) and (rows := _our_rows(path)):
                self.path = path
                return rows
        names = (f"summary{f'-{number}' * (number > 1)}.jsonl" for number in count(1))
        self.path = next(self.output / name for name in names if not os.path.lexists(self.output / name))
        return {}


def _our_rows(path: Path) -> Rows | None:
    try:
        rows = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
        ours = all(row[_MARK] == FORMAT_VERSION and row["source"] and row["status"] for row in rows)
        return {folded(row["folder"]): row for row in rows} if ours else None
    except (IsADirectoryError, FileNotFoundError, ValueError, KeyError, TypeError):
        return None


@contextmanager
def _locked_draft(path: Path) -> Iterator[TextIO]:
    """An empty file that is also the lock, so that nothing is left lying about once it is renamed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with path.open("a", encoding="utf-8") as draft:
            with suppress(OSError):  # a network file system without locks
                fcntl.flock(draft, fcntl.LOCK_EX)
            if not _is_at(draft, path):  # the run that held the lock has renamed or removed it
                continue
            try:
                draft.truncate(0)
                yield draft
            finally:
                if _is_at(draft, path):
                    path.unlink()
            return


def _is_at(file: TextIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False
