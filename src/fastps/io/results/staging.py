"""Hidden folders in which results are assembled, and the removal of those that killed runs left.

A writer holds a lock on a file beside its folder. The system drops the lock however the process ends, so a
lock that can be taken marks a leftover.
"""

import fcntl
import os
import shutil
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

STAGING = ".fastps-partial"
# Some network file systems keep locks to one machine, so another machine's leftovers must be stale as well.
STALE_SECONDS = 3600
_MACHINE = f"{zlib.crc32(os.fsencode(os.uname().nodename)):08x}"
# A folder of more entries is listed at this many a second at most, or a batch would take quadratic time.
_CROWDED = 256
_next_sweeps: dict[Path, float] = {}


@contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """An empty folder on the file system of `parent`, removed afterwards unless it has been renamed."""
    remove_leftovers(parent)
    lock, descriptor = _claim(parent)
    try:
        lock.with_suffix("").mkdir()
        yield lock.with_suffix("")
    finally:
        shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
        with suppress(OSError):
            lock.unlink()
        os.close(descriptor)


def remove_leftovers(parent: Path) -> None:
    """Delete what killed runs were assembling in `parent`. Live writers, on any machine, are left alone."""
    if time.monotonic() < _next_sweeps.get(parent, 0):
        return
    with suppress(OSError):
        names = os.listdir(parent)  # noqa: PTH208
        if len(names) > _CROWDED:
            _next_sweeps[parent] = time.monotonic() + len(names) / _CROWDED
        for lock in (parent / name for name in names if name.startswith(STAGING) and name.endswith(".lock")):
            with suppress(OSError), lock.open("r+b") as file:
                if _abandoned(lock, file.fileno()):
                    shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
                    lock.unlink()


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Keep other writers out of a folder, as far as its file system has locks."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _claim(parent: Path) -> tuple[Path, int]:
    """A new lock file and its locked descriptor. Until it is locked, another writer may sweep it away."""
    parent.mkdir(parents=True, exist_ok=True)
    while True:
        lock = parent / f"{STAGING}-{_MACHINE}-{os.urandom(8).hex()}.lock"
        descriptor = os.open(lock, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
        with suppress(OSError):  # a file system without locks
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        if lock.exists():
            return lock, descriptor
        os.close(descriptor)


def _abandoned(lock: Path, descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:  # a file system without locks
        pass
    else:
        if _MACHINE in lock.name.split("-"):
            return True
    touched = max(path.stat().st_mtime for path in (lock, *lock.with_suffix("").glob("*")))
    return time.time() - touched > STALE_SECONDS
