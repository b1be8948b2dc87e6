"""What every photometric stereo method looks like from outside."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from fastps.stereo.frames import Frames

Progress = Callable[[float], None]
"""Told the finished share of the work, from 0 to 1."""


@dataclass(frozen=True)
class Estimate:
    """A method's answer, as float32 on the frames' device. Values outside the mask are ignored."""

    normals: Tensor  # (3, H, W)
    uncertainty: Tensor | None = None  # (H, W), the expected error in degrees
    gains: Tensor | None = None  # (K,), how much brighter each light was than stated


class Solver(Protocol):
    """A method, built once for a rig and called once for each capture."""

    def __call__(self, frames: Frames, mask: Tensor, progress: Progress) -> Estimate:
        """Estimate the normals wherever the (H, W) boolean `mask` is set."""
