"""The refining network's per-observation stage, fused: features, a small MLP, and pooling over the lights."""

from torch import Tensor

from fastps.ops.memory import empty
from fastps.ops.native import kernels
from fastps.stereo.pooling import reference
from fastps.stereo.precision import is_cpu_inference

FEATURES = 12
WIDTH = 32


def pool_observations(*inputs: Tensor) -> Tensor:
    """`reference.pool(reference.encode(*inputs))`, without storing the codes.

    The observations, lights and normals are constants: only the query and the layers get gradients.
    """
    if inputs[0].is_cuda:
        from fastps.stereo.pooling.triton_kernels import TritonPool

        return TritonPool.apply(*(tensor.contiguous() for tensor in inputs))
    if not is_cpu_inference(*inputs):
        return reference.pool(reference.encode(*inputs))
    *observed, query, first, second, bias = inputs
    pooled = empty(query, (*query.shape[:2], 2 * WIDTH))
    arguments = (*observed, query, first.T, second.T, bias)
    kernels.pool_observations(pooled, *(tensor.contiguous() for tensor in arguments))
    return pooled
