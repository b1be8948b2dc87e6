"""The picture by which people check a calibration."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fastps.io.curves import encode_srgb
from fastps.io.writers.encoding import quantize
from fastps.stereo.calibration.circles import Circle

_TILE, _CAPTION = 192, 22
_GREEN, _RED = (40, 220, 90), (255, 70, 60)


def check_picture(
    balls: np.ndarray, circle: Circle, highlights: np.ndarray, found: np.ndarray, names: Sequence[str]
) -> np.ndarray:
    """(H, W, 3) uint8: all (K, h, w) balls in one, then each, with the outline and the highlights marked."""
    tiles = [("all frames", balls.max(axis=0), highlights[found])]
    tiles += [
        (name, ball, highlights[[index]][found[[index]]])
        for index, (name, ball) in enumerate(zip(names, balls, strict=True))
    ]
    columns = math.ceil(math.sqrt(1.5 * len(tiles)))
    sheet = Image.new("RGB", (columns * _TILE, math.ceil(len(tiles) / columns) * (_TILE + _CAPTION)))
    pen, font, scale = ImageDraw.Draw(sheet), ImageFont.load_default(12), _TILE / balls.shape[1]
    for index, (name, ball, marks) in enumerate(tiles):
        left, top = index % columns * _TILE, index // columns * (_TILE + _CAPTION) + _CAPTION
        # Exposed for the dark ball and its outline, not for the highlight.
        white = max(4 * float(np.quantile(ball[::3, ::3], 0.9)), 0.02 * float(ball.max()), 1e-12)
        sheet.paste(Image.fromarray(quantize(encode_srgb(ball / white))).resize((_TILE, _TILE)), (left, top))
        centre, *spots = ((np.vstack([circle[:2], marks]) + 0.5) * scale - 0.5 + [left, top]).tolist()
        pen.circle(centre, circle.radius * scale, outline=_GREEN if spots else _RED)
        for x, y in spots:
            pen.line([x - 6, y, x + 6, y], fill=_RED)
            pen.line([x, y - 6, x, y + 6], fill=_RED)
        caption = name[-28:] if spots else f"none in {name[-20:]}"
        pen.text(
            (left + 4, top - 16),
            caption.encode(errors="replace").decode(),
            _RED if not spots else "white",
            font,
        )
    return np.asarray(sheet)
