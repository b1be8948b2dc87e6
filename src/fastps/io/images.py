"""Reading image files, at the depth that they store."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import BinaryIO

import numpy as np

from fastps.errors import InputError
from fastps.io.captures.names import RAW_SUFFIXES
from fastps.io.curves import LINEAR, full_scale
from fastps.io.files import reading
from fastps.io.formats import Header, Opened

MAX_PIXELS = 2**30
_MAX_LABEL = 32
_FORMATS = {
    b"\x89P": "png",
    b"\xff\xd8": "jpeg",
    b"BM": "bmp",
    b"\x93N": "npy",
    **dict.fromkeys((b"II", b"MM"), "tiff"),
    **dict.fromkeys((b"P2", b"P3", b"P5", b"P6"), "pnm"),
}


@dataclass(frozen=True, kw_only=True)
class StoredImage(Header):
    """An image as its file holds it: nothing is scaled, linearised or turned."""

    pixels: np.ndarray  # (H, W, 1) or (H, W, 3), in the stored type
    alpha: np.ndarray | None  # (H, W), in the stored type


@contextmanager
def open_image(path: Path, stack: int | None = None) -> Iterator[Opened]:
    """A file's header and the function that decodes it. `stack` is the number of frames that it should hold.

    The type is told by the content, but for camera RAW, which often looks like TIFF. Inside the block, a
    missing or damaged file raises InputError.
    """
    with reading(path, "image"), path.open("rb") as file:
        signature = file.read(2)
        if not signature:
            raise InputError(f"{path}: the file is empty")
        name = "raw" if path.name.lower().endswith(RAW_SUFFIXES) else _FORMATS.get(signature)
        if name is None:
            raise InputError(f"{path}: not a PNG, JPEG, TIFF, BMP, PGM or .npy image")
        file.seek(0)
        header, decode = _opener(name)(file, path, stack)
        if not 0 < header.width * header.height <= MAX_PIXELS:
            cause = "is past the limit of one gigapixel" if header.width * header.height else "is no image"
            raise InputError(f"{path}: {header.width} x {header.height} pixels {cause}")
        yield header, decode


@cache
def _opener(name: str) -> Callable[[BinaryIO, Path, int | None], Opened]:
    return import_module(f"fastps.io.formats.{name}").open_file


def read_header(path: str | Path, stack: int | None = None) -> Header:
    """An image's size and type, without decoding it."""
    with open_image(Path(path), stack) as (header, _):
        return header


def read_image(path: str | Path) -> StoredImage:
    """Decode a file's first page. Raises InputError if it is missing or damaged."""
    with open_image(Path(path)) as (header, decode):
        pixels = np.atleast_3d(decode(0, None))
    alpha = pixels[..., -1] if pixels.shape[2] > header.channels else None
    return StoredImage(**vars(header), pixels=pixels[..., : header.channels], alpha=alpha)


def upright(array: np.ndarray, orientation: int) -> np.ndarray:
    """A view of an (H, W, ...) array, turned as a viewer shows a file with this EXIF orientation."""
    if orientation in (5, 6, 7, 8):
        array = array.swapaxes(0, 1)
    return array[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def as_stored(array: np.ndarray, orientation: int) -> np.ndarray:
    """The inverse of `upright`."""
    return upright(array, {6: 8, 8: 6}.get(orientation, orientation))


def read_mask(path: str | Path) -> np.ndarray:
    """A mask file as (H, W) booleans."""
    return mask_of(read_image(path))


def mask_of(image: StoredImage) -> np.ndarray:
    """The opaque part if the image has transparency, else the bright part."""
    if image.alpha is None or (opaque := _bright(image.alpha[..., None])).all() or not opaque.any():
        return _bright(image.pixels)
    if opaque.mean() > 0.9:  # perhaps a drawing in black and white, whose edge an editor has left transparent
        black, white = (np.mean(image.pixels == level) for level in (0, full_scale(image.dtype)))
        if white and black + white > 0.9:
            return opaque & _bright(image.pixels)
    return opaque


def _bright(levels: np.ndarray) -> np.ndarray:
    """Above half of the brightest, which serves soft and JPEG-ringed edges. Small integers are labels."""
    top = np.nanmax(levels)
    half = top / 2 if levels.dtype.kind == "f" else 0 if top <= _MAX_LABEL else top // 2
    inside = levels[..., 0] > half
    for channel in range(1, levels.shape[2]):
        inside |= levels[..., channel] > half
    return inside


def read_normals(path: str | Path) -> np.ndarray:
    """A normal map as (H, W, 3) float32. Integer files hold (n + 1) / 2, float files n itself."""
    pixels = read_image(path).pixels
    if pixels.shape[2] != 3:
        raise InputError(f"{path}: a normal map needs three channels, and this image is grey")
    return pixels.astype(np.float32) if pixels.dtype.kind == "f" else 2 * LINEAR.to_linear(pixels) - 1
