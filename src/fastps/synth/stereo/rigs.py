"""Random arrangements of distant lights, and the errors in their calibration."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from fastps.synth.random import Random


def from_plane(x: Tensor, y: Tensor) -> Tensor:
    """Unit vectors toward the camera's side with the given x and y, along a new last axis."""
    return F.normalize(torch.stack([x, y, (1 - x * x - y * y).clamp(min=0.004).sqrt()], -1), dim=-1)


def random_rigs(random: Random, batch: int, count: int) -> Tensor:
    """(B, K, 3) directions: cones from narrow to raking, rings, domes and flat panels."""
    kind = random.uniform(batch, 1)
    is_ring, is_dome, is_panel = kind < 0.16, (kind >= 0.16) & (kind < 0.36), kind >= 0.7
    order = torch.arange(count, device=random.device)

    # Built rigs space their lights evenly; subsets and handheld lights fall anywhere.
    is_even = random.chance(batch, 1, of=0.4 if count > 4 else 0.55) | is_ring
    scatter = torch.where(is_even, random.uniform(batch, 1) ** 3, count)
    azimuth = (order + scatter * random.uniform(batch, count)) * (2 * math.pi / count)

    reach = 0.97 - 0.77 * random.uniform(batch, 1) ** 1.5
    radius = reach * random.uniform(batch, count).sqrt()
    rings = 1 + random.integers(batch, 1, below=min(3, max(1, count // 4)))
    ring_radius = reach * (1 - 0.7 * (order % rings) / rings)
    lowest = random.uniform(batch, 1, low=0.07, high=0.4)
    dome_height = lowest + (1 - lowest) * random.uniform(batch, count)
    radius = torch.where(is_ring, ring_radius, torch.where(is_dome, (1 - dome_height**2).sqrt(), radius))
    aspect = torch.where(is_ring | is_dome, 1.0, random.uniform(batch, 1, low=0.6, high=1.2).clamp(max=1))
    x, y = radius * azimuth.cos(), radius * aspect * azimuth.sin()

    half_width = random.uniform(batch, 1, low=0.4, high=1.3)
    across, up = half_width * random.uniform(2, batch, count, low=-1, high=1)
    distance = (1 + across**2 + (aspect * up) ** 2).sqrt()
    x, y = torch.where(is_panel, across / distance, x), torch.where(is_panel, aspect * up / distance, y)

    turn = random.uniform(batch, 1, high=2 * math.pi)
    shift = random.normal(2, batch, 1, std=0.12) * random.chance(batch, 1, of=0.15)
    cos, sin = turn.cos(), turn.sin()
    return from_plane(x * cos - y * sin + shift[0], x * sin + y * cos + shift[1])


def hemisphere(random: Random, batch: int, count: int) -> Tensor:
    """(B, K, 3) directions spread evenly over an observation map's disc."""
    radius, azimuth = random.uniform(batch, count).sqrt(), random.uniform(batch, count, high=2 * math.pi)
    return from_plane(radius * azimuth.cos(), radius * azimuth.sin())


def doubt(count: int) -> float:
    """How often, from 0 to 1, to spoil a rig of `count` lights.

    Few lights cannot reveal such faults, and a network that expected them would distrust good captures.
    """
    return min(1.0, max(0.15, (count - 3) / 7))


def random_log_gains(random: Random, lights: Tensor) -> Tensor:
    """(B, K) errors in brightness: none or slight, a few lights off, or no calibration at all."""
    batch, count, _ = lights.shape
    kind = random.uniform(batch, 1)
    share = doubt(count)

    slight = random.normal(batch, count) * 0.06 * random.uniform(batch, 1) ** 4 * share
    is_off = random.uniform(batch, count) < random.uniform(batch, 1, low=0.05, high=0.35)
    off = is_off * (random.normal(batch, 1, std=0.3) + random.normal(batch, count, std=0.06))

    waves = (lights @ random.normal(batch, 3, 4, std=2.0) + random.uniform(batch, 1, 4, high=7.0)).sin()
    falloff = lights[..., 2].clamp(min=0.6).log() * random.uniform(batch, 1, low=-1.0, high=5.0)
    pattern = (waves.mean(-1) * 1.2 + falloff) * random.uniform(batch, 1)
    unknown = random.normal(batch, count) * random.uniform(batch, 1, low=0.05, high=0.55) + pattern

    gains = slight + torch.where(kind < 0.18 * share, off, unknown * (kind > 1 - 0.2 * share**2))
    return gains - gains.mean(1, keepdim=True)
