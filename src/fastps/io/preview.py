"""8-bit pictures for people to look at. Each function returns (H, W, 3) uint8."""

import math
from collections.abc import Mapping

import numpy as np

from fastps.io.curves import encode_srgb
from fastps.io.encoding import quantize

PANEL = 512  # the longer side of one picture on a contact sheet
_GAP, _CAPTION = 8, 26
# From dark blue through red to pale yellow. Lightness rises throughout, so it also reads in grey.
_HEAT = np.array([(20, 24, 82), (104, 40, 140), (200, 60, 90), (248, 146, 40), (255, 250, 190)])


def picture_of_normals(normals: np.ndarray) -> np.ndarray:
    """x, y, z as red, green, blue; black where the normal is zero."""
    return quantize((normals + 1) / 2) * normals.any(axis=2, keepdims=True)


def picture_of_light(linear: np.ndarray, white: float | None = None) -> np.ndarray:
    """Linear (H, W) or (H, W, C) values in sRGB. `white` defaults to a level that clips only highlights."""
    linear = np.nan_to_num(np.atleast_3d(linear), posinf=0)
    if white is None:
        lit = linear[linear > 0]
        white = float(np.quantile(lit, 0.99)) if lit.size else 1.0
    return np.broadcast_to(quantize(encode_srgb(linear / white)), (*linear.shape[:2], 3))


def picture_of_errors(errors: np.ndarray, mask: np.ndarray, limit: float) -> np.ndarray:
    """(H, W) values from dark blue at zero to pale yellow at `limit`; black outside the mask."""
    stops = np.linspace(0, 255, len(_HEAT))
    colours = np.stack([np.interp(np.arange(256), stops, channel) for channel in _HEAT.T], axis=1)
    return colours.astype(np.uint8)[quantize(errors / limit)] * mask[..., None]


def preview_window(mask: np.ndarray) -> tuple[slice, slice]:
    """Slices that frame the mask and thin a large image, so that a preview's cost does not grow with it."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    extent = max(rows[-1] - rows[0], columns[-1] - columns[0]) + 1
    margin, step = extent // 32, max(1, extent // PANEL)
    return (
        slice(max(rows[0] - margin, 0), rows[-1] + 1 + margin, step),
        slice(max(columns[0] - margin, 0), columns[-1] + 1 + margin, step),
    )


def contact_sheet(pictures: Mapping[str, np.ndarray]) -> np.ndarray:
    """Pictures of one shape, scaled to one size and laid out in a grid under their captions."""
    from PIL import Image, ImageDraw, ImageFont

    shape = next(iter(pictures.values())).shape[:2]
    height, width = (max(1, round(side * PANEL / max(shape))) for side in shape)
    columns = len(pictures) if len(pictures) <= 3 else math.ceil(math.sqrt(len(pictures)))
    rows = math.ceil(len(pictures) / columns)
    cell_width, cell_height = max(width, PANEL // 2) + _GAP, height + _CAPTION + _GAP
    sheet = Image.new("RGB", (columns * cell_width + _GAP, rows * cell_height), (32, 32, 32))
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    for index, (caption, picture) in enumerate(pictures.items()):
        left, top = _GAP + index % columns * cell_width, index // columns * cell_height
        pen.text((left, top + 5), caption, fill=(230, 230, 230), font=font)
        panel = Image.fromarray(picture).resize((width, height), Image.Resampling.BILINEAR)
        sheet.paste(panel, (left, top + _CAPTION))
    return np.asarray(sheet)
