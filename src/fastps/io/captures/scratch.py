"""Frames that do not fit in memory, kept in a temporary file that has no name and so outlives no process."""

import mmap
import shutil
import tempfile
import threading
from pathlib import Path
from typing import Any

import numpy as np

from fastps.errors import InputError
from fastps.io.files import writing


class ScratchStack:
    """A stack that threads fill frame by frame, and that is then mapped for reading.

    Frames go in by plain writes. Through a map, they would stay resident, and a full disk would be a SIGBUS.
    """

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, folder: str | Path | None) -> None:
        self.shape, self.dtype = shape, dtype
        self.folder = Path(folder or tempfile.gettempdir())
        needed = int(np.prod(shape)) * dtype.itemsize
        with writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            if needed > (free := shutil.disk_usage(self.folder).free):
                raise InputError(
                    f"{self.folder}: the frames need {needed / 1e9:.3g} GB of scratch space, and "
                    f"{free / 1e9:.3g} GB are free; choose another scratch folder"
                )
            self._file = tempfile.TemporaryFile(buffering=0, prefix="fastps-", dir=self.folder)  # noqa: SIM115
        self._lock = threading.Lock()

    def __enter__(self) -> "ScratchStack":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()  # a map keeps the data

    def __setitem__(self, index: int, frame: np.ndarray) -> None:
        rest = frame.reshape(-1).view(np.uint8).data
        with self._lock, writing(self.folder):
            self._file.seek(index * frame.nbytes)
            while rest:
                rest = rest[self._file.write(rest) :]

    def mapped(self) -> np.ndarray:
        """The whole stack, read-only."""
        with writing(self.folder):
            pages = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.ndarray(self.shape, self.dtype, pages)


def release(array: np.ndarray) -> None:
    """Take the pages of a mapped stack, or of a view of one, out of this process's memory."""
    owner: Any = array
    while isinstance(owner, np.ndarray) and not isinstance(owner, np.memmap):  # a user's may hold changes
        owner = owner.base
    if isinstance(owner, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED") and not array.flags.writeable:
        owner.madvise(mmap.MADV_DONTNEED)
