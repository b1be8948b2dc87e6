"""Writing PNG, JPEG and TIFF files. The codecs load on first use."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fastps.errors import InputError
from fastps.io.curves import full_scale


def encode_normals(normals: np.ndarray) -> np.ndarray:
    """(H, W, 3) unit or zero normals as the 16-bit values that `read_normals` reads."""
    encoded = np.empty(normals.shape, np.uint16)
    for top in range(0, len(normals), 16):  # in bands that stay in the cache
        encoded[top : top + 16] = normals[top : top + 16] * 32767.5 + 32768
    return encoded


def quantize(values: np.ndarray, dtype: type[np.unsignedinteger[Any]] = np.uint8) -> np.ndarray:
    """Values in [0, 1] rounded to the range of an unsigned type; others are clipped."""
    scaled = np.clip(values, 0, 1, dtype=np.float32)
    scaled *= full_scale(np.dtype(dtype))
    scaled += 0.5
    return scaled.astype(dtype)


def write_image(path: str | Path, pixels: np.ndarray) -> None:
    """Write (H, W) or (H, W, C) pixels as they are, in the format that the suffix names."""
    path = Path(path)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    suffix = path.suffix.lower()
    if suffix in (".tif", ".tiff"):
        import tifffile

        tifffile.imwrite(path, pixels, photometric="rgb" if pixels.ndim == 3 else "minisblack", metadata=None)
        return

    import imagecodecs

    pixels = np.ascontiguousarray(pixels)
    if suffix == ".png":
        path.write_bytes(_encode_png(pixels))
    elif suffix in (".jpg", ".jpeg"):
        path.write_bytes(imagecodecs.jpeg8_encode(pixels, 95))
    else:
        raise InputError(f"{path}: the name must end in .png, .jpg or .tif")


def _encode_png(pixels: np.ndarray) -> bytes | bytearray:
    from imagecodecs import PNG, png_encode

    # One fixed filter and run-length matching are several times as fast as the defaults.
    compress = partial(png_encode, level=1, strategy=PNG.STRATEGY.RLE, filter=PNG.FILTER.SUB)
    # Noisy 16-bit values hardly shrink, and storing them is six times as fast again. A few rows tell.
    rows = pixels[:: len(pixels) // 16 + 1].copy()
    if len(compress(rows)) > 0.8 * rows.nbytes:
        return png_encode(pixels, level=0, filter=PNG.FILTER.NONE)
    return compress(pixels)
