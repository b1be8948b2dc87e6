"""Paint and relief: a ground colour or texture under two layers of ink, on a bumpy surface."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from fastps.synth.intrinsic import patterns
from fastps.synth.intrinsic.layouts import MATERIALS
from fastps.synth.intrinsic.planes import apply_matrix, dot, look_up
from fastps.synth.intrinsic.surfaces import Surfaces
from fastps.synth.random import Random
from fastps.vectors import unit


@dataclass(frozen=True)
class Finish:
    reflectance: Tensor  # (B, 3, H, W)
    normals: Tensor  # (B, 3, H, W)
    openness: Tensor  # (B, 1, H, W): the share of light that reaches into the relief's crevices
    gloss: Tensor  # (B, 1, H, W)


def finish(random: Random, surfaces: Surfaces, textures: Tensor | None, indoors: bool) -> Finish:
    """Give every material a random look. `textures` are (N, 3, h, w) reflectances."""
    scenes = len(surfaces.mask)
    count = scenes * MATERIALS
    coordinates = apply_matrix(surfaces.tangents, surfaces.position) / surfaces.reach

    def spread(values: Tensor) -> Tensor:
        return look_up(values, surfaces.material)

    def sometimes(values: Tensor, chance: float) -> Tensor:
        return values * random.chance(count, 1, of=chance)

    def sample(tiles: Tensor, smallest: float, largest: float) -> tuple[Tensor, Tensor]:
        """Each material's own tile, of a width in view widths between the two given, and its (cos, sin)."""
        angle = sometimes(random.uniform(count, 1, high=2 * math.pi), 0.3 if indoors else 0.8)
        angle = angle + random.integers(count, 1, below=4) * (math.pi / 2)
        turn = torch.cat([angle.cos(), angle.sin()], 1) / random.log_uniform(
            count, 1, low=smallest, high=largest
        )
        layer = (2 * random.integers(count, 1, below=len(tiles)) + 1) / len(tiles) - 1
        table = spread(torch.cat([turn, random.uniform(count, 2, low=-1, high=1), layer], 1))
        (cos, sin, x, y, z), (u, v) = table.unbind(1), coordinates.unbind(1)
        grid = torch.stack([(x + cos * u + sin * v) % 2 - 1, (y + cos * v - sin * u) % 2 - 1, z], -1)
        volume = tiles.transpose(0, 1)[None]
        values = F.grid_sample(volume, grid[None], padding_mode="border", align_corners=False)
        return values[0].transpose(0, 1), table[:, :2]

    grounds = patterns.mottles(random, 2 * scenes)
    if textures is not None:
        chosen = textures[random.integers(8 * scenes, below=len(textures))].float()
        grounds = torch.cat(
            [grounds, F.interpolate(chosen, grounds.shape[-2:], mode="bicubic").clamp(0.005, 1)]
        )
    mean = grounds.mean((2, 3), keepdim=True)
    # Half of the tiles keep their own hue; the others take the material's.
    grounds = (
        grounds / mean.where(random.chance(len(mean), 1, 1, 1, of=0.5), mean.mean(1, keepdim=True))
    ).log()
    contrast = sometimes(random.uniform(count, 1, low=0.3, high=1.4), 0.6 if indoors else 0.35)
    ground = _colours(random, count, muted=indoors)
    reflectance = spread(ground) * (sample(grounds, 0.25, 1.5)[0] * spread(contrast)).exp()

    inks = patterns.ink(random, scenes)
    for chance in (0.45, 0.3) if indoors else (0.8, 0.6, 0.4):
        tone = (
            ground * (random.normal(count, 1, mean=-0.6, std=1.1) + random.normal(count, 3, std=0.12)).exp()
        )
        colour = _colours(random, count, muted=False).where(
            random.chance(count, 1, of=0.7), tone.clamp(0.01, 0.95)
        )
        sharpness = random.log_uniform(count, 1, low=0.6, high=4.0)
        sharpness = sharpness - sometimes(0.88 * sharpness, 0.12)  # sprayed on
        opacity = sometimes(random.uniform(count, 1, low=0.5, high=2.0).clamp(max=1), chance)
        cover = (sample(inks, 0.35, 1.8)[0] * spread(sharpness) + 0.5).clamp_(0, 1)
        reflectance = reflectance.lerp(spread(colour), cover * spread(opacity))

    relief, turn = sample(patterns.reliefs(random, scenes, inks), 0.35, 2.0)
    relief = relief * spread(
        sometimes(random.log_uniform(count, 1, low=0.03, high=0.35), 0.3 if indoors else 0.6)
    )
    (cos, sin), (along, across, crevice) = unit(turn).split(1, 1), relief.split(1, 1)
    slope = surfaces.tangents[:, 0] * (cos * along - sin * across)
    slope = slope + surfaces.tangents[:, 1] * (sin * along + cos * across)
    normals = unit(surfaces.normals * (1 + dot(slope, surfaces.normals)) - slope)
    gloss = spread(sometimes(random.log_uniform(count, 1, low=0.1, high=1.5), 0.25 if indoors else 0.15))
    return Finish(reflectance.clamp_(0.004, 1), normals, (-1.5 * crevice).exp(), gloss)


def _colours(random: Random, count: int, muted: bool) -> Tensor:
    saturation = random.uniform(count, 1) ** (2.5 if muted else 1.3) * 1.5
    hue = random.normal(count, 3) + torch.linspace(
        0.4, -0.4, 3, device=random.device
    )  # warm ones are commoner
    # Inks and dark paints are spread evenly in the logarithm, light materials evenly in the value.
    dark = random.log_uniform(count, 1, low=0.025, high=0.4)
    value = dark.where(random.chance(count, 1, of=0.4), random.uniform(count, 1, low=0.2, high=0.9))
    return (value * ((hue - hue.amax(1, keepdim=True)) * saturation).exp()).clamp(min=0.01)
