"""New files that are checksummed as they are written, so that none is read back."""

from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Any, Self

HEAD = 64  # bytes; a file that fastps encodes names its maker within them
MAKER = b"fastps"
_PIECE = 1 << 22  # small enough to be in the cache still when it is checksummed


class Sink:
    """A file being written from start to end."""

    def __init__(self, path: Path) -> None:
        self.name = path.name
        self.size = self._crc = 0
        self.head = b""
        self._file = path.open("wb")

    def write(self, data: Any) -> None:
        """Append bytes, or a contiguous array."""
        view = memoryview(data)
        if not view.nbytes:
            return
        view = view.cast("B")
        self.head += view[: HEAD - len(self.head)]
        self.size += len(view)
        for start in range(0, len(view), _PIECE):
            piece = view[start : start + _PIECE]
            self._file.write(piece)
            self._crc = crc32(piece, self._crc)

    @property
    def checksum(self) -> str:
        return _checksum_text(self._crc)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        # A full disk may show only now, but must not hide the error that is already on its way.
        with suppress(*[OSError] if error else []):
            self._file.close()


def crc32(data: Any, start: int = 0) -> int:
    from isal import isal_zlib

    return isal_zlib.crc32(data, start)


def checksum_of(path: Path) -> str:
    """What `Sink.checksum` was for a file with this content."""
    crc = 0
    with path.open("rb") as file:
        while piece := file.read(_PIECE):
            crc = crc32(piece, crc)
    return _checksum_text(crc)


def _checksum_text(crc: int) -> str:
    return f"crc32:{crc:08x}"
