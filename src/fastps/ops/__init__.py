"""Differentiable PyTorch ops on native kernels. They need nothing else from fastps."""

from fastps.ops.memory import release_memory
from fastps.ops.observations import observation_maps
from fastps.ops.sh import CONVOLUTION, LAMBERT, RADIANCE, convert_sh, project_environment, sh_basis, sh_shade
from fastps.ops.tiles import extract_tiles, sliding_window, stitch_tiles

__all__ = [
    "CONVOLUTION",
    "LAMBERT",
    "RADIANCE",
    "convert_sh",
    "extract_tiles",
    "observation_maps",
    "project_environment",
    "release_memory",
    "sh_basis",
    "sh_shade",
    "sliding_window",
    "stitch_tiles",
]
