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
from fastps.io.curves import LINEAR
from fastps.io.files import reading
from fastps.io.formats import Header, Opened

MAX_PIXELS = 2**30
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


def holds_stack(path: Path) -> bool:
    """Whether a file has enough pages for a capture. A damaged one has not."""
    try:
        return read_header(path).pages >= 3
    except InputError:
        return False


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
    cut_out = image.alpha is not None and image.alpha.min() < image.alpha.max()
    levels = image.alpha[..., None] if cut_out and image.alpha is not None else image.pixels
    # Half of the file's own maximum serves masks of 0 and 1 as well as soft or JPEG-ringed edges.
    half = np.nanmax(levels) / 2 if levels.dtype.kind == "f" else levels.max() // 2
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
