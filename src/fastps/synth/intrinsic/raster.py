"""A scan-line rasteriser in tensor operations, for a batch of square pinhole views.

Edges and depth are linear in homogeneous pixel coordinates, so triangles that reach behind the eye need
no clipping. The work is proportional to the number of covered pixels.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.linalg import cross
from torch.nn import functional as F

_NEAR = 0.05


@dataclass(frozen=True)
class Views:
    eye: Tensor  # (V, 3)
    axes: Tensor  # (V, 3, 3): rows point right, up and backward
    focal: Tensor  # (V,), in half image widths

    @classmethod
    def looking(cls, eye: Tensor, toward: Tensor, focal: Tensor, up: Tensor) -> "Views":
        back = F.normalize(-toward, dim=-1)
        right = F.normalize(cross(up, back), dim=-1)
        return cls(eye, torch.stack([right, cross(back, right), back], -2), focal)

    @property
    def projection(self) -> Tensor:
        """(V, 3, 3): an offset from the eye to (column, row, 1) * depth, with the image spanning -1 to 1."""
        return self.axes * torch.stack([self.focal, -self.focal, -torch.ones_like(self.focal)], -1)[..., None]


def transform(matrices: Tensor, points: Tensor) -> Tensor:
    """Apply (..., M, 3) matrices to (..., N, 3) points. Batched products this small are slow in BLAS."""
    x, y, z = (points[..., None, axis] * matrices[..., None, :, axis] for axis in range(3))
    return x + y + z


def expand_runs(lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Enumerate consecutive runs: each element's run, and its position in it."""
    run = torch.repeat_interleave(lengths)
    return run, torch.arange(len(run), device=run.device) - (lengths.cumsum(0) - lengths)[run]


def edge_functions(corners: Tensor) -> Tensor:
    """(T, 3, 3): row i times (column, row, 1) is proportional to corner i's barycentric weight."""
    start, end = corners.roll(-1, 1), corners.roll(1, 1)
    # This form is exactly antisymmetric, so neighbours leave no crack, and it is precise for short edges.
    edges = cross(start + end, end - start)
    return edges * (face_normals(corners) * corners[:, 0]).sum(-1).sign()[:, None, None]


def face_normals(corners: Tensor) -> Tensor:
    """(T, 3), of twice the triangles' area in length."""
    return cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])


def rasterize(corners: Tensor, view: Tensor, views: int, size: int) -> tuple[Tensor, Tensor]:
    """The nearest triangle and its depth, each (views, size, size). Depth is zero where there is none.

    `corners` (T, 3, 3) are projected by `Views.projection`, and `view` (T,) says whose they are.
    """
    half = size / 2
    depth = corners[..., 2]
    rows = (corners[..., 1] / depth.clamp(min=_NEAR) + 1) * half - 0.5
    whole = depth.amin(1) > _NEAR
    top, height = _span(rows.amin(1).where(whole, 0), rows.amax(1).where(whole, size), size)
    triangle, row = expand_runs(height * (depth.amax(1) > _NEAR))
    row += top[triangle]
    y = (row + 0.5) / half - 1

    edges = edge_functions(corners)[triangle]
    slope = edges[..., 0]
    slope = slope.where(slope != 0, 1e-20)
    crossing = (1 - (edges[..., 1] * y[:, None] + edges[..., 2]) / slope) * half - 0.5
    left, width = _span(crossing.where(slope > 0, 0).amax(1), crossing.where(slope < 0, size).amin(1), size)

    normal = face_normals(corners)
    plane = (normal / (normal * corners[:, 0]).sum(-1, keepdim=True))[triangle]
    first = plane[:, 0] * ((left + 0.5) / half - 1) + plane[:, 1] * y + plane[:, 2]
    span, step = expand_runs(width * first.isfinite())
    nearness = torch.addcmul(first[span], (plane[:, 0] / half)[span], step.float()).clamp_(min=0)

    # Positive floats order as their bits do, so one maximum finds the nearest depth and its triangle.
    keys = nearness.view(torch.int32).long().bitwise_left_shift_(32).bitwise_or_(triangle[span])
    pixel = ((view[triangle] * size + row) * size + left)[span] + step
    nearest = keys.new_zeros(views * size * size).scatter_reduce_(0, pixel, keys, "amax").view(-1, size, size)
    nearness = (nearest >> 32).int().view(torch.float32)
    return nearest & 0xFFFFFFFF, nearness.reciprocal().where(nearness > 0, 0)


def _span(low: Tensor, high: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The first pixel centre between two bounds, and how many there are."""
    first = low.clamp(0, size).ceil().long()
    return first, (high.clamp(-1, size - 1).floor().long() - first + 1).clamp_(min=0)
