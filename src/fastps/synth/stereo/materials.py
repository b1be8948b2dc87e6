"""Random materials, from chalk to polished metal, and how they reflect."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from fastps.synth.random import Random

PALETTE = 32


@dataclass(frozen=True)
class Materials:
    """Each field is (B, 1, P), or (B, 3, P) for the two colours."""

    diffuse: Tensor
    specular: Tensor
    roughness: Tensor
    tail: Tensor  # falloff exponent of the main lobe; 2 is GGX
    anisotropy: Tensor
    haze_roughness: Tensor
    haze: Tensor  # share of a second, broad lobe
    retro: Tensor  # backscatter of rough surfaces
    rim_loss: Tensor  # diffuse light lost to a smooth coat at grazing angles
    wrap: Tensor  # light carried past the terminator beneath the surface


def random_materials(random: Random, choice: Tensor, texture: Tensor, is_matte: Tensor) -> Materials:
    """Paint points from a palette. `choice` (B, 1, P) picks the entry, and `texture` (B, 5, P) varies it.

    Scenes marked `is_matte` (B, 1, 1) are Lambertian.
    """
    batch = len(choice)
    each = (batch, 1, PALETTE)
    is_real = ~is_matte
    is_metal = (random.uniform(*each) < random.uniform(batch, 1, 1, low=-0.3, high=0.9)) & is_real
    colour = (random.normal(batch, 3, PALETTE) * random.uniform(*each, high=0.9)).exp()
    colour = colour / colour.amax(1, keepdim=True)
    diffuse = torch.where(
        is_metal, random.log_uniform(*each, low=0.005, high=0.35), random.uniform(*each, low=0.17) ** 2
    )
    coat = random.uniform(*each, low=-0.015, high=0.1).clamp(min=0) * is_real
    metal = random.uniform(*each, low=0.15, high=0.95) * colour ** random.uniform(*each, high=1.2)
    columns = [
        diffuse * colour,
        torch.where(is_metal, metal, coat),
        random.uniform(*each, low=0.13, high=0.8) ** 2,
        random.uniform(*each, low=1.6, high=3.0),
        (random.normal(*each, std=0.6) * random.chance(*each, of=0.15)).exp(),
        random.uniform(*each, low=0.2, high=0.8),
        random.uniform(*each) ** 2 * 0.8,
        random.uniform(*each) ** 3 * is_real,
        random.uniform(*each, low=-0.5, high=0.9).clamp(min=0) * is_real,
        random.uniform(*each) ** 5 * 0.2 * is_real,
    ]
    palette = torch.cat(columns, 1)
    painted = palette.gather(2, choice.expand(-1, palette.shape[1], -1))
    diffuse, specular, roughness, *rest = painted.split([column.shape[1] for column in columns], 1)

    strength = random.uniform(batch, 4, 1) ** 2
    shade = texture[:, :1] * strength[:, :1] * 0.7 + texture[:, :3] * strength[:, 1:2] * 0.3
    specular = specular * (texture[:, 3:4] * strength[:, 2:3] * 0.5).exp()
    roughness = roughness * (texture[:, 4:] * strength[:, 3:] * 0.3).exp()
    return Materials((diffuse * shade.exp()).clamp(max=0.95), specular, roughness.clamp(0.015, 0.9), *rest)


def reflect(materials: Materials, normals: Tensor, lights: Tensor, view: Tensor) -> tuple[Tensor, Tensor]:
    """The (B, K, P) factors on the two colours, for (B, 3, P) normals and a (B, 1, 3) view."""
    half = F.normalize(lights + view, dim=-1)
    light_cosine = lights @ normals
    lit, seen = light_cosine.clamp(min=0), (view @ normals).clamp(min=0.02)
    phase = (lights * view).sum(-1, keepdim=True)

    # Oren-Nayar's backscatter, and Schlick's transmission through a coat.
    aligned = phase - light_cosine * seen
    backscatter = aligned / torch.where(aligned > 0, torch.maximum(lit, seen), 1.0)
    diffuse = ((light_cosine + materials.wrap) / (1 + materials.wrap)).clamp(min=0)
    diffuse = diffuse * (1 + 0.7 * materials.retro * backscatter).clamp(min=0.2)
    diffuse = diffuse * (1 - materials.rim_loss * (1 - lit) ** 4) * (1 - materials.rim_loss * (1 - seen) ** 5)

    tangent = F.normalize(torch.linalg.cross(normals, (view.mT + lights[:, :1].mT.roll(1, 1)), dim=1), dim=1)
    facing = (half @ normals).square()
    along = (half @ tangent).square()
    off_peak = (1 - facing).clamp(min=0)
    stretched = along / materials.anisotropy + (off_peak - along).clamp(min=0) * materials.anisotropy
    main = _lobe(facing, stretched, lit, seen, materials.roughness, materials.tail)
    haze = _lobe(facing, off_peak, lit, seen, materials.haze_roughness, 2.0)
    return diffuse, torch.lerp(main, haze, materials.haze) * lit


def _lobe(
    facing: Tensor, off_peak: Tensor, lit: Tensor, seen: Tensor, roughness: Tensor, tail: Tensor | float
) -> Tensor:
    """A generalised Trowbridge-Reitz distribution with Smith's masking."""
    squared = roughness**2
    distribution = (tail - 1) / squared * (facing + off_peak / squared) ** -tail
    light_term, view_term = (cosine + (squared + (1 - squared) * cosine**2).sqrt() for cosine in (lit, seen))
    return distribution / (light_term * view_term)
