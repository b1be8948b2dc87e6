"""The per-observation stage of a residual pass, fused: features, a small MLP, and pooling over the lights."""

from typing import Any

import torch
from torch import Tensor

from fastps.ops.memory import empty
from fastps.ops.native import kernels
from fastps.ops.op import Kernel
from fastps.stereo.pooling import reference
from fastps.stereo.precision import is_cpu_inference

FEATURES = 12
WIDTH = 32
PADDED = 16  # features, as the kernels' matrix products need them
CHUNK = 64  # pixels that sum their gradients of the layers into one share

_kernel = Kernel(kernels.pool_observations, "fastps.stereo.pooling.triton_kernels:pool_observations")


def pool_observations(*inputs: Tensor) -> Tensor:
    """`reference.pool(reference.encode(*inputs))`, without storing the codes.

    The observations, lights and normals are constants: only the query and the layers get gradients.
    """
    if not (inputs[0].is_cpu or inputs[0].is_cuda):
        return reference.pool(reference.encode(*inputs))
    return _Pool.apply(*_for_kernels(*inputs))


def pool_both_ways(weights: Tensor, *inputs: Tensor) -> tuple[Tensor, Tensor]:
    """The same, and the (B, K, WIDTH) sums of each light's codes with the pixels' (B, 1, P) weights."""
    if not is_cpu_inference(weights, *inputs):
        codes = reference.encode(*inputs)
        return reference.pool(codes), (weights[:, None] @ codes)[:, :, 0]
    (batch, count, pixels), query = inputs[0].shape, inputs[4]
    pooled = empty(query, (batch, pixels, 2 * WIDTH))
    shares = weights.new_zeros(batch, -(-pixels // CHUNK), count, WIDTH)
    kernels.pool_both_ways(pooled, shares, weights.contiguous(), *_for_kernels(*inputs))
    return pooled, shares.sum(1)


def _for_kernels(*inputs: Tensor) -> list[Tensor]:
    *pixels, first, second, bias = inputs
    return [tensor.contiguous() for tensor in (*pixels, first.T, second.T, bias)]


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *inputs: Tensor) -> Tensor:
        context.save_for_backward(*inputs)
        query = inputs[4]
        pooled = empty(query, (*query.shape[:2], 2 * WIDTH))
        _kernel(query, (pooled, None, None, *inputs))
        return pooled

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs = context.saved_tensors
        batch, pixels, _ = inputs[4].shape
        grad_query = torch.empty_like(inputs[4])
        # Summing shares here, rather than atomically, fixes their order.
        shares = inputs[0].new_empty(batch * -(-pixels // CHUNK), PADDED + WIDTH + 1, WIDTH)
        _kernel(grad, (grad.contiguous(), grad_query, shares, *inputs))
        first, second, bias = shares.sum(0).split([PADDED, WIDTH, 1])
        return None, None, None, None, grad_query, first[:FEATURES], second, bias[0]
