"""Height from normals: a reweighted fit that lets go of the edges that cross a depth step."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastps.io.quantities import check_pixel_size
from fastps.ops.native import kernels
from fastps.stereo.outputs.options import check_height_size
from fastps.stereo.surface.edges import INSIDE, Edges, measure_edges, padded_map
from fastps.stereo.surface.normal_maps import NormalMap

# The most rounds of each loss: the absolute one is convex and finds steps, the logarithmic one opens them.
_ROUNDS = {1: 4, 2: 4}
_TOLERANCE = 3e-5  # of the heights' range
_STEP = 1.5  # pixels of misfit, beyond what noise explains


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
    edges, present = measure_edges(normals)
    heights = _fit(edges, padded_map(normals), padded_map(normals, 2))
    joined = _unbroken(edges, heights)
    del edges
    grounded, islands = _ground_islands(heights[INSIDE].numpy(), present)
    return Relief(torch.from_numpy(grounded).mul_(pixel_size), joined, islands)


def _fit(edges: Edges, heights: Tensor, weights: Tensor) -> Tensor:
    changed = torch.zeros(1, dtype=torch.int64, device="cpu")
    kernels.weigh_edges(*edges, heights, 0, weights, changed)
    kernels.fit_heights(edges.rises, weights, heights, 4, 0)
    for hardness, rounds in _ROUNDS.items():
        for _ in range(rounds):
            kernels.weigh_edges(*edges, heights, hardness, weights, changed)
            if not changed:
                break
            kernels.fit_heights(edges.rises, weights, heights, 1, 0)
    low, high = heights.aminmax()
    kernels.fit_heights(edges.rises, weights, heights, 40, _TOLERANCE * float(high - low))
    return heights


def _unbroken(edges: Edges, heights: Tensor) -> Tensor:
    """(2, H, W): the edges that are present and are no step. It uses up their rises."""
    misfits = edges.rises
    misfits[0, :, :-1].add_(heights[:, :-1]).sub_(heights[:, 1:])
    misfits[1, :-1].add_(heights[:-1]).sub_(heights[1:])
    return (misfits.square_().sub_(edges.slacks)[INSIDE] < _STEP**2) & (edges.trusts[INSIDE] > 0)


def _ground_islands(heights: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, int]:
    """The heights with each island's lowest point at zero, and the number of islands."""
    from scipy.ndimage import label

    labels, count = label(present)
    heights = heights.copy()
    lowest = np.full(count + 1, np.inf, np.float32)
    np.minimum.at(lowest, labels.ravel(), heights.ravel())
    heights -= lowest[labels]  # label 0 is the absent pixels, which are all at zero
    return heights, int(count)
