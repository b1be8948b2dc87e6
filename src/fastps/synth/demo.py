"""The capture that `fastps demo` renders."""

from dataclasses import dataclass

import numpy as np
import torch

from fastps.synth.random import Random
from fastps.synth.stereo import camera, rigs
from fastps.synth.stereo.generator import furnish, pixel_grid
from fastps.synth.stereo.render import SURVEY, render
from fastps.synth.stereo.shapes import random_shape

_GOLDEN_ANGLE = 2.399963


@dataclass(frozen=True)
class RenderedCapture:
    images: np.ndarray  # (K, H, W, 3), linear float32
    lights: np.ndarray  # (K, 3)
    mask: np.ndarray  # (H, W), bool
    normals: np.ndarray  # (H, W, 3), zero outside the mask


def demo_capture(size: int = 320, lights: int = 12, seed: int = 21) -> RenderedCapture:
    """One whole generated scene, under a spiral of lights up to 53 degrees off axis."""
    random = Random(seed)
    order = torch.arange(lights) + 0.5
    radius, azimuth = 0.8 * (order / lights).sqrt(), order * _GOLDEN_ANGLE
    directions = rigs.from_plane(radius * azimuth.cos(), radius * azimuth.sin())

    pixel, realism = torch.full((1, 1, 1), 2 / size), torch.ones(1, 1, 1)
    scene = furnish(
        random, random_shape(random, 1), pixel * pixel_grid(size, random.device), pixel, realism == 0
    )
    radiance = render(random, scene, directions[None], realism) * scene.mask[:, None]
    images = camera.record(random, radiance * (0.15 * scene.mask.float().mean() / radiance.mean()), realism)

    def picture(values: torch.Tensor) -> np.ndarray:
        shown = (values[0] * scene.mask[0])[..., SURVEY * SURVEY :].unflatten(-1, (size, size))
        return shown.movedim(-3, -1).contiguous().numpy()

    return RenderedCapture(
        picture(images), directions.numpy(), picture(scene.mask)[..., 0], picture(scene.normals)
    )
