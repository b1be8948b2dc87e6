"""8-bit pictures for people to look at. Each picture is (H, W, 3) uint8."""

import math
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

import numpy as np

from fastps.io.curves import encode_srgb
from fastps.io.writers.encoding import quantize

PANEL = 512  # the most pixels along one picture of a contact sheet
_SMALL = 256  # smaller pictures are enlarged
_GAP, _CAPTION, _GROUND = 8, 26, 32
_LEVELS = 1 << 14  # of linear light; near black, each is a fifth of an sRGB step
# From dark blue through red to pale yellow. Lightness rises throughout, so it also reads in grey.
_HEAT = np.array([(20, 24, 82), (104, 40, 140), (200, 60, 90), (248, 146, 40), (255, 250, 190)])


def picture_of_normals(normals: np.ndarray) -> np.ndarray:
    """x, y, z as red, green, blue; black where the normal is zero."""
    scaled = np.multiply(normals, 127.5, dtype=np.float32)
    present = np.abs(scaled).reshape(-1, 3) @ np.ones(3, np.float32) > 0
    scaled += 128
    picture = scaled.clip(0, 255, out=scaled).astype(np.uint8, order="C")
    _pixels(picture)[~present.reshape(picture.shape[:2])] = bytes(3)
    return picture


def picture_of_light(linear: np.ndarray, white: float | None = None) -> np.ndarray:
    """Linear (H, W) or (H, W, C) values in sRGB. `white` defaults to a level that clips only highlights."""
    levels = np.multiply(linear, (_LEVELS - 1) / (white or white_level(linear)), dtype=np.float32)
    levels.clip(0, _LEVELS - 1, out=levels)
    with np.errstate(invalid="ignore"):  # NaN, which a float frame may hold, comes out black
        indices = levels.astype(np.uint16)
    if linear.shape[2:] == (3,):
        return _srgb_table().take(indices, mode="wrap")
    return _looked_up(_srgb_greys(), indices.reshape(linear.shape[:2]))


def white_level(linear: np.ndarray) -> float:
    """The level that 1% of the lit values exceed, judged by a sample."""
    step = max(math.isqrt(linear.shape[0] * linear.shape[1] // 4096), 1)
    for sample in linear[::step, ::step], linear:
        lit = sample[(sample > 1e-30) & (sample < np.inf)]
        if lit.size:
            rank = math.ceil(0.99 * (lit.size - 1))
            return float(np.partition(lit, rank)[rank])
    return 1.0


def picture_of_levels(values: np.ndarray, mask: np.ndarray, limit: float) -> np.ndarray:
    """(H, W) values from dark blue at zero to pale yellow at `limit`; black outside the mask."""
    return _looked_up(_heat_table(), (quantize(values / limit) + np.uint16(1)) * mask)


def preview_window(mask: np.ndarray) -> tuple[slice, slice]:
    """Slices that frame the mask and thin a large image, so that a preview's cost does not grow with it."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    if not len(rows):
        rows, columns = np.arange(mask.shape[0]), np.arange(mask.shape[1])
    extent = int(max(rows[-1] - rows[0], columns[-1] - columns[0])) + 1
    margin, step = extent // 32, math.ceil(extent / PANEL)
    top, left = (max(int(found[0]) - margin, 0) for found in (rows, columns))
    return (
        slice(top, min(int(rows[-1]) + 1 + margin, mask.shape[0]), step),
        slice(left, min(int(columns[-1]) + 1 + margin, mask.shape[1]), step),
    )


def thinned(image: np.ndarray, rows: slice, columns: slice) -> np.ndarray:
    """A contiguous copy of `image[rows, columns]`."""
    if image.ndim == 2 or image.strides[2] != image.itemsize:
        return image[rows, columns].copy()
    picked = _pixels(image)[rows, columns].copy()
    return picked.view(image.dtype).reshape(*picked.shape, image.shape[2])


def contact_sheet(pictures: Mapping[str, np.ndarray]) -> np.ndarray:
    """Pictures of one shape, laid out in a grid under their captions."""
    shape = next(iter(pictures.values())).shape[:2]
    zoom = math.ceil(_SMALL / max(shape))
    height, width = (side * zoom for side in shape)
    columns = len(pictures) if len(pictures) <= 3 else math.ceil(math.sqrt(len(pictures)))
    rows = math.ceil(len(pictures) / columns)
    captions = [_lettering(caption) for caption in pictures]
    cell_width = max(width, *(caption.shape[1] for caption in captions)) + _GAP
    cell_height = height + _CAPTION + _GAP
    sheet = np.full((rows * cell_height, columns * cell_width + _GAP, 3), _GROUND, np.uint8)
    for index, (caption, picture) in enumerate(zip(captions, pictures.values(), strict=True)):
        cell = sheet[index // columns * cell_height :, _GAP + index % columns * cell_width :]
        cell[:_CAPTION, : caption.shape[1]] = caption
        panel = picture.repeat(zoom, axis=1).repeat(zoom, axis=0) if zoom > 1 else picture
        cell[_CAPTION : _CAPTION + height, :width] = panel
    return sheet


def _pixels(image: np.ndarray) -> np.ndarray:
    """A (H, W) view of (H, W, C) with one item a pixel, which NumPy moves far faster than C short rows."""
    return image.view(f"V{image.shape[2] * image.itemsize}")[..., 0]


def _looked_up(colours: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return colours.take(indices, axis=0, mode="wrap")  # "wrap" is the mode that checks least


@cache
def _srgb_table() -> np.ndarray:
    return quantize(encode_srgb((np.arange(_LEVELS) + 0.5) / (_LEVELS - 1)))


@cache
def _srgb_greys() -> np.ndarray:
    return _srgb_table()[:, None].repeat(3, axis=1)


@cache
def _heat_table() -> np.ndarray:
    """Black, then 256 colours."""
    stops = np.linspace(1, 256, len(_HEAT))
    channels = [np.interp(np.arange(257), stops, channel, left=0) for channel in _HEAT.T]
    return np.stack(channels, axis=1).astype(np.uint8)


@lru_cache(maxsize=64)
def _lettering(caption: str) -> np.ndarray:
    from PIL import Image, ImageDraw

    strip = Image.new("RGB", (math.ceil(_font().getlength(caption)) + 1, _CAPTION), (_GROUND,) * 3)
    ImageDraw.Draw(strip).text((0, 5), caption, fill=(230, 230, 230), font=_font())
    return np.asarray(strip)


@cache
def _font() -> Any:
    from PIL import ImageFont

    return ImageFont.load_default(14)
