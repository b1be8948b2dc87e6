"""One module for each image format. Its `open_file` reads the header and returns a function that decodes.

The codecs load on first use, so that code which only handles arrays runs without them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastps.io.curves import LINEAR, SRGB, Curve

ORIENTATION_TAG = 274


@dataclass(frozen=True)
class Header:
    """What a file says about its pixels."""

    format: str  # such as "PNG"
    height: int
    width: int
    channels: int  # 1 or 3; transparency does not count
    dtype: np.dtype
    tagged_curve: Curve | None = None
    orientation: int = 1  # EXIF's code, 1 to 8
    pages: int = 1

    def curve(self, *, photo: bool = False) -> Curve:
        """The tagged curve. Untagged, a JPEG is sRGB, as is any 8-bit `photo`; all else is linear."""
        if self.tagged_curve:
            return self.tagged_curve
        return SRGB if self.format == "JPEG" or (photo and self.dtype == np.uint8) else LINEAR


# Takes a page's number and an (H, W, channels) array or None. Returns (H, W) or (H, W, C) with any alpha
# last: that array itself, if the codec can decode straight into it.
Decode = Callable[[int, np.ndarray | None], np.ndarray]
Opened = tuple[Header, Decode]


def exif_orientation(block: bytes | None) -> int:
    if not block:
        return 1
    from PIL.Image import Exif

    exif = Exif()
    exif.load(block)
    return int(exif.get(ORIENTATION_TAG, 1))
