"""The edges between neighbouring pixels. csrc/height/edges.h explains what the normals say about them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fastps.ops.native import kernels
from fastps.stereo.surface.normal_maps import NormalMap

_MARGIN = 3  # of absent pixels around the kernels' maps
INSIDE = (..., slice(_MARGIN, -_MARGIN), slice(_MARGIN, -_MARGIN))
_SAMPLED_ROWS = 64
_REGION = 72  # pixels; even several steps' curl covers well under half of a square this wide


class Edges(NamedTuple):
    """Padded maps of each pixel's edge to the right, and its edge downward."""

    rises: Tensor
    trusts: Tensor  # zero where either pixel is absent
    slacks: Tensor


def measure_edges(normals: NormalMap) -> tuple[Edges, np.ndarray]:
    """The edges, and (H, W) booleans for the pixels that are present."""
    unit, present = padded_map(normals, 3), np.empty((normals.height, normals.width), bool)
    for rows, band, inside in normals.bands():
        unit[INSIDE][:, rows], present[rows] = band, inside.numpy()
    turn = _usual_turn(unit[INSIDE].numpy(), present)
    edges, curls = Edges(*(padded_map(normals, 2) for _ in Edges._fields)), padded_map(normals)
    kernels.measure_rises(unit, turn, edges.rises, curls)
    usual_curls = padded_map(normals)
    usual_curls[INSIDE] = _usual_curls(curls[INSIDE], edges.rises[INSIDE], torch.from_numpy(present))
    kernels.judge_edges(unit, turn, edges.rises, curls, usual_curls, edges.trusts, edges.slacks)
    return edges, present


def padded_map(normals: NormalMap, *planes: int) -> Tensor:
    """Zeros, of which `INSIDE` is the image. NumPy's lie on huge pages, and cost nothing until touched."""
    shape = (*planes, normals.height + 2 * _MARGIN, normals.width + 2 * _MARGIN)
    return torch.from_numpy(np.zeros(shape, np.float32))


def _usual_turn(unit: np.ndarray, present: np.ndarray) -> float:
    """The median squared difference between neighbouring normals, in a sample of the rows."""
    rows = np.flatnonzero(present[:-1].any(axis=1))
    rows = rows[:: len(rows) // _SAMPLED_ROWS + 1]
    own, inside = unit[:, rows], present[rows]
    rightward = np.square(np.diff(own)).sum(axis=0)[inside[:, 1:] & inside[:, :-1]]
    downward = np.square(unit[:, rows + 1] - own).sum(axis=0)[inside & present[rows + 1]]
    turns = np.concatenate([rightward, downward])
    return float(np.median(turns)) if len(turns) else 0.0


def _usual_curls(curls: Tensor, rises: Tensor, present: Tensor) -> Tensor:
    """The median curl around each pixel, relative to the steepness."""
    height, width = curls.shape
    step, side = 3, _REGION // 3
    samples = curls[::step, ::step] / rises[:, ::step, ::step].square().sum(0).add_(1)
    samples.masked_fill_(~present[::step, ::step], torch.nan)
    samples = F.pad(samples, (0, -samples.shape[1] % side, 0, -samples.shape[0] % side), value=torch.nan)
    medians = samples.unfold(0, side, side).unfold(1, side, side).flatten(2).nanmedian(2).values
    spread = F.interpolate(medians.nan_to_num_(0)[None, None], scale_factor=_REGION, mode="bilinear")
    return spread[0, 0, :height, :width]
