"""The precision in which the networks' layers run."""

import torch


def fastest_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware multiplies it natively, and float32 elsewhere."""
    if device.type == "cuda":
        is_native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        is_native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=is_native)
