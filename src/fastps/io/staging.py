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


@contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """An empty folder on the file system of `parent`, removed afterwards unless it has been renamed."""
    remove_leftovers(parent)
    lock, descriptor = _claim(parent / STAGING)
    try:
        lock.with_suffix("").mkdir()
        yield lock.with_suffix("")
    finally:
        shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
        with suppress(OSError):
            lock.unlink()
        os.close(descriptor)
        with suppress(OSError):  # others are still writing
            lock.parent.rmdir()


def remove_leftovers(parent: Path) -> None:
    """Delete what killed runs were assembling in `parent`. Live writers, on any machine, are left alone."""
    with suppress(OSError):
        for lock in [path for path in (parent / STAGING).iterdir() if path.suffix == ".lock"]:
            with suppress(OSError), lock.open("r+b") as file:
                if _abandoned(lock, file.fileno()):
                    shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
                    lock.unlink()
        (parent / STAGING).rmdir()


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


def _claim(root: Path) -> tuple[Path, int]:
    """A new lock file and its locked descriptor. Until it is locked, another writer may sweep it away."""
    root.parent.mkdir(parents=True, exist_ok=True)
    while True:
        lock = root / f"{_MACHINE}-{os.urandom(8).hex()}.lock"
        with suppress(FileExistsError):
            root.mkdir()
        try:
            descriptor = os.open(lock, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
        except FileNotFoundError:
            if root.is_symlink():  # a dangling link would never come right
                raise
            continue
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
        if lock.name.startswith(_MACHINE):
            return True
    touched = max(path.stat().st_mtime for path in (lock, *lock.with_suffix("").glob("*")))
    return time.time() - touched > STALE_SECONDS
