"""Which device to compute on."""

import torch

from fastps.errors import InputError


def choose_device(device: torch.device | str | None, *data: object) -> torch.device:
    """The device asked for, if it works; else an accelerator that holds `data`; else a GPU; else the CPU."""
    if device is None:
        held = (item.device for item in data if isinstance(item, torch.Tensor) and not item.is_cpu)
        return next(held, None) or torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:  # which one depends on the backend
        raise InputError(
            f"device {str(device)!r} cannot be used: {str(error).splitlines()[0][:200]}"
        ) from error


def has_native_bfloat16(device: torch.device) -> bool:
    """Whether the device multiplies bfloat16 faster than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
