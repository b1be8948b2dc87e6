"""JPEG."""

from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL.JpegImagePlugin import JpegImageFile

from fastps.errors import InputError
from fastps.io.curves import profile_curve
from fastps.io.formats import Header, Opened, exif_orientation


def open_file(file: BinaryIO, path: Path, stack: int | None) -> Opened:
    image = JpegImageFile(file)
    scan, tags = file.tell(), image.info
    if image.mode == "CMYK":
        raise InputError(f"{path}: the image is CMYK; save it as RGB or grey")

    def decode(page: int, out: np.ndarray | None) -> np.ndarray:
        file.seek(0)
        data = file.read()
        # libjpeg fills a cut-off picture with grey. Searching from the scan skips a thumbnail's end marker.
        if data.rfind(b"\xff\xd9", scan) < 0:
            raise InputError(f"{path}: the JPEG is truncated")
        return imagecodecs.jpeg8_decode(data, out=out)

    curve = profile_curve(tags["icc_profile"]) if tags.get("icc_profile") else None
    channels, orientation = 1 if image.mode == "L" else 3, exif_orientation(tags.get("exif"))
    return Header("JPEG", image.height, image.width, channels, np.dtype(np.uint8), curve, orientation), decode
