"""Gradients and curvature, which need only a pixel's neighbours."""

from typing import Any

import torch
from torch import Tensor

from fastps.errors import InputError
from fastps.io.quantities import check_pixel_size
from fastps.ops.memory import empty
from fastps.stereo.surface.normal_maps import GRAZING, NormalMap


def gradients(normals: Any, mask: Any = None) -> Any:
    """The slopes dz/dx and dz/dy as (H, W, 2) float32, with x right and y up. They have no unit.

    Args:
        normals: (H, W, 3). NumPy in gives NumPy out, a tensor gives a tensor.
        mask: (H, W), positive on the surface. Outside it, and where a normal is zero, slopes are zero.

    Example:
        >>> gradients([[[-0.6, 0.0, 0.8]]])[0, 0, 0].item()
        0.75
    """
    source = NormalMap(normals, mask)
    slopes = _new_map(source, 2)
    for rows, (x, y, z), _ in source.bands():
        run = z.clamp_(min=GRAZING).neg_()
        torch.stack([x.div_(run), y.div_(run)], dim=2, out=slopes[rows])
    return source.like_given(slopes)


def curvature(normals: Any, mask: Any = None, *, pixel_size: float = 1.0, kind: str = "mean") -> Any:
    """Curvature as (H, W) float32, from the change of the normals between neighbours on the surface.

    Args:
        normals: (H, W, 3). NumPy in gives NumPy out, a tensor gives a tensor.
        mask: (H, W), positive on the surface. Outside it, and where a normal is zero, curvature is zero.
        pixel_size: the width of a pixel on the surface, in the unit wanted.
        kind: "mean" is 1 / r on a ball of radius r, and negative in a dent. "gaussian" is 1 / r² on both,
            and negative on a saddle.
    """
    if kind not in ("mean", "gaussian"):
        raise InputError(f"kind: {kind!r} is neither mean nor gaussian")
    check_pixel_size(pixel_size)
    source = NormalMap(normals, mask)
    result = _new_map(source)
    for rows, unit, present in source.bands(margin=1):
        # The derivatives of the normal's x and y are the shape operator; image rows run against y.
        wanted = unit[:2] if kind == "gaussian" else unit[:1]
        rightward = _derivative(wanted[:, 1:-1], present[1:-1], -1)
        wanted = unit[:2] if kind == "gaussian" else unit[1:2]
        downward = _derivative(wanted[..., 1:-1], present[:, 1:-1], -2)
        if kind == "mean":
            torch.mul(rightward[0].sub_(downward[0]), 0.5 / pixel_size, out=result[rows])
        else:
            result[rows] = (rightward[1] * downward[0] - rightward[0] * downward[1]) / pixel_size**2
    return source.like_given(result)


def _derivative(values: Tensor, present: Tensor, axis: int) -> Tensor:
    """Central differences, or one-sided ones beside a gap, without the first and last along `axis`."""
    count = present.shape[axis] - 2
    joined = present.narrow(axis, 0, count + 1) * present.narrow(axis, 1, count + 1)

    def sum_of_sides(edges: Tensor) -> Tensor:
        return edges.narrow(axis, 0, count) + edges.narrow(axis, 1, count)

    return sum_of_sides(values.diff(dim=axis).mul_(joined)).div_(sum_of_sides(joined).clamp_(min=1))


def _new_map(source: NormalMap, *channels: int) -> Tensor:
    like = torch.empty(0, dtype=torch.float32, device=source.device)
    return empty(like, (source.height, source.width, *channels))
