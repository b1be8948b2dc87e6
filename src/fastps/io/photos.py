"""Reading single photos, upright and with their masks."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fastps.errors import InputError
from fastps.io.captures.names import PHOTO_SUFFIXES
from fastps.io.curves import Curve, full_scale
from fastps.io.images import mask_of, read_image, upright


@dataclass(frozen=True)
class Photo:
    pixels: np.ndarray  # (H, W, 1) or (H, W, 3), in the stored type
    curve: Curve
    mask: np.ndarray | None  # (H, W), bool

    def linear(self) -> np.ndarray:
        return self.curve.to_linear(self.pixels)

    def __str__(self) -> str:
        height, width, channels = self.pixels.shape
        colour = "colour" if channels == 3 else "grey"
        masked = "" if self.mask is None else ", masked"
        return f"{width} x {height}, {self.pixels.dtype} {colour}, read as {self.curve}{masked}"


def read_photo(path: Path, *, mask: Path | None = None, curve: Curve | None = None) -> Photo:
    """A photo as a viewer shows it. Its mask is the `mask` file, else its opaque part, else none."""
    image = read_image(path)
    pixels = upright(image.pixels, image.orientation)
    inside = None
    if mask is not None:
        drawn = read_image(mask)
        inside = upright(mask_of(drawn), drawn.orientation)
        if inside.shape != pixels.shape[:2]:
            raise InputError(
                f"{mask}: the mask is {inside.shape[1]} x {inside.shape[0]}, "
                f"but {path} is {pixels.shape[1]} x {pixels.shape[0]} when upright"
            )
    elif image.alpha is not None:
        inside = upright(image.alpha > full_scale(image.alpha.dtype) / 2, image.orientation)
    if inside is not None and not inside.any():
        raise InputError(f"{mask}: the mask is empty" if mask else f"{path}: the whole photo is transparent")
    return Photo(pixels, curve or image.curve(photo=True), None if inside is None or inside.all() else inside)


def photos_in(folder: Path) -> list[Path]:
    """The visible photos directly in a folder, sorted; none if it is no folder."""
    return sorted(p for p in folder.glob("[!.]*") if p.suffix.lower() in PHOTO_SUFFIXES and not p.is_dir())
