"""The files of a decomposition."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fastps.intrinsic.arrays import channels_last, planar
from fastps.intrinsic.decomposition import Decomposition
from fastps.io.decompositions import encode_lighting
from fastps.io.preview import contact_sheet, picture_of_light, picture_of_normals, preview_window, white_level
from fastps.io.results import write_result
from fastps.io.selection import DECOMPOSITION_FILES, select_files
from fastps.ops.sh import sh_shade

FILES = DECOMPOSITION_FILES
_SPHERES = 12  # local lights along the longer side


def write_decomposition(
    folder: Path,
    parts: Decomposition[np.ndarray],
    report: Mapping[str, Any],
    outputs: Iterable[str] = FILES,
    *,
    threads: int | None = None,
) -> dict[str, Any]:
    """Write the files that `outputs` names, and return the report, to which `report` adds."""

    def content(file: str) -> np.ndarray | bytes:
        if file == "lighting.npz":
            return encode_lighting(parts.global_sh, parts.local_sh)
        return preview(parts) if file == "preview.png" else getattr(parts, Path(file).stem)

    height, width = parts.normals.shape[:2]
    facts = {**report, "width": width, "height": height, "global_sh": parts.global_sh.tolist()}
    files = {file: content(file) for file in select_files(outputs, FILES)}
    return write_result(folder, files, facts, threads=threads)


def preview(parts: Decomposition[np.ndarray]) -> np.ndarray:
    """The photo and its parts, with the lights drawn on white spheres."""
    window = preview_window(parts.shading[..., 0] > 0)
    reflectance, shading, normals = (
        maps[window] for maps in (parts.reflectance, parts.shading, parts.normals)
    )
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
        for centre, span, lights, pixels in zip(
            centres, window, parts.local_sh.shape, parts.shading.shape, strict=False
        )
    )
    local = (parts.global_sh + parts.local_sh[np.ix_(rows, columns)]) * inside[np.ix_(*centres)][..., None]
    return contact_sheet(
        {
            "photo": picture_of_light(reflectance * shading),
            "reflectance": picture_of_light(reflectance, white=1),
            "shading": picture_of_light(shading, white),
            "normals": picture_of_normals(normals),
            "global light": picture_of_light(_spheres(parts.global_sh[None, None], height, width)),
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
