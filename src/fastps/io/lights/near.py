"""Lights so near that their direction and strength change across the surface."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastps.errors import InputError
from fastps.io.lights.checks import as_rows, chosen_lights, unit_lights
from fastps.io.quantities import check_pixel_size

_MAX_SPAN = 10  # in distances of the farthest light, which then only grazes the view's edge


@dataclass(frozen=True, eq=False, init=False)
class NearLights:
    """K point lights above a surface that lies in the plane z = 0, seen straight on.

    The origin is the point at the centre of the image; x is right, y up, z toward the camera. A point at the
    distance d, seen from a light at the angle a off its axis, gets cos(a) ** falloff / d ** 2 of its light.

    Args:
        positions: (K, 3), in any unit.
        pixel_size: the width of a pixel on the surface, in the same unit.
        axes: (K, 3) or (3,), where each light points; by default they shine evenly all round.
        falloff: the exponent, one for all or (K,); 1 is a bare LED. It needs `axes`.

    Example:
        >>> len(NearLights([[80, 0, 100], [0, 80, 100], [-80, 0, 100], [0, -80, 100]], pixel_size=0.05))
        4
    """

    positions: np.ndarray  # (K, 3) float32
    pixel_size: float
    axes: np.ndarray | None  # (K, 3) float32, unit length
    falloff: np.ndarray  # (K,) float32; zero without axes

    def __init__(self, positions: Any, pixel_size: float, axes: Any = None, falloff: Any = None) -> None:
        positions = as_rows(positions, "positions")
        unit_lights(positions, "positions")
        if (positions[:, 2] <= 0).any():
            raise InputError("positions: every light must be above the surface, where z is positive")
        check_pixel_size(pixel_size)
        if axes is None and falloff is not None and np.any(falloff):
            raise InputError("falloff: give the lights' axes too")
        if falloff is None:
            falloff = 0 if axes is None else 1
        falloff = as_rows(falloff, "falloff", positions.shape[:1])
        if not (np.isfinite(falloff) & (falloff >= 0)).all():
            raise InputError("falloff: the exponents must be finite and not negative")
        if axes is not None:
            axes = as_rows(axes, "axes", positions.shape)
            if not (np.isfinite(axes).all() and ((axes * positions).sum(axis=1) < 0).all()):
                raise InputError("axes: each must point from its light toward the surface, as 0, 0, -1 does")
            axes = (axes / np.linalg.norm(axes, axis=1, keepdims=True)).astype(np.float32)
        vars(self).update(
            positions=positions.astype(np.float32),
            pixel_size=float(pixel_size),
            axes=axes,
            falloff=falloff.astype(np.float32),
        )

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def directions(self) -> np.ndarray:
        """(K, 3) unit vectors from the centre of the surface to each light."""
        return self.positions / np.linalg.norm(self.positions, axis=1, keepdims=True)

    def check_size(self, height: int, width: int) -> None:
        """Raise InputError if images of this size would dwarf the rig, as when its units are mixed."""
        span, reach = max(height, width) * self.pixel_size, np.linalg.norm(self.positions, axis=1).max()
        if span > _MAX_SPAN * reach:
            raise InputError(
                f"pixel size: {self.pixel_size:g} makes the view {span:g} across, but the lights are within "
                f"{reach:g} of its centre; give it in the unit of their positions"
            )

    def select(self, indices: Sequence[int] | np.ndarray | slice) -> "NearLights":
        """The rig of some of these lights."""
        chosen = chosen_lights(indices, len(self))
        axes = None if self.axes is None else self.axes[chosen]
        return NearLights(self.positions[chosen], self.pixel_size, axes, self.falloff[chosen])
