"""`fastps.relight`."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastps.arrays.arguments import as_array, as_numbers, like
from fastps.arrays.frames import Frames, share
from fastps.devices import choose_device
from fastps.errors import InputError
from fastps.intrinsic.arrays import as_frame, as_linear, channels_last, planar, present
from fastps.ops.memory import empty
from fastps.ops.native import kernels
from fastps.ops.sh import LAMBERT, project_environment, sh_shade
from fastps.ops.sh.basis import term_weights


@torch.no_grad()
def relight(
    normals: Any,
    albedo: Any,
    *,
    direction: Any = None,
    sh: Any = None,
    environment: Any = None,
    ambient: float = 0.0,
) -> Any:
    """Render a matte surface under new light. The lights that are given add up; none casts shadows.

    Args:
        normals: (H, W, 3), zero where there is no surface.
        albedo: (H, W, 3) or (H, W), linear; a decomposition's reflectance serves.
        direction: From the surface to a distant light. A white surface facing it renders as one.
        sh: 9 or 27 coefficients of radiance, as a decomposition's `global_sh`.
        environment: (h, w, 3) or (h, w) radiance, by latitude and longitude; see `ops.project_environment`.
            Inside an even environment of one, a white surface renders as one.
        ambient: Shading added everywhere.

    Returns:
        (H, W, 3), linear float32 and not negative: an array, or a tensor if `normals` is one.

    >>> relight([[[0.0, 0.0, 1.0]]], [[0.5]], direction=(0, 0, 1)).tolist()
    [[[0.5, 0.5, 0.5]]]
    """
    if direction is None and sh is None and environment is None:
        raise InputError("relighting needs a light: a direction, SH coefficients or an environment map")
    if not 0 <= ambient < math.inf:
        raise InputError(f"ambient: expected zero or more, not {ambient}")
    given = as_array(normals, "normals")
    device = choose_device(given.device if isinstance(given, Tensor) else "cpu")
    colours = as_frame(albedo, "albedo", device)
    if tuple(given.shape) != (*colours.size, 3):
        raise InputError(
            f"normals: expected the shape {(*colours.size, 3)}, as albedo's, not {tuple(given.shape)}"
        )
    surface = share(given)
    if not surface.is_floating_point() and (surface := surface.float()).max() > 1:
        raise InputError(f"normals: expected unit vectors; decode a {given.dtype} map as 2 * v / maximum - 1")

    light, toward = (torch.zeros(size, dtype=torch.float32, device=device) for size in ((3, 9), 3))
    if sh is not None:
        light += _numbers(sh, "sh", (9, 27)).view(-1, 9).to(light)
    if environment is not None:
        light += project_environment(as_linear(environment, "environment", device)).view(-1, 9) / math.pi
    if direction is not None:
        vector = _numbers(direction, "direction", (3,))
        if not vector.any():
            raise InputError("direction: the vector is zero")
        toward.copy_(vector / vector.norm())
    render = _render if device.type == "cpu" else reference
    return like(normals, render(surface, colours.crop(slice(None)), light, toward, ambient))


def reference(normals: Tensor, albedo: Frames, light: Tensor, toward: Tensor, ambient: float) -> Tensor:
    """In plain PyTorch: the specification, and the path for GPUs."""
    surface = planar(normals).nan_to_num_(0, 0, 0)
    shading = sh_shade(surface, light.view(1, 27)).clamp_(min=0)
    shading += torch.tensordot(toward, surface[0], 1).clamp_(min=0)
    return channels_last(shading.add_(ambient).mul_(albedo.reference().clamp_(min=0)).mul_(present(surface)))


def _render(normals: Tensor, albedo: Frames, light: Tensor, toward: Tensor, ambient: float) -> Tensor:
    image = empty(light, normals.shape)
    weighted = light * light.new_tensor(term_weights(LAMBERT))
    kernels.relight(
        image, normals[None], albedo.stored, albedo.scale, albedo.table, weighted, toward, ambient
    )
    return image


def _numbers(value: Any, name: str, counts: tuple[int, ...]) -> Tensor:
    numbers = as_numbers(value, name)
    if numbers.ndim != 1 or len(numbers) not in counts or not np.isfinite(numbers).all():
        raise InputError(f"{name}: expected a list of {' or '.join(map(str, counts))} finite numbers")
    return torch.from_numpy(numbers)
