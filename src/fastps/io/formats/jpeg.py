"""JPEG. Pillow's reading of the header would cost a small frame a fifth as much again as decoding it."""

import os
import struct
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np

from fastps.errors import InputError
from fastps.io.curves import profile_curve
from fastps.io.formats import Header, Opened, exif_orientation

_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SCAN, _EXIF, _PROFILE = 0xDA, 0xE1, 0xE2
_BYTES = np.dtype(np.uint8)


def open_file(file: BinaryIO, path: Path, stack: int | None) -> Opened:
    frame, exif, profile = _segments(file)
    scan = file.tell()
    depth, height, width, channels = struct.unpack_from(">BHHB", frame)
    if channels not in (1, 3) or depth != 8:
        kind = "CMYK" if channels == 4 else f"{channels} channels of {depth} bits"
        raise InputError(f"{path}: the image is {kind}; save it as RGB or grey")

    def decode(page: int, out: np.ndarray | None) -> np.ndarray:
        file.seek(0)
        data = file.read()
        # libjpeg fills a cut-off picture with grey. Searching from the scan skips a thumbnail's end marker.
        if data.rfind(b"\xff\xd9", scan) < 0:
            raise InputError(f"{path}: the JPEG is truncated")
        return imagecodecs.jpeg8_decode(data, out=out)

    curve = profile_curve(profile) if profile else None
    return Header("JPEG", height, width, channels, _BYTES, curve, exif_orientation(exif)), decode


def _segments(file: BinaryIO) -> tuple[bytes, bytes, bytes]:
    """The frame header, the EXIF block and the ICC profile, from before the first scan."""
    frame = exif = b""
    parts: list[bytes] = []
    file.seek(2)
    for _ in range(1 << 16):
        lead, marker, length = struct.unpack(">BBH", file.read(4))
        if lead != 0xFF or marker in (0, 0xFF) or length < 2:  # padding
            file.seek(-3, os.SEEK_CUR)
            continue
        if marker == _SCAN:
            return frame, exif, b"".join(part[2:] for part in sorted(parts))
        content = file.read(length - 2)
        if marker in _FRAME_MARKERS:
            frame = content
        elif marker == _EXIF and content.startswith(b"Exif\0\0"):
            exif = exif or content
        elif marker == _PROFILE and content.startswith(b"ICC_PROFILE\0"):
            parts.append(content[12:])  # each starts with its number and their count
    raise ValueError("no picture follows the header")
