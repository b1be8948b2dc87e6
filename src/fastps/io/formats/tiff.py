"""TIFF, with one page or many."""

from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage

from fastps.errors import InputError
from fastps.io.curves import profile_curve
from fastps.io.formats import ORIENTATION_TAG, Header, Opened
from fastps.io.lights.files import MAX_LIGHTS

_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)


def open_file(file: BinaryIO, path: Path, stack: int | None) -> Opened:
    tiff = TiffFile(file)
    listed = [page.aspage() for page in islice(tiff.pages, 2 * MAX_LIGHTS + 2)]
    pages = [page for page in listed if not (page.is_reduced or page.is_mask)] or [tiff.pages.first]
    first = pages[0]
    if not stack:  # a smaller page is then a thumbnail that is not marked as one
        pages = [page for page in pages if page.shape == first.shape]
    if first.dtype is None or first.dtype.kind == "c" or len(first.shape) > 3:
        raise InputError(f"{path}: {first.dtype} pixels of shape {first.shape} are neither grey nor RGB")
    model = first.photometric
    decodes_to_rgb = model == PHOTOMETRIC.YCBCR and first.compression == COMPRESSION.JPEG
    if model not in (*_GREY, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE) and not decodes_to_rgb:
        raise InputError(f"{path}: the image is {PHOTOMETRIC(model).name}; save it as RGB or grey")
    # Given an array of three or four grey frames, tifffile writes them as the planes of one page.
    # Three planes may as well be a colour frame; four from tifffile are hardly ever one with alpha.
    no_colours = first.samplesperpixel > (3 if first.is_shaped else 4)
    layered = first.axes == "SYX" or (model in _GREY and first.samplesperpixel > 2)
    planes = len(pages) == 1 and layered and (first.samplesperpixel == stack or no_colours)
    if first.samplesperpixel > 4 and not planes:
        raise InputError(f"{path}: pixels of shape {first.shape} are neither grey nor RGB")
    palette = model == PHOTOMETRIC.PALETTE and first.colormap is not None
    channels = 3 if palette or (first.samplesperpixel > 2 and not planes) else 1
    dtype = np.dtype(np.uint16 if palette else np.uint8 if first.dtype == bool else first.dtype)

    def decode(number: int, out: np.ndarray | None) -> np.ndarray:
        page = pages[0 if planes else number]
        if (page.shape, page.dtype, page.photometric) != (first.shape, first.dtype, model):
            raise InputError(
                f"{path}: page {number + 1} is {page.shape} {page.dtype}, "
                f"but page 1 is {first.shape} {first.dtype}"
            )
        if max(np.add(page.dataoffsets, page.databytecounts)) > tiff.filehandle.size:
            raise InputError(f"{path}: the TIFF is truncated")
        as_stored = page.axes != "SYX" and page.dtype == dtype and page.samplesperpixel == channels
        if out is not None and as_stored and model != PHOTOMETRIC.MINISWHITE:
            page.asarray(out=out.reshape(page.shape), maxworkers=1)
            return out
        pixels = _pixels(page)
        return pixels[..., number] if planes else pixels

    curve = profile_curve(first.iccprofile) if first.iccprofile else None
    orientation = int(first.tags.valueof(ORIENTATION_TAG, 1))
    count = first.samplesperpixel if planes else len(pages)
    return Header(
        "TIFF", first.imagelength, first.imagewidth, channels, dtype, curve, orientation, count
    ), decode


def _pixels(page: TiffPage) -> np.ndarray:
    pixels = page.asarray()
    if page.axes == "SYX":
        pixels = np.moveaxis(pixels, 0, -1)
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        pixels = page.colormap.T.take(pixels, axis=0)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels = ~pixels
    return pixels * np.uint8(255) if pixels.dtype == bool else pixels
