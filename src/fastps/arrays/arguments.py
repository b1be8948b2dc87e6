"""The arrays that users pass, checked and brought to one form."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastps.errors import InputError


def as_array(value: Any, name: str) -> np.ndarray | Tensor:
    """Real numbers as an array or tensor, which is `value` itself if it already is one."""
    try:
        if isinstance(value, list | tuple) and value and isinstance(value[0], Tensor):
            value = torch.stack(value)
        array = value if isinstance(value, Tensor) else np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name}: the items differ in size or type ({error})") from error
    if array.is_complex() if isinstance(array, Tensor) else array.dtype.kind not in "biuf":
        raise InputError(
            f"{name}: expected an array of real numbers, not {type(value).__name__} of {array.dtype}"
        )
    return array


def as_numbers(value: Any, name: str) -> np.ndarray:
    """A few numbers, such as the lights, as float64 on the CPU."""
    array = as_array(value, name)
    return array.detach().cpu().double().numpy() if isinstance(array, Tensor) else array.astype(np.float64)


def as_images(value: Any, count: int) -> np.ndarray | Tensor:
    """`count` images, as (K, H, W) or (K, H, W, C)."""
    images = as_array(value, "images")
    shape = tuple(images.shape)
    if len(shape) < 3 or shape[3:] not in ((), (1,), (3,)) or 0 in shape:
        raise InputError(f"images: expected the shape (K, H, W) or (K, H, W, 3), not {shape}")
    if shape[0] != count:
        raise InputError(f"images: the shape {shape} holds {shape[0]} images, but there are {count} lights")
    if images.dtype in (np.bool_, torch.bool):
        raise InputError("images: expected brightness values, not booleans")
    return images


def as_shots(value: Any, name: str, leading: int, channels: int) -> np.ndarray | Tensor:
    """Calibration images with `leading` axes before their channels, which are made an axis too."""
    shots = as_array(value, name)
    shape = tuple(shots.shape)
    if len(shape) < leading or shape[leading:] not in ((), (1,), (channels,)) or 0 in shape:
        axes = "K, H, W" if leading == 3 else "H, W"
        expected = f"({axes})" if channels == 1 else f"({axes}) or ({axes}, 3)"
        raise InputError(f"{name}: expected the shape {expected}, not {shape}")
    if shots.dtype in (np.bool_, torch.bool):
        raise InputError(f"{name}: expected brightness values, not booleans")
    return shots if len(shape) > leading else shots[..., None]


def as_mask(value: Any, size: tuple[int, int]) -> Tensor:
    """(H, W) booleans, set where `value` is positive; everywhere if it is None."""
    if value is None:
        return torch.from_numpy(np.ones(size, bool))
    mask = as_array(value, "mask")
    if tuple(mask.shape) not in (size, (*size, 1), (*size, 3)):
        raise InputError(f"mask: has the shape {tuple(mask.shape)}, but the images are {size}")
    if isinstance(mask, Tensor):
        inside: np.ndarray | Tensor = mask.float() > 0
    else:
        is_ready = mask.dtype == bool and mask.flags.c_contiguous and mask.flags.writeable
        inside = mask if is_ready else np.greater(mask, 0, order="C")
    if not inside.any():
        raise InputError("mask: the mask is empty")
    return torch.as_tensor(inside.any(2) if inside.ndim == 3 else inside).contiguous()


def like(given: Any, result: Tensor) -> Any:
    """A result of the kind that the user passed: a tensor on their device, or else an array."""
    return result.to(given.device) if isinstance(given, Tensor) else result.numpy(force=True)
