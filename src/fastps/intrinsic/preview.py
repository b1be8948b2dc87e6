"""A decomposition's contact sheet."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fastps.intrinsic.arrays import channels_last, planar
from fastps.intrinsic.decomposition import Decomposition
from fastps.io.preview import contact_sheet, picture_of_light, picture_of_normals, preview_window, white_level
from fastps.ops.sh import sh_shade

_SPHERES = 12  # local lights along the longer side


def preview(parts: Decomposition[np.ndarray]) -> np.ndarray:
    """The photo and its parts, with the lights drawn on white spheres."""
    window = preview_window(parts.shading[..., 0] > 0)
    maps = [each[window] for each in (parts.reflectance, parts.shading, parts.normals)]
    return sheet(maps, window, parts.shading.shape[:2], parts.global_sh, parts.local_sh)


def sheet(
    maps: Sequence[np.ndarray],
    window: tuple[slice, slice],
    size: tuple[int, ...],
    global_sh: np.ndarray,
    local_sh: np.ndarray,
) -> np.ndarray:
    """The same from reflectance, shading and normals in a `window` of a photo of this `size`."""
    reflectance, shading, normals = maps
    inside = shading[..., 0] > 0
    white = white_level(shading)
    height, width = inside.shape

    # Each sphere takes the light at the middle of its cell, found in the photo and then in the light's grid.
    counts = (max(round(side / max(height, width) * _SPHERES), 1) for side in inside.shape)
    centres = [
        ((np.arange(count) + 0.5) / count * side).astype(int)
        for count, side in zip(counts, inside.shape, strict=True)
    ]
    rows, columns = (
        (span.start + span.step * centre) * lights // pixels
        for centre, span, lights, pixels in zip(centres, window, local_sh.shape, size, strict=False)
    )
    local = (global_sh + local_sh[np.ix_(rows, columns)]) * inside[np.ix_(*centres)][..., None]
    return contact_sheet(
        {
            "photo": picture_of_light(reflectance * shading),
            "reflectance": picture_of_light(reflectance, white=1),
            "shading": picture_of_light(shading, white),
            "normals": picture_of_normals(normals),
            "global light": picture_of_light(_spheres(global_sh[None, None], height, width)),
            "global + local light": picture_of_light(_spheres(local, height, width), white),
        }
    )


def _spheres(lights: np.ndarray, height: int, width: int) -> np.ndarray:
    """A (height, width, 3) picture with one sphere for each of (rows, columns, 27) lights."""
    rows, columns = lights.shape[:2]
    radius = 0.48 * min(height / rows, width / columns)

    def offsets(pixels: int, cells: int) -> Tensor:
        cell = pixels / cells
        return ((torch.arange(pixels) + 0.5) % cell - cell / 2) / radius

    y, x = torch.meshgrid(-offsets(height, rows), offsets(width, columns), indexing="ij")
    z = (1 - x * x - y * y).clamp(min=0).sqrt()
    per_pixel = F.interpolate(planar(lights), (height, width), mode="nearest-exact")
    return channels_last(sh_shade(torch.stack([x, y, z])[None], local_sh=per_pixel) * (z > 0)).numpy()
