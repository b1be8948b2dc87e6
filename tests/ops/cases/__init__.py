"""What the contract matrix runs. Each module here describes one family of ops.

A module has CASES, and optionally BAD_CALLS, a list of (call, exception, message pattern), and
`huge(device)`, which checks a call on more than 2^31 elements. The first case takes the slow tests.
"""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

import torch


@dataclass(frozen=True)
class Case:
    name: str
    op: Callable
    reference: Callable
    inputs: Callable  # (batch, height, width) -> float64 tensors
    constant: tuple = ()  # the inputs that get no gradient
    exact: tuple = ()  # the inputs that stay float32 beside half-precision ones

    def make(self, size, dtype=torch.float64, device="cpu", seed=0):
        torch.manual_seed(seed)
        wide = torch.promote_types(dtype, torch.float32)
        return [
            tensor.to(device, wide if i in self.exact else dtype).requires_grad_(i not in self.constant)
            for i, tensor in enumerate(self.inputs(*size))
        ]

    def check(self, inputs, op=None, layout=lambda grad: grad):
        """Assert that the values and gradients are the float64 reference's, but for rounding."""
        wide = [tensor.detach().cpu().double().requires_grad_(tensor.requires_grad) for tensor in inputs]
        out, expected = (op or self.op)(*inputs), self.reference(*wide)
        assert (out.dtype, out.device) == (inputs[0].dtype, inputs[0].device)
        assert out.is_contiguous()
        assert_rounds_to(out, expected)
        grad = layout(torch.randn(out.shape).to(out))
        found = gradients(out, inputs, grad)
        if expected.numel():
            for actual, wanted in zip(found, gradients(expected, wide, grad.cpu().double()), strict=True):
                assert_rounds_to(actual, wanted, out.dtype)
        else:
            assert not any(actual.any() for actual in found)


def gradients(out, inputs, grad):
    wanted = [tensor for tensor in inputs if tensor.requires_grad]
    return torch.autograd.grad(out, wanted, grad, materialize_grads=True) if wanted else ()


def assert_rounds_to(actual, expected, dtype=None):
    """Allow one rounding to the dtype, on top of the error of sums in float32 (or float64)."""
    dtype = dtype or actual.dtype
    scale = expected.detach().abs().max().item() if expected.numel() else 0
    sums = 1e-12 if dtype == torch.float64 else 2e-5
    limits = torch.finfo(dtype)
    atol = sums * scale + limits.smallest_normal * limits.eps
    torch.testing.assert_close(actual.cpu().double(), expected.cpu().double(), rtol=limits.eps, atol=atol)


def _spaced(tensor):
    spaced = tensor.new_full([2 * size + 1 for size in tensor.shape[-2:]], torch.nan)
    spaced = spaced.repeat(*tensor.shape[:-2], 1, 1)
    return spaced[..., 1::2, 1::2].copy_(tensor)


def _cropped(tensor):
    return torch.nn.functional.pad(tensor, (1, 2, 1, 1), value=torch.nan)[..., 1:-1, 1:-2]


# Each returns a tensor of the same shape. Gaps hold NaN, so a kernel that reads one shows it.
LAYOUTS = {
    "channels-last": lambda tensor: tensor.movedim(1, -1).contiguous().movedim(-1, 1),
    "transposed": lambda tensor: tensor.mT.contiguous().mT,
    "spaced": _spaced,
    "cropped": _cropped,
    "expanded-batch": lambda tensor: tensor[:1].expand_as(tensor),
    "expanded-pixels": lambda tensor: tensor[..., :1, :1].expand_as(tensor) if tensor.ndim > 3 else tensor,
}


def rearranged(inputs, layout):
    return [layout(tensor.detach()).requires_grad_(tensor.requires_grad) for tensor in inputs]


def families():
    return [import_module(f"cases.{module.name}") for module in pkgutil.iter_modules(__path__)]


def all_cases():
    return [case for family in families() for case in family.CASES]


def leading_cases():
    return [family.CASES[0] for family in families()]


def name_of(value):
    return value.name if isinstance(value, Case) else str(value).removeprefix("torch.").replace(" ", "")
