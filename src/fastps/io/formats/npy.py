"""NumPy's .npy files: one image, or a stack of them."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from fastps.errors import InputError
from fastps.io.formats import Header, Opened


def open_file(file: BinaryIO, path: Path, stack: int | None) -> Opened:
    frames = _mapped(path, stack)
    pages, height, width, channels = frames.shape
    stored = frames.dtype
    if stored.kind not in "buif":
        raise InputError(f"{path}: holds {stored} values, not real numbers")
    dtype = np.dtype(np.uint8) if stored.kind == "b" else stored.newbyteorder("=")

    def decode(page: int, out: np.ndarray | None) -> np.ndarray:
        pixels = _mapped(path, stack)[page]  # mapped anew, so that the pages read so far leave memory
        if stored.kind == "b":
            return pixels * np.uint8(255)
        return pixels if out is not None else pixels.astype(dtype)

    return Header("NPY", height, width, 3 if channels > 2 else 1, dtype, pages=pages), decode


def _mapped(path: Path, stack: int | None) -> np.ndarray:
    """The array as (K, H, W, C). The number of frames in a `stack` tells which axis counts them."""
    array = np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    shape, count = array.shape, stack or (4 if array.ndim == 3 else None)
    if array.ndim == 2 or (array.ndim == 3 and not stack and _is_one_image(array)):
        array = array[None]
    elif array.ndim in (3, 4) and shape[0] != count == shape[-1]:  # as MATLAB lays them out
        array = np.moveaxis(array, -1, 0)
    if array.ndim == 3:
        array = array[..., None]
    if array.ndim == 4 and array.shape[3] > 4 and array.shape[1] in (1, 3):  # as PyTorch does
        array = np.moveaxis(array, 1, -1)
    if array.ndim != 4 or array.shape[3] > 4:
        raise InputError(f"{path}: the shape {shape} is neither an image nor (K, H, W) or (K, H, W, 3)")
    return array


def _is_one_image(array: np.ndarray) -> bool:
    """Whether the last of three axes holds colours. A fourth one is alpha only if it is mostly opaque."""
    if array.shape[2] != 4 or not array.size:
        return array.shape[2] <= 4
    alpha = array[:: 1 + len(array) // 64, :: 1 + array.shape[1] // 64, 3]
    return bool(2 * np.isin(alpha, (1, 255, 65535)).sum() > np.count_nonzero(alpha))
