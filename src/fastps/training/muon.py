"""Muon (Jordan et al., 2024): momentum, orthogonalised, for a network's hidden weight matrices.

torch.optim.Muon takes no convolution kernels, and launches a dozen kernels for each matrix, which would
dominate a small network's step on a GPU. This one pads matrices of similar size into one batch.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from fastps.devices import has_native_bfloat16

MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_BATCH_ROWS = 128


def orthogonalize(matrices: Tensor) -> Tensor:
    """Move the singular values of (N, rows, columns >= rows) matrices close to one. Zero rows stay zero."""
    linear, cubic, quintic = _NEWTON_SCHULZ
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if has_native_bfloat16(x.device) else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x.to(matrices.dtype)


def _wide(matrix: Tensor) -> Tensor:
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix


def _size_class(parameter: Tensor) -> tuple[int, int]:
    """Padding is nearly free on a GPU, and launches are nearly free on a CPU."""
    rows, columns = sorted((len(parameter), parameter[0].numel()))
    if parameter.is_cpu:
        return rows, columns
    return (rows - 1) // _BATCH_ROWS, (columns // _BATCH_ROWS).bit_length() // 2


class Muon(torch.optim.Optimizer):
    """Updates have about the size of AdamW's, so both take the same learning rate."""

    def __init__(self, parameters: list[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            similar = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    similar[_size_class(parameter)].append(parameter)
            for parameters in similar.values():
                self._update(parameters, group["lr"], group["weight_decay"])

    def _update(self, parameters: list[Any], lr: float, weight_decay: float) -> None:
        for parameter in parameters:
            if not self.state[parameter]:
                self.state[parameter]["momentum"] = torch.zeros_like(parameter)
        momenta = [self.state[parameter]["momentum"] for parameter in parameters]
        gradients = [parameter.grad for parameter in parameters]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        directions = [direction.flatten(1) for direction in torch._foreach_lerp(gradients, momenta, MOMENTUM)]

        shapes = [_wide(direction).shape for direction in directions]
        batch = parameters[0].new_zeros(len(shapes), *map(max, zip(*shapes, strict=True)))
        for slot, direction, (rows, columns) in zip(batch, directions, shapes, strict=True):
            slot[:rows, :columns] = _wide(direction)
        torch._foreach_mul_(parameters, 1 - lr * weight_decay)
        for parameter, slot, (rows, columns) in zip(parameters, orthogonalize(batch), shapes, strict=True):
            update = slot[:rows, :columns] if len(parameter) == rows else slot[:rows, :columns].T
            parameter.add_(update.unflatten(1, parameter.shape[1:]), alpha=-lr * 0.2 * columns**0.5)
