"""Height from normals: a reweighted fit that lets go of the edges that cross a depth step.

The arithmetic is in csrc/height.cpp; csrc/height/edges.h explains how steps are told.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastps.ops.native import kernels
from fastps.stereo.output_options import check_height_size, check_pixel_size
from fastps.stereo.surface.normal_maps import NormalMap

_MARGIN = 3  # of absent pixels around the kernels' maps
_INSIDE = (..., slice(_MARGIN, -_MARGIN), slice(_MARGIN, -_MARGIN))
# Of each round's loss. The absolute loss is convex and finds the steps; the logarithmic one opens them fully.
_HARDNESS = (1, 1, 1, 2, 2, 2)
_TOLERANCE = 3e-5  # of the heights' range
_SAMPLED_ROWS = 64


@dataclass(frozen=True)
class Relief:
    heights: Tensor  # (H, W)
    joined: Tensor  # (2, H, W) bool: whether the surface runs on to the pixel on the right, and the one below
    islands: int


def height_map(normals: Any, mask: Any = None, *, pixel_size: float = 1.0) -> Any:
    """The surface's height toward the camera as (H, W) float32, with its holes and depth steps.

    Normals say nothing of how separate islands of the mask lie to each other, so each has its lowest point at
    zero. Outside the mask the height is zero. The view is orthographic, and the work is done on the CPU.

    Args:
        normals: (H, W, 3); x right, y up, z toward the camera. NumPy in gives NumPy out, a tensor a tensor.
        mask: (H, W), positive on the surface; by default wherever the normal is not zero.
        pixel_size: the width of a pixel on the surface, in the unit wanted.

    Raises:
        InputError: naming the argument and the cause.

    Example:
        >>> height_map(np.tile([-0.6, 0.0, 0.8], (1, 3, 1)), pixel_size=2).round(3)
        array([[0. , 1.5, 3. ]], dtype=float32)
    """
    check_pixel_size(pixel_size)
    source = NormalMap(normals, mask, "cpu")
    return source.like_given(integrate(source, pixel_size).heights)


def integrate(normals: NormalMap, pixel_size: float) -> Relief:
    check_height_size(normals.height, normals.width)
    present, edges = _measure_edges(normals)
    rises, trusts, slacks = edges
    heights, weights = _zeros(normals), _zeros(normals, 2)
    changed = torch.zeros(1, dtype=torch.int64, device="cpu")

    kernels.weigh_edges(*edges, heights, 0, weights, changed)
    kernels.fit_heights(rises, weights, heights, 4, 0)
    for hardness in _HARDNESS:
        kernels.weigh_edges(*edges, heights, hardness, weights, changed)
        if not changed and hardness == _HARDNESS[-1]:
            break
        if changed:
            kernels.fit_heights(rises, weights, heights, 2, 0)
    low, high = heights.aminmax()
    kernels.fit_heights(rises, weights, heights, 40, _TOLERANCE * float(high - low))

    misfits = weights.zero_()
    torch.sub(heights[:, 1:], heights[:, :-1], out=misfits[0, :, :-1])
    torch.sub(heights[1:], heights[:-1], out=misfits[1, :-1])
    # A misfit of more than a pixel, beyond what noise explains, is a step.
    joined = (misfits.sub_(rises).square_().sub_(slacks)[_INSIDE] < 1) & (trusts[_INSIDE] > 0)
    del edges, rises, trusts, slacks, weights, misfits
    grounded, islands = _ground_islands(heights[_INSIDE].numpy(), present)
    return Relief(torch.from_numpy(grounded).mul_(pixel_size), joined, islands)


def _measure_edges(normals: NormalMap) -> tuple[np.ndarray, list[Tensor]]:
    """Which pixels are present, and the rise, trust and slack of the edges between them."""
    unit, present = _zeros(normals, 3), np.empty((normals.height, normals.width), bool)
    for rows, band, inside in normals.bands():
        unit[_INSIDE][:, rows], present[rows] = band, inside.numpy()
    edges = [_zeros(normals, 2) for _ in range(3)]
    kernels.measure_edges(unit, _usual_turn(unit[_INSIDE].numpy(), present), *edges)
    return present, edges


def _usual_turn(unit: np.ndarray, present: np.ndarray) -> float:
    """The median squared difference between neighbouring normals, in a sample of the rows."""
    rows = np.flatnonzero(present[:-1].any(axis=1))
    rows = rows[:: len(rows) // _SAMPLED_ROWS + 1]
    own, inside = unit[:, rows], present[rows]
    rightward = np.square(np.diff(own)).sum(axis=0)[inside[:, 1:] & inside[:, :-1]]
    downward = np.square(unit[:, rows + 1] - own).sum(axis=0)[inside & present[rows + 1]]
    turns = np.concatenate([rightward, downward])
    return float(np.median(turns)) if len(turns) else 0.0


def _ground_islands(heights: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, int]:
    """The heights with each island's lowest point at zero, and the number of islands."""
    from scipy.ndimage import label

    labels, count = label(present)
    heights = heights.copy()
    lowest = np.full(count + 1, np.inf, np.float32)
    np.minimum.at(lowest, labels.ravel(), heights.ravel())
    heights -= lowest[labels]  # label 0 is the absent pixels, which are all at zero
    return heights, int(count)


def _zeros(normals: NormalMap, *planes: int) -> Tensor:
    # NumPy puts large arrays on huge pages, and zeroes them only as they are touched.
    shape = (*planes, normals.height + 2 * _MARGIN, normals.width + 2 * _MARGIN)
    return torch.from_numpy(np.zeros(shape, np.float32))
