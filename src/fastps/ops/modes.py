"""What PyTorch is doing around a call, which decides whether a kernel may be called directly."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch.autograd import forward_ad

KERNEL_DEVICES = ("cpu", "cuda") if find_spec("triton") else ("cpu",)


def _ordinary_keys() -> int:
    names = ["BackendSelect", "ADInplaceOrView"]
    names += [prefix + device.upper() for device in KERNEL_DEVICES for prefix in ("", "Autograd", "Autocast")]
    keys = DispatchKeySet(DispatchKey.CPU)
    for name in names:
        keys = keys.add(getattr(DispatchKey, name))
    return keys.raw_repr()


_SPECIAL_KEYS = ~_ordinary_keys()


def is_transformed() -> bool:
    """Whether the caller is being compiled, traced, or transformed by torch.func or forward-mode AD."""
    return (
        torch.compiler.is_compiling()
        or is_forward_mode()
        or bool(torch._C._dispatch_tls_local_include_set().raw_repr() & _SPECIAL_KEYS)
    )


def is_ordinary(tensors: Sequence[Tensor]) -> bool:
    """Whether kernels can be called directly: on plain strided tensors, with nothing transforming them."""
    if is_transformed():
        return False
    keys = 0
    for tensor in tensors:
        keys |= torch._C._dispatch_keys(tensor).raw_repr()
    return not keys & _SPECIAL_KEYS


def needs_grad(*args: Any) -> bool:
    return torch.is_grad_enabled() and torch._C._any_requires_grad(*args)


def is_forward_mode() -> bool:
    return forward_ad._current_level >= 0
