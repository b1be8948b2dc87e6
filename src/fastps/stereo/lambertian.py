"""The Lambertian model, image = albedo * max(normal . light, 0), fitted pixel by pixel.

It is the methods "lstsq" and "robust", and the last step of every other, so that albedo means the same for
all. csrc/lambertian.cpp repeats the constants.
"""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from fastps.arrays.frames import Frames
from fastps.ops.memory import empty
from fastps.ops.native import kernels
from fastps.stereo.rig import Rig

Values = TypeVar("Values", np.ndarray, Tensor)

LUMA = (0.2989, 0.587, 0.114)
MIN_SHADING = 0.03  # bounds the albedo of a pixel that faces away from every light
_ROUNDS = 6
_FEWEST_TO_WEIGH = 5  # under fewer lights, plain least squares fits a highlight so well that it does not show
_DAMPING = 1e-3  # keeps a step finite where fewer than three observations are trusted


@dataclass(frozen=True)
class _Trust:
    """How much an observation counts, in units of its pixel's usual value."""

    shadow: float  # darker ones hardly count
    above: float  # the errors that halve its weight; highlights are the commoner fault, so `above` is smaller
    below: float

    def lit(self, grey: Tensor) -> Tensor:
        return (grey.square() / (grey.square() + self.shadow**2)).square()

    def agreeing(self, error: Tensor) -> Tensor:
        return 1 / (1 + torch.maximum(error / self.above, error / -self.below).square())


_FOR_NORMALS = _Trust(0.3, 0.05, 0.1)
_FOR_ALBEDO = _Trust(0.5, 0.03, 0.3)


def fit(
    frames: Frames,
    rig: Rig,
    mask: Tensor | None = None,
    normals: Tensor | None = None,
    *,
    robust: bool = False,
    out: tuple[Tensor, Tensor] | None = None,
) -> tuple[Tensor, Tensor]:
    """Unit normals (H, W, 3) and albedo (H, W, C) of a band from `Frames.crop`; finite, zero outside `mask`.

    Unless `normals` (3, H, W) are given, they are fitted to the frames' luma, by plain least squares or by
    reweighting. One that has no direction, as at a pixel that is dark in every frame, faces the camera.
    """
    size = (frames.height, frames.width)
    if not frames.stored.is_cpu:
        found = reference(frames, rig, mask, normals, robust=robust)
        return found if out is None else (out[0].copy_(found[0]), out[1].copy_(found[1]))
    out = out or (empty(frames.scale, (*size, 3)), empty(frames.scale, (*size, frames.channels)))
    lights = (rig.lights, rig.inverse) if rig.near is None else (rig.positions(frames.size), None)
    given = None if normals is None else normals.permute(1, 2, 0)[None]
    kernels.fit_lambertian(*frames.arguments(), *lights, frames.top, robust, mask, given, *out)
    return out


def reference(
    frames: Frames,
    rig: Rig,
    mask: Tensor | None = None,
    normals: Tensor | None = None,
    *,
    robust: bool = False,
) -> tuple[Tensor, Tensor]:
    """The same in plain PyTorch: the specification, and the path for GPUs.

    Products and sums stand in for matrix products, which a global setting can reduce to ten bits.
    """
    values = frames.reference()
    rows, columns = (torch.arange(length, device=values.device) for length in values.shape[2:])
    lights = rig.toward(frames.size, frames.top + rows[:, None], columns[None])[0]
    grey = luma(values)
    is_plain = normals is None and not robust
    if normals is not None:
        normals = normals.float().nan_to_num(0, 0, 0)
    elif robust:
        normals = _fit_robustly(grey.clamp(min=0), lights)
    elif rig.near is None:
        normals = (rig.inverse.to(values.device)[..., None, None] * grey[:, None]).sum(0)
    else:
        normals = _solve(lights, torch.ones_like(grey), grey)
    scaled, normals = normals, normals / normals.abs().amax(0)  # keeps the squares in range at any exposure
    normals /= normals.square().sum(0).sqrt()
    normals = normals.where(normals.isfinite().all(0), normals.new_tensor([0, 0, 1]).view(3, 1, 1))
    guess = (scaled * normals).sum(0) if is_plain else None
    albedo = _fit_albedo(values, grey.clamp(min=0), (lights * normals).sum(1).clamp_(min=0), guess)
    if mask is not None:
        mask = mask.to(values.device)
        normals, albedo = normals.where(mask, 0), albedo.where(mask, 0)
    return normals.permute(1, 2, 0), albedo.permute(1, 2, 0)


def luma(values: Values) -> Values:
    """(K, ...) from (K, C, ...)."""
    if values.shape[1] == 1:
        return values[:, 0]
    return values[:, 0] * LUMA[0] + values[:, 1] * LUMA[1] + values[:, 2] * LUMA[2]


def _fit_robustly(grey: Tensor, lights: Tensor) -> Tensor:
    grey = grey / grey.sqrt().mean(0).square()  # a mean that highlights hardly move
    lit = _FOR_NORMALS.lit(grey)
    weights = lit / (1 + grey.square())
    scaled = _solve(lights, weights + _DAMPING, weights * grey)
    for _ in range(_ROUNDS):
        error = grey - (lights * scaled).sum(1)
        weights = lit * _FOR_NORMALS.agreeing(error)
        scaled += _solve(lights, weights + _DAMPING, weights * error)
    return scaled


def _fit_albedo(values: Tensor, grey: Tensor, shading: Tensor, guess: Tensor | None) -> Tensor:
    """Plain least squares brings its own `guess`, and more rounds would not make up for its normals."""
    level = grey.mean(0)
    grey = grey / level
    lit = shading * _FOR_ALBEDO.lit(grey)
    if guess is None:
        weights = lit / (1 + grey.square())
        for _ in range(2):
            reflectance = (weights * grey).sum(0) / (weights * shading).sum(0)
            weights = lit * _FOR_ALBEDO.agreeing(grey - reflectance * shading)
    elif len(grey) >= _FEWEST_TO_WEIGH:
        weights = lit * _FOR_ALBEDO.agreeing(grey - guess / level * shading)
    else:
        weights = shading
    expected = torch.maximum((weights * shading).sum(0), MIN_SHADING * weights.sum(0))
    return ((weights[:, None] * values).sum(0) / expected).nan_to_num_(0, 0, 0).clamp_(min=0)


def _solve(lights: Tensor, weights: Tensor, weighted_values: Tensor) -> Tensor:
    """Weighted least squares by elimination, which unlike Cramer's rule holds up in float32."""
    x, y, z = lights.unbind(1)
    xx, xy, xz, yy, yz, zz = ((weights * each).sum(0) for each in (x * x, x * y, x * z, y * y, y * z, z * z))
    a, b, c = (lights * weighted_values[:, None]).sum(0)
    p, q = xy / xx, xz / xx
    yy, yz, b = yy - p * xy, yz - p * xz, b - p * a
    third = (c - q * a - yz / yy * b) / (zz - q * xz - yz / yy * yz)
    second = (b - yz * third) / yy
    return torch.stack([a / xx - p * second - q * third, second, third])
