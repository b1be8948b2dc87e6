"""GLoSH's losses, for one scale's estimate. Each is a mean inside the mask."""

import math
from collections.abc import Callable, Iterator
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from fastps.intrinsic.network import Estimate, Level
from fastps.ops.sh import sh_basis
from fastps.synth.intrinsic.scenes import Scenes
from fastps.training.masked import masked_mean

_DIRECTIONS = 64


def reconstruction(estimate: Estimate, photo: Level) -> Tensor:
    """How far reflectance times the SH shading is from the photo."""
    return masked_mean((estimate.reflectance * estimate.sh_shading - photo.image).square(), photo.mask)


def negative_light(global_sh: Tensor, local_sh: Tensor | None) -> Tensor:
    """The mean of min(0, radiance)² over the whole sphere, for the global light or its sum with the local."""
    light = global_sh[..., None, None]
    if local_sh is not None:
        light = light + local_sh[..., ::4, ::4]  # neighbouring lights are nearly the same
    radiance = light.flatten(2).unflatten(1, (-1, 9)).mT @ _sphere_basis(light.device)
    return radiance.clamp(max=0).square().mean()


def local_light(estimate: Estimate) -> Tensor:
    """Leaves to the global light whatever it can explain."""
    return (
        estimate.global_sh.new_zeros(()) if estimate.local_sh is None else estimate.local_sh.square().mean()
    )


def absolute(error: Tensor, mask: Tensor) -> Tensor:
    return masked_mean(error.abs(), mask)


def gradients(error: Tensor, mask: Tensor, octaves: int = 1) -> Tensor:
    """L1 on the error's differences between neighbours 1, 3, 9, ... pixels apart."""
    terms = [
        masked_mean(difference.abs(), both)
        for octave in range(octaves)
        for difference, both in _neighbours(error, mask, 3**octave)
    ]
    return torch.stack(terms).sum() / (2 * octaves)


def angle(normals: Tensor, truth: Tensor, mask: Tensor) -> Tensor:
    """The chord between unit normals: about the angle in radians, and less swayed by outliers than -n·n."""
    return masked_mean(((normals - truth).square().sum(1, keepdim=True) + 1e-4).sqrt(), mask)


def local_error(estimate: Tensor, truth: Tensor, mask: Tensor) -> Tensor:
    """The root of each map's grey squared error when every window may rescale the estimate."""
    estimate, truth = (maps.mean(1, keepdim=True) * mask for maps in (estimate, truth))
    products = torch.cat([estimate.square(), estimate * truth, truth.square()], 1)
    cell = min(8, min(mask.shape[2:]) // 2)
    own, shared, true = F.avg_pool2d(F.avg_pool2d(products, cell), 2, 1).unbind(1)
    unexplained = (true - shared.square() / (own + 1e-8)).clamp(min=0)
    return (unexplained.sum((1, 2)) / (true.sum((1, 2)) + 1e-8) + 1e-4).sqrt().mean()


def _log_error(estimate: Estimate, truth: Scenes) -> Tensor:
    """Of the shading, and so of the reflectance; soft where the shading drowns in noise."""
    return (estimate.log_shading.exp() + 0.01).log() - (truth.shading + 0.01).log()


def _log_losses(estimate: Estimate, truth: Scenes) -> Tensor:
    error = _log_error(estimate, truth)
    return 0.25 * absolute(error, truth.mask) + 2 * gradients(error, truth.mask, octaves=4)


def _window_losses(estimate: Estimate, truth: Scenes) -> Tensor:
    shading = local_error(estimate.log_shading.exp(), truth.shading, truth.mask)
    return (shading + local_error(estimate.reflectance, truth.reflectance, truth.mask)) / 2


def _with_gradients(error: Tensor, mask: Tensor) -> Tensor:
    return absolute(error, mask) + gradients(error, mask)


SUPERVISED: dict[str, Callable[[Estimate, Scenes], Tensor]] = {
    "reflectance": lambda e, truth: _with_gradients(e.reflectance - truth.reflectance, truth.mask),
    "sh_shading": lambda e, truth: _with_gradients(e.sh_shading - truth.shading, truth.mask),
    "cosine": lambda e, truth: 1 - masked_mean((e.normals * truth.normals).sum(1, keepdim=True), truth.mask),
    "angle": lambda e, truth: angle(e.normals, truth.normals, truth.mask),
    "normal_gradients": lambda e, truth: gradients(e.normals - truth.normals, truth.mask),
    "log_shading": _log_losses,
    "windows": _window_losses,
}
SELF_SUPERVISED: dict[str, Callable[[Estimate, Level], Tensor]] = {
    "reconstruction": reconstruction,
    "negative_light": lambda e, photo: negative_light(e.global_sh, e.local_sh),
    "local_light": lambda e, photo: local_light(e),
}


def _neighbours(error: Tensor, mask: Tensor, distance: int) -> Iterator[tuple[Tensor, Tensor]]:
    stride = max(distance // 3, 1)
    error, mask, distance = error[..., ::stride, ::stride], mask[..., ::stride, ::stride], distance // stride
    for values, inside in ((error, mask), (error.mT, mask.mT)):
        yield (
            values[..., distance:] - values[..., :-distance],
            inside[..., distance:] * inside[..., :-distance],
        )


@cache
def _sphere_basis(device: torch.device) -> Tensor:
    """(9, directions), on a Fibonacci lattice."""
    index = torch.arange(_DIRECTIONS, device=device) + 0.5
    z, turn = 1 - 2 * index / _DIRECTIONS, index * math.pi * (3 - math.sqrt(5))
    ring = (1 - z * z).sqrt()
    return sh_basis(torch.stack([ring * turn.cos(), ring * turn.sin(), z]), dim=0)
