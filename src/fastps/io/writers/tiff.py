"""Uncompressed TIFF, written band by band.

The header comes first, so the file is one pass of appends. tifffile seeks back, and takes no rows by push.
"""

import math
import struct

import numpy as np

from fastps.io.writers.sinks import MAKER, Sink

CLASSIC_LIMIT = 2**32 - 2**24  # bytes of pixels that leave room for the header under 32-bit offsets
_STRIP = 1 << 18  # bytes; readers fetch a strip at a time
_SHORT, _LONG, _LONG8 = 3, 4, 16
_CODES = {_SHORT: "H", _LONG: "I", _LONG8: "Q"}
_SAMPLE_FORMATS = {"u": 1, "i": 2, "f": 3}


class TiffWriter:
    """Takes the rows of a (H, W) or (H, W, C) image from the top down. Past 4 GB the file is a BigTIFF."""

    def __init__(self, sink: Sink, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._sink, self._dtype = sink, dtype.newbyteorder("<")
        sink.write(_header(shape[0], shape[1], math.prod(shape[2:]), dtype))

    def write(self, rows: np.ndarray) -> None:
        self._sink.write(np.ascontiguousarray(rows, self._dtype).reshape(-1).view(np.uint8))


def _header(height: int, width: int, channels: int, dtype: np.dtype) -> bytes:
    row = width * channels * dtype.itemsize
    strip_rows = min(max(_STRIP // row, 1), height)
    size, strip = height * row, strip_rows * row
    starts = range(0, size, strip)
    big = size > CLASSIC_LIMIT
    wide = _LONG8 if big else _LONG

    def fields(pixels_at: int) -> dict[int, tuple[int, list[int]]]:
        return {
            256: (_LONG, [width]),
            257: (_LONG, [height]),
            258: (_SHORT, [8 * dtype.itemsize] * channels),
            259: (_SHORT, [1]),  # no compression
            262: (_SHORT, [2 if channels >= 3 else 1]),  # RGB, or grey from black
            273: (wide, [pixels_at + start for start in starts]),
            277: (_SHORT, [channels]),
            278: (_LONG, [strip_rows]),
            279: (wide, [min(strip, size - start) for start in starts]),
            284: (_SHORT, [1]),  # channels interleaved
            **({338: (_SHORT, [2])} if channels in (2, 4) else {}),  # the last channel is alpha
            339: (_SHORT, [_SAMPLE_FORMATS[dtype.kind]] * channels),
        }

    pixels_at = -(-len(_directory(fields(0), big)) // 64) * 64  # aligned, for readers that map the file
    return _directory(fields(pixels_at), big).ljust(pixels_at, b"\0")


def _directory(fields: dict[int, tuple[int, list[int]]], big: bool) -> bytes:
    """The file's signature, its one directory, and the values too long to lie in that."""
    offset, count = ("Q", "Q") if big else ("I", "H")
    slot = struct.calcsize(f"<{offset}")
    signature = struct.pack("<2sHHHQ", b"II", 43, 8, 0, 24) if big else struct.pack("<2sHI", b"II", 42, 16)
    table = signature + MAKER.ljust(8, b"\0") + struct.pack(f"<{count}", len(fields))
    overflow, overflow_at = b"", len(table) + len(fields) * (4 + 2 * slot) + slot
    for tag, (kind, values) in fields.items():
        packed = struct.pack(f"<{len(values)}{_CODES[kind]}", *values)
        if len(packed) > slot:
            overflow, packed = overflow + packed, struct.pack(f"<{offset}", overflow_at + len(overflow))
        table += struct.pack(f"<HH{offset}{slot}s", tag, kind, len(values), packed)
    return table + bytes(slot) + overflow
