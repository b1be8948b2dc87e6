"""Argument checks that all ops share."""

from functools import reduce
from typing import Any

import torch
from torch import Tensor

FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)


def sum_dtype(dtype: torch.dtype) -> torch.dtype:
    """The dtype in which values of `dtype` are computed and summed."""
    return torch.float64 if dtype == torch.float64 else torch.float32


def check_float(name: str, tensor: object) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"expected {name} to be a torch.Tensor, got {type(tensor).__name__}")
    if tensor.dtype not in FLOATS:
        raise TypeError(f"expected {name} to be float32, float64, float16 or bfloat16, got {tensor.dtype}")


def matching_floats(**tensors: Tensor | None) -> tuple[Any, ...]:
    """Return the tensors in order, once they are known to share a device and a floating dtype.

    Under autocast, where mixed dtypes are the rule, they are promoted to the widest. All but the first may
    be None.
    """
    first = None
    mixed = False
    for name, tensor in tensors.items():
        if first is None:
            check_float(name, tensor)
            first, first_name = tensor, name
        elif tensor is not None:
            check_float(name, tensor)
            if tensor.device != first.device:
                raise ValueError(f"expected {name} on {first.device} like {first_name}, got {tensor.device}")
            if tensor.dtype != first.dtype:
                if not is_autocasting(first):
                    raise TypeError(
                        f"expected {name} to be {first.dtype} like {first_name}, got {tensor.dtype}"
                    )
                mixed = True
    if not mixed:
        return tuple(tensors.values())
    widest = reduce(torch.promote_types, [t.dtype for t in tensors.values() if t is not None])
    return tuple(None if t is None else t.to(widest) for t in tensors.values())


def is_autocasting(tensor: Tensor) -> bool:
    return not tensor.is_meta and torch.is_autocast_enabled(tensor.device.type)
