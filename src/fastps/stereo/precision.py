"""Which arithmetic and which kernels the stereo networks run on."""

import torch
from torch import Tensor

from fastps.devices import has_native_bfloat16
from fastps.ops.modes import needs_grad


def fastest_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware multiplies it natively, and float32 elsewhere."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_native_bfloat16(device))


def is_cpu_inference(*tensors: Tensor) -> bool:
    """Whether the networks' own C++ kernels, which have no backward pass, can take these tensors."""
    return tensors[0].is_cpu and not needs_grad(*tensors)
