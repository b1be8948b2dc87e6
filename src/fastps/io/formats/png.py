"""PNG. Pillow reads the tags, but would decode 16-bit colour to 8 bits."""

from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL.PngImagePlugin import PngImageFile

from fastps.errors import InputError
from fastps.io.curves import SRGB, power_curve, profile_curve
from fastps.io.formats import Header, Opened, exif_orientation

_HAS_COLOUR = 2  # a bit of the colour type


def open_file(file: BinaryIO, path: Path, stack: int | None) -> Opened:
    depth, colour_type = file.read(26)[24:]
    file.seek(0)
    image = PngImageFile(file)
    tags = image.info
    curve = profile_curve(tags["icc_profile"]) if tags.get("icc_profile") else None
    if curve is None and "srgb" in tags:
        curve = SRGB
    if curve is None and tags.get("gamma"):
        curve = power_curve(1 / tags["gamma"])

    def decode(page: int, out: np.ndarray | None) -> np.ndarray:
        file.seek(0)
        data = file.read()
        if data.rfind(b"IEND") < 0:
            raise InputError(f"{path}: the PNG is truncated")
        # Never into `out`: on damaged data, imagecodecs 2026.3 frees that array while it is in use.
        return imagecodecs.png_decode(data)

    channels, dtype = 3 if colour_type & _HAS_COLOUR else 1, np.dtype(np.uint16 if depth == 16 else np.uint8)
    orientation = exif_orientation(tags.get("exif"))
    return Header("PNG", image.height, image.width, channels, dtype, curve, orientation), decode
