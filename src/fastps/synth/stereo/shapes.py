"""Random shapes: overlapping rounded bodies on a ground, with relief, as seen from above."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from fastps.synth.random import Random
from fastps.synth.stereo import fields

GRID = 96
BODIES = 5


@dataclass(frozen=True)
class Hits:
    """The visible surface at P points."""

    height: Tensor  # (B, 1, P)
    slope: Tensor  # (B, 2, P)
    part: Tensor  # (B, 1, P): 0 for the ground, then one number a body


def slope_to_normals(slope: Tensor) -> Tensor:
    return F.normalize(F.pad(-slope, (0, 0, 0, 1), value=1.0), dim=1)


@dataclass(frozen=True)
class Shape:
    """A body's height is its lift plus the square root of its thickness field, so its rim is vertical."""

    thickness: Tensor  # (B, BODIES * 3, GRID, GRID): value and gradient
    lift: Tensor  # (B, BODIES, 1)
    relief: Tensor  # (B, 3, GRID, GRID): value and gradient, added to bodies and ground alike
    has_ground: Tensor  # (B, 1, 1); without one, the ground is masked out and black
    is_near_flat: Tensor  # (B, 1, 1)

    def at(self, points: Tensor) -> Hits:
        thickness = fields.sample(self.thickness, points).unflatten(1, (BODIES, 3))
        root = thickness[:, :, 0].clamp(min=1e-6).sqrt()
        heights = torch.where(thickness[:, :, 0] > 0, self.lift + root, -1.0)
        height, body = heights.max(1, keepdim=True)
        slopes = thickness[:, :, 1:] / (2 * root[:, :, None])
        slope = slopes.gather(1, body[:, :, None].expand(-1, -1, 2, -1))[:, 0]
        on_body = height > 0
        relief = fields.sample(self.relief, points)
        return Hits(height * on_body + relief[:, :1], slope * on_body + relief[:, 1:], (body + 1) * on_body)


def random_shape(random: Random, batch: int) -> Shape:
    kind = random.uniform(batch, 1, 1)
    is_near_flat, is_sheet, is_simple = kind < 0.15, kind < 0.28, kind > 0.88
    count = torch.where(is_simple, 1, 2 + random.integers(batch, 1, 1, below=BODIES - 1)) * ~is_sheet
    present = torch.arange(BODIES, device=random.device)[:, None] < count

    x, y = fields.lattice(GRID, random.device).unbind(1)
    each = (batch, BODIES, 1)
    centre = random.normal(2, *each, std=0.35) * ~is_simple
    turn = random.uniform(*each, high=math.pi)
    x, y, cos, sin = x - centre[0], y - centre[1], turn.cos(), turn.sin()
    radius = torch.where(is_simple, 0.9, random.log_uniform(*each, low=0.18, high=0.8))
    length = 1 + 4 * random.uniform(*each) ** 3 * ~is_simple
    ellipse = 1 - ((x * cos + y * sin) / (radius * length)) ** 2 - ((y * cos - x * sin) / radius) ** 2
    wobble = fields.noise(random, batch, BODIES, GRID, 1.5, 6.0).flatten(2)
    wobble = wobble * random.uniform(*each, high=0.6) * (~is_simple | random.chance(batch, 1, 1, of=0.4))
    depth = radius * torch.where(is_simple, 1.0, random.log_uniform(*each, low=0.5, high=1.5))
    thickness = torch.where(present, (ellipse + wobble) * depth**2, -1.0).unflatten(2, (GRID, GRID))
    along_y, along_x = torch.gradient(thickness, spacing=2 / GRID, dim=(2, 3))

    return Shape(
        thickness=torch.stack([thickness, along_x, along_y], 2).flatten(1, 2),
        lift=random.uniform(*each, low=-0.15, high=0.45),
        relief=_random_relief(random, *(flag[..., None] for flag in (is_near_flat, is_sheet, is_simple))),
        has_ground=is_sheet | random.chance(batch, 1, 1, of=0.35),
        is_near_flat=is_near_flat,
    )


def _random_relief(random: Random, is_near_flat: Tensor, is_sheet: Tensor, is_simple: Tensor) -> Tensor:
    batch = len(is_sheet)
    each = (batch, 1, 1, 1)
    height = fields.carve(random, fields.noise(random, batch, 1, GRID, 2.0, 10.0))
    slope = fields.periodic_gradient(height)
    steepness = torch.where(
        random.chance(*each, of=0.55) & ~is_simple & ~is_near_flat,
        random.uniform(*each, low=0.3, high=1.3),
        random.log_uniform(*each, low=0.01, high=0.4) * (~is_simple | random.chance(*each, of=0.3)),
    )
    scale = steepness / (slope.square().mean((1, 2, 3), keepdim=True).sqrt() + 1e-6)
    tilt = random.normal(batch, 2, 1, 1, std=0.4) * random.uniform(*each) ** 2 * is_sheet
    plane = (tilt * fields.lattice(GRID, random.device).view(1, 2, GRID, GRID)).sum(1, keepdim=True)
    return torch.cat([height * scale + plane, slope * scale + tilt], 1)
