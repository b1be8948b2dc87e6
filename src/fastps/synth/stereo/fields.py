"""Random scalar fields on the square [-1, 1]², stored with rows along +y."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from fastps.synth.random import Random


def noise(random: Random, batch: int, channels: int, size: int, low: float, high: float) -> Tensor:
    """(B, C, size, size) periodic unit-variance noise, fading above `low` to `high` cycles a side."""
    along = torch.fft.rfftfreq(size, 1 / size, device=random.device)
    across = torch.fft.fftfreq(size, 1 / size, device=random.device)[:, None]
    shape = (batch, channels, 1, 1)
    turn = random.uniform(*shape, high=math.pi)
    stretch = 1 + 3 * random.uniform(*shape) ** 3  # folds and grain
    cos, sin = turn.cos(), turn.sin()
    squared = (along * cos + across * sin) ** 2 + (stretch * (across * cos - along * sin)) ** 2
    cutoff = random.log_uniform(*shape, low=low, high=high)
    spectrum = (1 + squared / cutoff**2) ** random.uniform(*shape, low=-4.0, high=-1.7) * (squared > 0)
    field = torch.fft.irfft2(torch.fft.rfft2(random.normal(batch, channels, size, size)) * spectrum)
    return field / (field.std((2, 3), keepdim=True) + 1e-20)


def carve(random: Random, field: Tensor) -> Tensor:
    """Turn noise into waves, creases, ridges, terraces or sparse marks, at random for each channel."""
    shape = (*field.shape[:2], 1, 1)
    kind, sign = random.uniform(*shape), random.normal(*shape).sign()
    creases = (field**2 + random.log_uniform(*shape, low=0.003, high=0.3)).sqrt()
    terraces = ((field - random.uniform(*shape, high=1.5)) * random.uniform(*shape, low=1.0, high=6.0)).tanh()
    return torch.where(kind < 0.35, field, torch.where(kind < 0.75, creases, sign * terraces))


def periodic_gradient(field: Tensor) -> Tensor:
    """(B, 1, n, n) -> (B, 2, n, n): the derivatives along x and y."""
    size = field.shape[-1]
    return torch.cat([field.roll(-1, axis) - field.roll(1, axis) for axis in (3, 2)], 1) * (size / 4)


def lattice(size: int, device: torch.device) -> Tensor:
    """(1, 2, size²) centres of a field's cells."""
    ticks = (torch.arange(size, device=device) + 0.5) * (2 / size) - 1
    return torch.stack(torch.meshgrid(ticks, ticks, indexing="xy")).flatten(1)[None]


def sample(field: Tensor, points: Tensor) -> Tensor:
    """Interpolate (B, C, n, n) at (B, 2, ...) points, giving (B, C, ...)."""
    grid = points.flatten(2).mT[:, None].expand(len(field), -1, -1, -1)
    values = F.grid_sample(field, grid, padding_mode="border", align_corners=False)
    return values.view(*field.shape[:2], *points.shape[2:])
