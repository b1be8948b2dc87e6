"""Planes, one a light, turned into the rows, one a pixel, that layers read."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fastps.ops.memory import empty
from fastps.ops.native import kernels
from fastps.stereo.precision import is_cpu_inference


class Logarithm(NamedTuple):
    """gain * log(value + offset) + shift, where value + offset is positive."""

    gain: float
    offset: float
    shift: float = 0.0

    def __call__(self, values: Tensor) -> Tensor:
        return self.gain * (values + self.offset).log() + self.shift


def as_rows(planes: Tensor, dtype: torch.dtype, curve: Logarithm | None = None) -> Tensor:
    """(B, P, K) from (B, K, P) float32, with a zero added to each row if K is odd."""
    batch, count, pixels = planes.shape
    if not is_cpu_inference(planes):
        return F.pad((curve(planes) if curve else planes).mT, (0, count % 2)).to(dtype)
    rows = empty(planes, (batch, pixels, count + count % 2), dtype)
    kernels.planes_to_rows(rows, planes.contiguous(), *(curve or (0.0, 0.0, 0.0)))
    return rows
