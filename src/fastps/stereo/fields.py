"""Flat fields: smooth factors that undo uneven lighting, as (K, 1 or C, h, w) at the centres of cells."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.polynomial.legendre import legvander
from torch import Tensor

from fastps.arrays.frames import Frames
from fastps.errors import InputError
from fastps.stereo.lambertian import luma
from fastps.stereo.masks import bounds, spread_over
from fastps.stereo.rig import Rig, Size

_CELLS = 128  # along each side, at most
_DIMMEST = 0.01  # of a light's usual strength; where less arrives, more amplification would show only noise
_DEGREE = 10  # at most; it follows a spotlight's edge, but not a defect under a tenth of the width
_FLAT_SAMPLES = 4096
_LOWEST_LIGHT = 0.02  # the z below which a light shows nothing of a flat surface


def against_fall_off(rig: Rig, size: Size) -> Tensor:
    """Undoes near lights' weakening with distance and off their axes. It is about 1 at the centre."""
    assert rig.near is not None
    directions, distance = rig.toward(size, *_nodes(size, _cells(size)))
    strength = distance**-2
    if rig.near.axes is not None:
        along = -(directions * torch.from_numpy(rig.near.axes)[..., None, None]).sum(1)
        strength *= along.clamp(min=0) ** torch.from_numpy(rig.near.falloff)[:, None, None]
    central = strength[:, strength.shape[1] // 2, strength.shape[2] // 2].mean()
    return _inverse((strength / central)[:, None])


def against_white(white: Frames, rig: Rig, size: Size, names: list[str]) -> Tensor:
    """Makes a matte card's shots, one under each light, show a flat surface of albedo 1."""
    cells = _cells((min(white.height, size[0]), min(white.width, size[1])))
    shots = torch.cat(
        [F.adaptive_avg_pool2d(white.select([k]).region(slice(None)), cells).cpu() for k in range(len(rig))]
    )
    facing = rig.toward(size, *_nodes(size, cells))[0][:, 2:]
    strength = shots / facing.clamp(min=_LOWEST_LIGHT)
    usual = strength.flatten(2).median(2).values.amin(1)
    if (is_black := usual <= _DIMMEST * usual.max().clamp(min=0)).any():
        raise InputError(
            f"white: the card is black under the light of {names[int(is_black.byte().argmax())]}"
        )
    return _inverse(strength)


def against_curvature(frames: Frames, mask: Tensor | None, rig: Rig) -> Tensor:
    """Makes a flat surface face the camera, but for detail finer than a polynomial can follow.

    It is fitted to each frame's share of a pixel's light, which does not depend on the albedo.
    """
    places = spread_over(mask, frames.size, _FLAT_SAMPLES)
    facing = rig.toward(frames.size, *places)[0][:, 2]
    is_above = (facing.amin(1) > _LOWEST_LIGHT).numpy()
    values = (luma(frames.pixels(places)) / facing).double().numpy()[is_above].clip(0)
    cells = _cells(frames.size) if frames.field is None else frames.field.shape[2:]
    strength = np.ones((len(rig), *cells), np.float32)
    if not values.any():
        return torch.from_numpy(strength)[:, None]

    level = values.mean(0)
    shares = (values / np.where(level > 0, level, 1)).T
    lit = (level / (level + 0.2 * np.quantile(level[level > 0], 0.75))) ** 4  # dark samples are mostly noise
    box = bounds(mask, frames.size)
    degree = min(max(min(map(len, box)) // 12, 2), _DEGREE)
    down, across = (_legendre(place, span, degree) for place, span in zip(places.numpy(), box, strict=True))
    i, j = np.nonzero(np.add.outer(np.arange(degree + 1), np.arange(degree + 1)) <= degree)
    coefficients = np.zeros((len(shares.T), degree + 1, degree + 1))
    coefficients[:, i, j] = _reweighted_fit((down.T[i] * across.T[j]).T, shares, lit, stiffness=i + j).T

    nodes = (axis.numpy().ravel() for axis in _nodes(frames.size, cells))
    down, across = (_legendre(place, span, degree) for place, span in zip(nodes, box, strict=True))
    strength[is_above] = down @ coefficients @ across.T
    return torch.from_numpy(1 / strength.clip(_DIMMEST, 1 / _DIMMEST))[:, None]


def _legendre(places: np.ndarray, span: range, degree: int) -> np.ndarray:
    return legvander((2 * (places + 0.5 - span.start) / len(span) - 1).clip(-1.1, 1.1), degree)


def _reweighted_fit(
    terms: np.ndarray, values: np.ndarray, trust: np.ndarray, stiffness: np.ndarray
) -> np.ndarray:
    """Weighted least squares that defects do not pull on."""
    ridge = 1e-7 * trust.sum() * np.diag(stiffness**2)  # for the parts of the box that the mask leaves empty
    weights = trust
    for _ in range(4):
        weighted = terms.T * weights
        coefficients = np.linalg.solve(weighted @ terms + ridge, weighted @ values)
        misfit = np.square(values - terms @ coefficients).mean(1)
        weights = trust / (1 + misfit / (4 * np.median(misfit[trust > 0.5 * trust.max()]) + 1e-8))
    return coefficients


def _cells(size: Size) -> Size:
    return min(max(size[0], 2), _CELLS), min(max(size[1], 2), _CELLS)


def _nodes(size: Size, cells: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    rows, columns = (
        torch.from_numpy(((np.arange(count) + 0.5) * (length / count) - 0.5).astype(np.float32))
        for length, count in zip(size, cells, strict=True)
    )
    return rows[:, None], columns[None]


def _inverse(strength: Tensor) -> Tensor:
    return 1 / strength.maximum(_DIMMEST * strength.mean((2, 3), keepdim=True))
