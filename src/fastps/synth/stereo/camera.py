"""From radiance to recorded values: blur, exposure, noise, saturation and rounding."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fastps.synth.random import Random


def blur(images: Tensor, amount: Tensor) -> Tensor:
    """Mix (B, C, H, W) pixels with their neighbours by (B, 1, 1, 1) amounts up to one."""
    return torch.lerp(images, F.avg_pool2d(images, 3, 1, 1, count_include_pad=False), amount)


def record(random: Random, radiance: Tensor, realism: Tensor) -> Tensor:
    """Record (B, K, 3, P) radiance, exposed so that the sensor saturates at one, and linearise it again."""
    batch, count, _, size = radiance.shape
    each = (batch, 1, 1, 1)
    realism = realism[..., None]

    # Lights of known but unequal strength saturate at different radiances.
    strength = (random.normal(batch, count, 1, 1, std=0.5) * random.uniform(*each) ** 2).exp()
    tint = (random.normal(batch, count, 3, 1, std=0.08) * random.uniform(*each) ** 3 * realism).exp()
    flicker = 1 + random.normal(batch, count, 1, size) * (0.03 * random.uniform(*each) ** 2 * realism)
    signal = (radiance * (strength * tint) * flicker).clamp(min=0)

    read = random.log_uniform(*each, low=1e-5, high=4e-3)
    shot = random.log_uniform(*each, low=3e-7, high=3e-4)
    black = read * random.normal(*each) * realism
    signal = signal + black + random.normal(*signal.shape) * (read**2 + shot * signal).sqrt()

    is_8_bit = random.chance(*each, of=0.25)
    gamma = torch.where(is_8_bit & random.chance(*each, of=0.6), 2.2, 1.0)
    levels = torch.where(is_8_bit, 255.0, 65535.0)
    stored = (signal.clamp(0, 1) ** (1 / gamma) * levels).round() / levels
    curve_error = (random.normal(*each, std=0.08) * random.chance(*each, of=0.2) * realism).exp()
    return stored ** (gamma * curve_error) / strength
