"""Result folders, which appear whole or not at all and replace nothing but what fastps wrote."""

import errno
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastps.errors import InputError
from fastps.io.files import writing
from fastps.io.results.reports import (
    REPORT,
    accounts_for,
    encode_report,
    head_of,
    is_report,
    make_report,
    read_report,
)
from fastps.io.results.staging import exclusive, remove_leftovers, staging_folder
from fastps.io.writers.sinks import MAKER, Sink, checksum_of

if TYPE_CHECKING:
    import numpy as np

# While an earlier result is being replaced, the report goes by this name.
_UNFINISHED = ".fastps-unfinished.json"


class Draft:
    """A result being assembled out of sight. Nothing of it appears unless it is published."""

    def __init__(self, folder: Path, staging: Path, threads: int | None, cleanup: ExitStack) -> None:
        self._folder, self._staging = folder, staging
        self._files: list[Sink] = []
        self._open = cleanup.enter_context(ExitStack())
        self._map: Callable[..., Iterable[Any]] = map
        if threads != 1:
            from concurrent.futures import ThreadPoolExecutor

            self._map = cleanup.enter_context(ThreadPoolExecutor(threads)).map

    def open(self, name: str) -> Sink:
        with writing(self._folder):
            self._files.append(self._open.enter_context(Sink(self._staging / name)))
        return self._files[-1]

    def run(self, jobs: Iterable[Callable[[], object]]) -> None:
        """Call functions that each write to a file of their own, side by side if there are threads."""
        with writing(self._folder):
            list(self._map(lambda job: job(), jobs))

    def add(self, files: Mapping[str, "np.ndarray | bytes"]) -> None:
        """Write whole files. Arrays are encoded as their names' suffixes say."""
        from fastps.io.writers.encoding import encode_image

        def write(sink: Sink, content: "np.ndarray | bytes") -> None:
            sink.write(content) if isinstance(content, bytes) else encode_image(sink, content)

        self.run([partial(write, self.open(name), content) for name, content in files.items()])

    def publish(self, facts: Mapping[str, Any]) -> dict[str, Any]:
        """Move the files and a report of `facts` into the folder, and return that report."""
        report = make_report(facts, self._files)
        with writing(self._folder):
            self._open.close()
            (self._staging / REPORT).write_bytes(encode_report(report))
            if not _renamed(self._staging, self._folder):
                with exclusive(self._folder):
                    self._replace(report["files"])
        return report

    def _replace(self, checksums: Mapping[str, str]) -> None:
        folder, staging = self._folder, self._staging
        earlier = _own_files(folder)
        for name in _in_the_way(folder, checksums, earlier):
            # A result that has lost its report: replacing a file by its equal loses nothing.
            if not _is_plain_file(folder / name) or checksum_of(folder / name) != checksums.get(name):
                raise _not_ours(folder / name)
        # In this order report.json is only ever there with all its files, old and new files never mix, and
        # at each step a report lists ours. Old files are moved, which is quicker than deleting them.
        if (folder / REPORT).exists():
            (folder / REPORT).replace(folder / _UNFINISHED)
        for name in earlier:
            (folder / name).replace(staging / f".old-{name}")
        (staging / REPORT).replace(folder / _UNFINISHED)
        for name in checksums:
            (staging / name).replace(folder / name)
        (folder / _UNFINISHED).replace(folder / REPORT)


@contextmanager
def drafting(folder: Path, threads: int | None = None) -> Iterator[Draft]:
    """Start a result for `folder`. With one thread, all its work is done on the caller's."""
    with ExitStack() as cleanup:
        with writing(folder):
            home = folder.parent
            if _check_is_folder(
                folder
            ):  # it may be on a file system of its own, and every move must be a rename
                remove_leftovers(home)
                home = folder
            staging = cleanup.enter_context(staging_folder(home))
        yield Draft(folder, staging, threads, cleanup)


def write_result(
    folder: Path,
    files: Mapping[str, "np.ndarray | bytes"],
    report: Mapping[str, Any],
    *,
    threads: int | None = None,
) -> dict[str, Any]:
    """Write `files` and report.json into `folder`, and return the report as written."""
    with drafting(folder, threads) as draft:
        draft.add(files)
        return draft.publish(report)


def check_destination(folder: Path, names: Iterable[str], inputs: Sequence[Path] = ()) -> None:
    """Raise InputError if writing `names` would replace one of `inputs`, or a file that is not fastps's own.

    Call it before a long computation, to fail early.
    """
    if not _check_is_folder(folder):
        return
    with writing(folder):
        earlier, place = _own_files(folder), folder.resolve()
        for path in inputs:
            if (real := path.resolve()).parent == place and real.name in (*earlier, *names):
                raise InputError(f"{path}: the result would replace this input. Choose another output folder")
        foreign = _in_the_way(folder, names, earlier)
        # Files of ours that have lost their report are judged at the end, beside the new ones.
        orphans = not read_report(folder) and any(
            _is_plain_file(folder / name) and MAKER in head_of(folder / name) for name in foreign
        )
    if foreign and not orphans:
        raise _not_ours(folder / foreign[0])


def _check_is_folder(folder: Path) -> bool:
    """Whether the folder exists."""
    with writing(folder):
        if os.path.lexists(folder) and not folder.is_dir():
            raise InputError(f"{folder}: is a file, and the result needs a folder of that name")
        return folder.exists()


def _renamed(staging: Path, folder: Path) -> bool:
    """Make `staging` the folder, unless there already is one."""
    if folder.exists():
        return False
    try:
        staging.rename(folder)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # else another writer was quicker
            raise
        return False
    return True


def _own_files(folder: Path) -> list[str]:
    report = read_report(folder) or read_report(folder, _UNFINISHED)
    return [path.name for path in folder.iterdir() if report and accounts_for(report, path)]


def _in_the_way(folder: Path, names: Iterable[str], ours: Sequence[str]) -> list[str]:
    replaced = [*names] if is_report(folder / REPORT) else [*names, REPORT]
    return [name for name in replaced if name not in ours and os.path.lexists(folder / name)]


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _not_ours(path: Path) -> InputError:
    return InputError(
        f"{path}: fastps did not write this file, or it has been changed since. "
        "Move it, or choose another output folder"
    )
