"""What goes into one scale of the network, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class Level:
    """The photo at one scale."""

    image: Tensor  # (B, 3, H, W), linear, zero outside the mask
    mask: Tensor  # (B, 1, H, W), the share of each pixel that is inside

    @property
    def size(self) -> tuple[int, int]:
        return self.image.shape[2], self.image.shape[3]

    def resized(self, size: tuple[int, int]) -> "Level":
        """Pixels on the mask's edge take the mean of what is inside, so that they do not darken."""
        if size == self.size:
            return self
        mask = resize(self.mask, size)
        return Level(resize(self.image * self.mask, size) / mask.clamp(min=1e-4), mask)


@dataclass(frozen=True)
class Estimate:
    """One scale's result. Lights are radiance."""

    reflectance: Tensor  # (B, 3, H, W)
    normals: Tensor  # (B, 3, H, W)
    global_sh: Tensor  # (B, 27)
    local_sh: Tensor | None  # (B, 27, h, w); the coarsest scale has none
    sh_shading: Tensor  # (B, 3, H, W): the normals under both lights
    log_shading: Tensor  # (B, 3, H, W): the shading that leaves the reflectance, image / reflectance


def resize(maps: Tensor, size: Sequence[int]) -> Tensor:
    """Bilinear resampling, which averages where it shrinks."""
    height, width = maps.shape[-2:]
    if (height, width) == tuple(size):
        return maps
    if height % size[0] == 0 and width % size[1] == 0:
        return F.avg_pool2d(maps, (height // size[0], width // size[1]))
    return F.interpolate(maps, tuple(size), mode="bilinear", antialias=height > size[0] or width > size[1])
