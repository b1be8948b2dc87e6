"""Random tiles for materials: ink patterns, reliefs and mottled colours."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from fastps.synth.intrinsic.planes import pixel_centres, smooth
from fastps.synth.random import Random

TILE = 256  # texels


def noise(random: Random, count: int, finest: float, coarsest: float, roughness: float = 0.0) -> Tensor:
    """(count, 1, TILE, TILE) of unit variance, with a feature size in texels between the two given.

    Roughness adds finer octaves.
    """
    rows = torch.fft.fftfreq(TILE, device=random.device)[:, None]
    columns = torch.fft.rfftfreq(TILE, device=random.device)
    stretch = (random.normal(count, 1, 1, 1) ** 3 * 0.25).clamp(-1.5, 1.5).exp()
    feature = random.log_uniform(count, 1, 1, 1, low=finest, high=coarsest)
    squared = ((rows * stretch) ** 2 + (columns / stretch) ** 2) * feature**2 * 4
    falloff = (-squared).exp() + roughness * random.uniform(count, 1, 1, 1) / (1 + squared) ** 0.8
    white = torch.view_as_complex(random.normal(count, 1, TILE, TILE // 2 + 1, 2))
    field = torch.fft.irfft2(white * falloff * (squared > 0))
    return field / field.std((2, 3), keepdim=True)


def ink(random: Random, count: int) -> Tensor:
    """(7 * count, 1, TILE, TILE): roughly the distance in texels into the ink, negative outside it.

    Thresholding after the look-up keeps edges sharp at any magnification.
    """

    def each(low: float, high: float) -> Tensor:
        return random.log_uniform(count, 1, 1, 1, low=low, high=high)

    def patches(finest: float, coarsest: float, roughness: float = 0.0) -> Tensor:
        level = random.uniform(count, 1, 1, 1, low=-0.2, high=1.2)
        return _distance(noise(random, count, finest, coarsest, roughness) - level)

    def bars(coordinate: Tensor, period: Tensor, share: Tensor) -> Tensor:
        return share * period / 2 - (coordinate % period - period / 2).abs()

    x, y = ((centres + 1) * (TILE / 2) for centres in pixel_centres(TILE, random.device))
    strokes = torch.minimum(
        each(0.7, 4) - _distance(noise(random, count, 10, 90)).abs(), patches(25, 120) + 3
    )
    wobble = noise(random, count, 20, 90) * each(0.02, 6)
    stripes = torch.minimum(bars(x + wobble, each(8, 70), each(0.1, 0.6)), patches(60, 200) + each(2, 200))
    period, share = each(10, 70), each(0.05, 0.6)
    across, down = bars(x, period * each(0.7, 2), share), bars(y, period, share)
    grid = torch.maximum(across, down) * random.normal(count, 1, 1, 1, mean=0.7).sign()

    line = each(9, 24)
    scribble = each(0.5, 1.1) - _distance(noise(random, count, 4, 9)).abs()
    cells = F.interpolate(
        random.uniform(count, 1, TILE // 2, TILE // 2) - 0.5, scale_factor=2, mode="bilinear"
    )
    letters = torch.minimum(scribble.where(each(0.5, 2) > 1, cells * 4), bars(x, line * 0.6, each(0.7, 1.2)))
    writing = torch.minimum(letters, torch.minimum(bars(y, line, each(0.5, 0.8)), patches(40, 150) + 4))
    kinds = [
        patches(6, 120, 0.15),
        patches(30, 150),
        strokes,
        stripes,
        grid,
        writing,
        _figures(random, x, y, count),
    ]
    return torch.cat(kinds).clamp(-12, 12)


def reliefs(random: Random, count: int, patterns: Tensor) -> Tensor:
    """(4 * count, 3, TILE, TILE): slopes along both axes, of unit mean square, and the depth of crevices."""
    creases = noise(random, 3 * count, 15, 90).abs().view(count, 3, TILE, TILE)
    creases = (creases * random.normal(count, 3, 1, 1)).sum(1, keepdim=True)
    engraved = patterns[random.integers(count, below=len(patterns))]
    engraved = smooth(-(engraved / random.log_uniform(count, 1, 1, 1, low=1, high=5)).tanh())
    heights = torch.cat(
        [noise(random, count, 5, 60, 0.1), noise(random, count, 5, 30).abs(), creases, engraved]
    )
    slopes = _gradient(heights)
    steepness = slopes.square().mean((1, 2, 3), keepdim=True).sqrt() + 1e-4
    crevices = (smooth(smooth(heights)) - heights) / steepness
    return torch.cat([(slopes / steepness).clamp(-4, 4), crevices.clamp(0, 2)], 1)


def mottles(random: Random, count: int) -> Tensor:
    """(count, 3, TILE, TILE) reflectances, like stone, wood and stains."""
    grain = noise(random, count, 2, 40, 1.0) * random.log_uniform(count, 1, 1, 1, low=0.05, high=0.5)
    stain = noise(random, count, 10, 120, 0.5) * random.normal(count, 3, 1, 1, std=0.15)
    tint = random.normal(count, 3, 1, 1, std=0.25)
    return (0.3 * (grain * (1 + tint) + stain + tint).exp()).clamp(max=1)


def _figures(random: Random, x: Tensor, y: Tensor, count: int, figures: int = 10) -> Tensor:
    """Scattered discs, rectangles and bars."""
    x, y = (coordinate - random.uniform(count, figures, 1, 1, high=TILE) for coordinate in (x, y))
    angle = random.uniform(count, figures, 1, 1, high=math.pi) * random.chance(count, 1, 1, 1, of=0.5)
    width, height = random.log_uniform(2, count, figures, 1, 1, low=3, high=50)
    along, across = (x * angle.cos() + y * angle.sin()).abs(), (y * angle.cos() - x * angle.sin()).abs()
    rectangles = torch.minimum(width - along, height - across)
    return rectangles.where(random.chance(count, figures, 1, 1, of=0.65), width - x.hypot(y)).amax(
        1, keepdim=True
    )


def _gradient(field: Tensor) -> Tensor:
    return torch.cat(torch.gradient(field, dim=(3, 2)), 1)


def _distance(field: Tensor) -> Tensor:
    """A first-order estimate of the signed distance to the field's zero contour."""
    slope = torch.hypot(*_gradient(field).split(1, 1))
    return field / (0.6 * slope + 0.4 * slope.mean((2, 3), keepdim=True))
