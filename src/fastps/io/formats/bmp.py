"""BMP, as machine-vision cameras write it."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL.BmpImagePlugin import BmpImageFile

from fastps.io.formats import Header, Opened


def open_file(file: BinaryIO, path: Path, stack: int | None) -> Opened:
    image = BmpImageFile(file)
    mode = {"1": "L", "P": "RGB"}.get(image.mode, image.mode)  # a palette of greys already reads as "L"

    def decode(page: int, out: np.ndarray | None) -> np.ndarray:
        return np.asarray(image if mode == image.mode else image.convert(mode))

    return Header("BMP", image.height, image.width, 1 if mode == "L" else 3, np.dtype(np.uint8)), decode
