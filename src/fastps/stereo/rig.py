"""A rig's lights, distant or near, in the forms that the kernels take."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastps.arrays.arguments import as_numbers
from fastps.io.lights.checks import unit_lights
from fastps.io.lights.near import NearLights

Size = tuple[int, int]


class Rig:
    """Never changed once made, so that captures and threads can share it."""

    @torch.inference_mode(False)
    def __init__(self, directions: np.ndarray, near: NearLights | None = None) -> None:
        self.directions = directions  # (K, 3) unit vectors; from the centre, if the lights are near
        self.near = near
        exact = directions.astype(np.float64)  # a rig's condition is bounded, so squaring it is safe
        self.lights = torch.from_numpy(exact.astype(np.float32))
        self.inverse = torch.from_numpy((exact @ np.linalg.inv(exact.T @ exact)).astype(np.float32))

    def __len__(self) -> int:
        return len(self.directions)

    @property
    def distant(self) -> "Rig":
        """The rig as the centre of the surface sees it."""
        return self if self.near is None else Rig(self.directions)

    def select(self, kept: Sequence[int]) -> "Rig":
        return as_rig(self.directions[kept] if self.near is None else self.near.select(kept))

    def positions(self, size: Size) -> Tensor:
        """(K, 3) places of near lights, in pixels from the centre of the first pixel of frames of `size`."""
        assert self.near is not None
        centre = np.array([(size[1] - 1) / 2, -(size[0] - 1) / 2, 0])
        return torch.from_numpy(
            (self.near.positions / np.float64(self.near.pixel_size) + centre).astype("f4")
        )

    def toward(self, size: Size, rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
        """(K, 3, ...) unit vectors toward the lights, and their (K, ...) distances in pixels if near.

        `rows` and `columns` have one number of axes and broadcast. Distant lights get those axes of length 1.
        """
        axes = (..., *[None] * rows.ndim)
        if self.near is None:
            lights = self.lights.to(rows.device)[axes]
            return lights, torch.ones_like(lights[:, 0])
        x, y, z = self.positions(size).to(rows.device)[axes].unbind(1)
        x, y = x - columns, y + rows
        distance = (x * x + (y * y + z * z)).sqrt_()
        directions = distance.new_empty(len(self), 3, *distance.shape[1:])
        for axis, part in enumerate((x, y, z)):
            torch.div(part, distance, out=directions[:, axis])
        return directions, distance


def as_rig(lights: Any) -> Rig:
    """The rig of (K, 3) directions of any length, or of NearLights. Equal directions share one."""
    if isinstance(lights, NearLights):
        return Rig(lights.directions, lights)
    values = as_numbers(lights, "lights")
    return _distant_rig(values.tobytes(), values.shape)


@lru_cache(maxsize=64)
def _distant_rig(values: bytes, shape: tuple[int, ...]) -> Rig:
    directions = unit_lights(np.frombuffer(values).reshape(shape), "lights")
    directions.flags.writeable = False
    return Rig(directions)
