"""PGM and PPM, binary or ASCII. Pillow would reduce 16-bit colour to 8 bits."""

import os
import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from fastps.errors import InputError
from fastps.io.formats import Header, Opened

_HEADER = re.compile(rb"P([2356])" + rb"(?:\s|#[^\r\n]*+)++(\d++)" * 3 + rb"\s")


def open_file(file: BinaryIO, path: Path, stack: int | None) -> Opened:
    fields = _HEADER.match(file.read(1 << 16))
    if not fields or not 0 < int(fields[4]) <= 65535:
        raise InputError(f"{path}: the PGM or PPM header is truncated or damaged")
    kind, width, height, white = map(int, fields.groups())
    channels, start = 3 if kind in (3, 6) else 1, fields.end()
    count, dtype = height * width * channels, np.dtype(np.uint8 if white == 255 else np.uint16)
    stored = np.dtype(">u2" if white > 255 else "u1")
    # One byte ends the header. Only the file's length tells a line end from Windows from a pixel of 10.
    if fields.string.startswith(b"\r\n", start - 1):
        start += file.seek(0, os.SEEK_END) > start + count * stored.itemsize

    def decode(page: int, out: np.ndarray | None) -> np.ndarray:
        file.seek(start)
        if kind in (2, 3):
            values = np.fromstring(re.sub(rb"#[^\r\n]*", b"", file.read()), np.uint16, sep=" ")
        else:
            values = np.fromfile(file, stored, count)
        if len(values) < count:
            raise InputError(f"{path}: the image is truncated")
        pixels = values[:count].reshape(height, width, channels)
        if white in (255, 65535):
            return pixels.astype(dtype, copy=False)
        if (brightest := pixels.max()) > white:
            raise InputError(
                f"{path}: holds the value {brightest}, but its header gives the maximum {white}; "
                "its bytes may be swapped"
            )
        # The header's maximum is white, such as 4095 from a 12-bit sensor.
        return (np.arange(white + 1) * (65535 / white) + 0.5).astype(dtype).take(pixels)

    return Header("PNM", height, width, channels, dtype), decode
