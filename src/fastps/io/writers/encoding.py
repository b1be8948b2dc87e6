"""Writing whole images, and turning light and normals into integers."""

from pathlib import Path
from typing import Any

import numpy as np

from fastps.errors import InputError
from fastps.io.curves import full_scale
from fastps.io.writers.png import PngWriter
from fastps.io.writers.sinks import Sink
from fastps.io.writers.tiff import TiffWriter

_WRITERS = {".png": PngWriter, ".tif": TiffWriter, ".tiff": TiffWriter}


def encode_normals(normals: np.ndarray) -> np.ndarray:
    """(H, W, 3) unit or zero normals as the 16-bit values that `read_normals` reads."""
    scaled = normals * np.float32(32767.5)
    scaled += 32768
    return scaled.astype(np.uint16)


def flip_green(normals: np.ndarray) -> np.ndarray:
    """(H, W, 3) normals with y reversed: from the OpenGL convention to DirectX's, or back."""
    signs = np.tile(
        np.array([1, -1, 1], np.float32), (normals.shape[1], 1)
    )  # a whole row, for a long inner loop
    return normals * signs


def quantize(values: np.ndarray, dtype: type[np.unsignedinteger[Any]] = np.uint8) -> np.ndarray:
    """Values in [0, 1] rounded to the range of an unsigned type; others are clipped."""
    scaled = np.clip(values, 0, 1, dtype=np.float32)
    scaled *= full_scale(np.dtype(dtype))
    scaled += 0.5
    return scaled.astype(dtype)


def write_image(path: str | Path, pixels: np.ndarray) -> None:
    """Write (H, W) or (H, W, C) pixels as they are, in the format that the suffix names."""
    path = Path(path)
    if path.suffix.lower() not in (*_WRITERS, ".jpg", ".jpeg"):
        raise InputError(f"{path}: the name must end in .png, .jpg or .tif")
    with Sink(path) as sink:
        encode_image(sink, pixels)


def encode_image(sink: Sink, pixels: np.ndarray) -> None:
    """As `write_image`, into a file that is open."""
    if writer := _WRITERS.get(Path(sink.name).suffix.lower()):
        writer(sink, pixels.shape, pixels.dtype).write(pixels)
        return
    import imagecodecs

    sink.write(imagecodecs.jpeg8_encode(np.ascontiguousarray(pixels), 95))
