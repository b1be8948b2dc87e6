"""PNG, written band by band on ISA-L's deflate. The PNG libraries take only whole images, and are slower."""

import math
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from fastps.io.writers.sinks import MAKER, Sink, crc32

_PIECE = 1 << 19  # bytes encoded at a time, which stay in the cache
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_UP_FILTER = 2  # each byte less the one above it
_STORED_BLOCK = 65535


class PngWriter:
    """Takes the rows of a (H, W) or (H, W, C) image from the top down; the last row ends the file.

    `dtype` is uint8 or uint16, and `convert` turns rows into it, a cache's worth at a time.
    """

    def __init__(
        self,
        sink: Sink,
        shape: tuple[int, ...],
        dtype: np.dtype,
        convert: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> None:
        height, width, channels = shape[0], shape[1], math.prod(shape[2:])
        self._sink, self._convert, self._dtype = sink, convert, dtype.newbyteorder(">")
        self._rows_left, self._adler = height, 1
        self._above = np.zeros(width * channels * dtype.itemsize, np.uint8)
        sink.write(b"\x89PNG\r\n\x1a\n")
        layout = struct.pack(">IIBB3x", width, height, 8 * dtype.itemsize, _COLOUR_TYPES[channels])
        self._chunk(b"IHDR", layout)
        self._chunk(b"tEXt", b"Software\0" + MAKER)
        self._chunk(b"IDAT", b"\x78\x01")  # opens the zlib stream

    def write(self, rows: np.ndarray) -> None:
        from isal import isal_zlib

        step = max(_PIECE // len(self._above), 1)
        for top in range(0, len(rows), step):
            lines = self._filtered(self._convert(rows[top : top + step]))
            self._adler = isal_zlib.adler32(lines, self._adler)
            # Noisy 16-bit values hardly shrink, and storing them is many times as fast. One line tells.
            probe = lines[len(lines) // 2]
            noisy = self._dtype.itemsize == 2 and len(_deflated(probe)) > 0.6 * len(probe)
            self._chunk(b"IDAT", _stored(lines) if noisy else _deflated(lines))
        self._rows_left -= len(rows)
        if len(rows) and not self._rows_left:
            self._chunk(b"IDAT", b"\x03\x00" + struct.pack(">I", self._adler))  # an empty, final block
            self._chunk(b"IEND", b"")

    def _filtered(self, pixels: np.ndarray) -> np.ndarray:
        stored = np.ascontiguousarray(pixels, self._dtype).reshape(len(pixels), -1).view(np.uint8)
        lines = np.empty((len(stored), 1 + stored.shape[1]), np.uint8)
        lines[:, 0] = _UP_FILTER
        np.subtract(stored[0], self._above, out=lines[0, 1:])
        np.subtract(stored[1:], stored[:-1], out=lines[1:, 1:])
        self._above[:] = stored[-1]
        return lines

    def _chunk(self, kind: bytes, data: bytes) -> None:
        crc = crc32(data, crc32(kind))
        self._sink.write(b"".join((struct.pack(">I4s", len(data), kind), data, struct.pack(">I", crc))))


def _deflated(data: Any) -> bytes:
    """Deflate blocks that end on a byte and refer to nothing before them, so that any may follow."""
    from isal import isal_zlib

    compressor = isal_zlib.compressobj(1, wbits=-15)
    return compressor.compress(data) + compressor.flush(isal_zlib.Z_FULL_FLUSH)


def _stored(lines: np.ndarray) -> bytes:
    data = lines.data.cast("B")
    blocks = (data[start : start + _STORED_BLOCK] for start in range(0, len(data), _STORED_BLOCK))
    return b"".join(
        part for block in blocks for part in (struct.pack("<xHH", len(block), len(block) ^ 0xFFFF), block)
    )
