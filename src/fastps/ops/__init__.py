"""Differentiable PyTorch ops on native kernels. They need nothing else from fastps."""

from fastps.ops.memory import release_memory
from fastps.ops.observations import observation_maps
from fastps.ops.sh import CONVOLUTION, LAMBERT, RADIANCE, sh_basis, sh_shade

__all__ = ["CONVOLUTION", "LAMBERT", "RADIANCE", "observation_maps", "release_memory", "sh_basis", "sh_shade"]
