"""Camera RAW through LibRaw, developed so that all frames of a capture share one linear scale."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from fastps.errors import InputError
from fastps.io.curves import LINEAR
from fastps.io.formats import Header, Opened

_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # EXIF's code for each of LibRaw's


def open_file(file: BinaryIO, path: Path, stack: int | None) -> Opened:
    try:
        import rawpy
    except ImportError:
        raise InputError(f"{path}: camera RAW needs the extra `raw`: pip install rawpy") from None

    raw = rawpy.RawPy()
    raw.open_buffer(file)
    sizes = raw.sizes

    def decode(page: int, out: np.ndarray | None) -> np.ndarray:
        with raw:
            pixels = raw.postprocess(
                # The adaptive algorithms would interpolate each frame along its own shadows.
                demosaic_algorithm=rawpy.DemosaicAlgorithm.LINEAR,
                gamma=(1, 1),
                output_bps=16,
                user_flip=0,
                # Neither white nor the balance may follow a frame's content; the balance is daylight's.
                no_auto_bright=True,
                adjust_maximum_thr=0,
                use_camera_wb=False,
            )
        return np.broadcast_to(pixels, (*pixels.shape[:2], 3))  # a monochrome sensor gives one channel

    orientation = _ORIENTATIONS[sizes.flip & 7]
    return Header("RAW", sizes.height, sizes.width, 3, np.dtype(np.uint16), LINEAR, orientation), decode
