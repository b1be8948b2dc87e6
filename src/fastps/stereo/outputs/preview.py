"""A reconstruction's contact sheet, gathered from its bands as they pass."""

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from fastps.io.captures.capture import Capture
from fastps.io.preview import (
    contact_sheet,
    picture_of_levels,
    picture_of_light,
    picture_of_normals,
    preview_window,
    thinned,
)

if TYPE_CHECKING:
    from fastps.stereo.reconstruction import Reconstruction

_ERROR_LIMIT = 30  # degrees, the top of the colour scale
_FLAT_SPREAD = 0.08  # of the shading; less than this is stretched toward it
_RAKING_LIGHT = np.array([-0.55, 0.55, 0.63], np.float32)  # the eye reads relief as lit from the top left


class Preview:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._rows, self._columns = preview_window(capture.mask)
        self._mask = thinned(capture.mask, self._rows, self._columns)
        self._parts: dict[str, list[np.ndarray]] = defaultdict(list)
        self._frame = 0

    def add(self, rows: slice, band: "Reconstruction[np.ndarray]") -> None:
        """Keep this band's share of the picture. Bands come from the top down."""
        start, stop, step = self._rows.start, self._rows.stop, self._rows.step
        if rows.start == 0:
            frontal = self._capture.lights[:, 2].copy()
            frontal[[suspect.index for suspect in band.suspect_frames]] = -np.inf
            self._frame = int(frontal.argmax())
        first = start if start >= rows.start else rows.start + (start - rows.start) % step
        if first >= min(stop, rows.stop):
            return
        within = slice(first - rows.start, stop - rows.start, step)
        maps = {
            "frame": self._capture.stored_images[self._frame, rows],
            "normals": band.normals,
            "albedo": band.albedo,
            "uncertainty": band.uncertainty,
        }
        for name, values in maps.items():
            if values is not None:
                self._parts[name].append(thinned(values, within, self._columns))

    def sheet(self, errors: np.ndarray | None, height: np.ndarray | None, unit: str) -> np.ndarray:
        """The picture, with panels for whole (H, W) maps of measured `errors` and `height`, if given."""
        maps = {name: np.concatenate(parts) if parts[1:] else parts[0] for name, parts in self._parts.items()}
        mask, capture = self._mask, self._capture
        panels = {
            f"frame {self._frame + 1} of {len(capture.lights)}": picture_of_light(
                capture.stored_curve.to_linear(maps["frame"])
            ),
            "normals": picture_of_normals(maps["normals"]),
            "albedo": picture_of_light(maps["albedo"]),
            **_shape_panel(maps["normals"], mask),
        }
        if "uncertainty" in maps:
            panels |= error_panel("expected error", maps["uncertainty"], mask)
        if errors is not None:
            panels |= error_panel("error", errors[self._rows, self._columns], mask)
        if height is not None:
            panels |= _height_panel(height[self._rows, self._columns], mask, unit)
        return contact_sheet(panels)


def error_panel(name: str, degrees: np.ndarray, mask: np.ndarray) -> dict[str, np.ndarray]:
    """A picture of angles, on the one scale that all previews share, under a caption that states it."""
    caption = f"{name}: blue 0°, red {_ERROR_LIMIT // 2}°, yellow {_ERROR_LIMIT}°"
    return {caption: picture_of_levels(degrees, mask, _ERROR_LIMIT)}


def _shape_panel(normals: np.ndarray, mask: np.ndarray) -> dict[str, np.ndarray]:
    """The surface in plaster. On a nearly flat one the contrast is raised, so that small defects show."""
    caption, facing = "shape, lit from the top left", normals.reshape(-1, 3) @ _RAKING_LIGHT
    sample = facing[::7][mask.ravel()[::7]]
    gain = int(min(_FLAT_SPREAD / max(float(sample.std()), 1e-6), 5)) if sample.size else 1
    if gain > 1:
        facing = ((facing - sample.mean()) * gain + _RAKING_LIGHT[2]).clip(-1, 1)
        caption += f", contrast x{gain}"
    shading = np.square(np.square(facing + 1)).reshape(mask.shape) * mask
    return {caption: picture_of_light(shading, white=16)}


def _height_panel(height: np.ndarray, mask: np.ndarray, unit: str) -> dict[str, np.ndarray]:
    low, high = np.quantile(height[mask], [0.005, 0.995]) if mask.any() else (0, 0)
    caption = f"height: blue {low:.3g}, yellow {high:.4g} {unit.replace('µ', 'u').replace('μ', 'u')}"
    return {caption: picture_of_levels(height - low, mask, float(high - low) or 1)}
