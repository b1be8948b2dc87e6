"""The generator of scenes."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from fastps.synth.intrinsic import layouts
from fastps.synth.intrinsic.assets import Assets
from fastps.synth.intrinsic.lighting import illuminate
from fastps.synth.intrinsic.materials import finish
from fastps.synth.intrinsic.planes import apply_matrix, mean_inside
from fastps.synth.intrinsic.shapes import Shapes
from fastps.synth.intrinsic.surfaces import visible_surfaces
from fastps.synth.random import Random
from fastps.vectors import unit

_OVERSAMPLING = 4 / 3


@dataclass(frozen=True)
class Scenes:
    """Square, linear views with their truth. All of it is zero outside the mask."""

    reflectance: Tensor  # (B, 3, H, W)
    shading: Tensor  # (B, 3, H, W), with a mean of one
    normals: Tensor  # (B, 3, H, W), in the camera's axes
    mask: Tensor  # (B, 1, H, W), zero or one

    @property
    def image(self) -> Tensor:
        return self.reflectance * self.shading

    @classmethod
    def from_layers(cls, layers: Tensor) -> "Scenes":
        """From resampled `layers()`. Pixels that the surface does not fill are left out."""
        image, shading, normals, cover = layers.split(3, 1)
        mask = (cover > 0.9).float()
        shading = shading.clamp(min=1e-5)
        level = mean_inside(shading, mask).mean(1, keepdim=True).clamp(min=1e-5)
        return cls(image / shading * mask, shading / level * mask, unit(normals) * mask, mask)

    def layers(self) -> Tensor:
        """(B, 10, H, W) quantities that mix linearly when pixels are averaged."""
        return torch.cat([self.image, self.shading, self.normals, self.mask], 1)


class SceneGenerator:
    """Renders scenes on the device of `random`, which also seeds its library of shapes."""

    def __init__(self, random: Random, assets: Assets | None = None, variety: int = 32) -> None:
        self.assets = (assets or Assets()).to(random.device)
        self.shapes = Shapes(random, variety, self.assets.meshes)

    def objects(self, random: Random, count: int, size: int) -> Scenes:
        """Single objects, each with its mask."""
        return self._render(random, layouts.objects(random, self.shapes, count), size)

    def rooms(self, random: Random, count: int, size: int) -> Scenes:
        """Furnished rooms."""
        return self._render(random, layouts.rooms(random, self.shapes, count), size)

    def _render(self, random: Random, layout: layouts.Layout, size: int) -> Scenes:
        surfaces = visible_surfaces(random, layout, round(size * _OVERSAMPLING))
        painted = finish(random, surfaces, self.assets.textures, layout.indoors)
        shading = illuminate(random, layout, surfaces, painted, self.assets.environments)
        normals = apply_matrix(layout.camera.axes, painted.normals)
        layers = Scenes(painted.reflectance, shading, normals, surfaces.mask).layers()
        layers = layers.where(surfaces.mask > 0, 0)
        return Scenes.from_layers(F.interpolate(layers, (size, size), mode="bilinear", antialias=True))
