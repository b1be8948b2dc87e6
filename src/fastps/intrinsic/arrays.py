"""Between users' channels-last arrays and the (1, C, H, W) tensors that the ops take."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastps.arrays.arguments import as_array
from fastps.arrays.frames import Frames, share
from fastps.errors import InputError
from fastps.io.curves import LINEAR, Curve
from fastps.ops.memory import empty


def as_linear(value: Any, name: str, device: torch.device) -> Tensor:
    """A grey or colour image as a new (1, 1 or 3, H, W) float32 tensor, finite and not negative."""
    return as_frame(value, name, device).region(slice(None), slice(None)).clamp_(min=0)


def as_frame(
    value: Any, name: str, device: torch.device, *, curve: Curve = LINEAR, max_pixels: int | None = None
) -> Frames:
    """A grey or colour image as it is stored, to be read a region at a time."""
    image = as_array(value, name)
    shape = tuple(image.shape)
    if len(shape) < 2 or shape[2:] not in ((), (1,), (3,)) or 0 in shape:
        raise InputError(f"{name}: expected the shape (H, W, 3) or (H, W), not {shape}")
    if max_pixels and shape[0] * shape[1] > max_pixels:
        raise InputError(
            f"{name}: {shape[1]} x {shape[0]} is past the limit of {max_pixels // 10**6} megapixels"
        )
    stored = share(image)
    stored = stored.float() if stored.dtype == torch.bool else stored
    return Frames(stored[None] if stored.ndim == 3 else stored[None, ..., None], curve=curve, device=device)


def planar(image: np.ndarray | Tensor) -> Tensor:
    """(H, W, C) as a new, contiguous (1, C, H, W) float32 tensor."""
    source = share(image).permute(2, 0, 1)[None]
    return empty(source, source.shape, torch.float32).copy_(source)


def channels_last(maps: Tensor) -> Tensor:
    """(1, C, H, W) as a contiguous (H, W, C) tensor."""
    source = maps[0].permute(1, 2, 0)
    return empty(source, source.shape).copy_(source)


def present(normals: Tensor) -> Tensor:
    """(H, W): one where the (1, 3, H, W) normals are not zero, else zero."""
    x, y, z = normals[0]
    return torch.mul(x, x, out=empty(x, x.shape)).addcmul_(y, y).addcmul_(z, z).sign_()
