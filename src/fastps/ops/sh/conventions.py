"""Coefficients written in other projects' conventions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fastps.ops.checks import check_float, sum_dtype
from fastps.ops.sh.basis import sh_basis


@dataclass(frozen=True)
class _Convention:
    functions: tuple[int, ...] = tuple(range(9))  # which of ours each of their nine is
    factors: tuple[float, ...] = (1,) * 9
    axes: tuple[str, str, str] = ("x", "y", "z")
    channels_last: bool = False


_BASRI_JACOBS = _Convention(functions=(0, 2, 3, 1, 6, 7, 5, 8, 4))
_CONVENTIONS = {
    "dpr": _Convention(axes=("x", "-z", "y")),
    "sfsnet": _BASRI_JACOBS,
    "glosh": _BASRI_JACOBS,
    # DECA weighs orders 1 and 2 as LAMBERT does, but leaves pi out of order 0.
    "deca": _Convention((0, 3, 1, 2, 4, 7, 5, 8, 6), (1 / math.pi,) + (1,) * 8, channels_last=True),
    "gsplat": _Convention(factors=(1, -1, 1, -1, 1, -1, 1, -1, 1), channels_last=True),
}


def convert_sh(coefficients: Tensor, source: str, *, axes: Sequence[str] | None = None) -> Tensor:
    """Rewrite another project's light so that `sh_shade` gives what that project's own formula gives.

    Args:
        coefficients: In the source's layout, with any further dimensions, such as a local light's, at the
            end. That is (B, 9C) for "dpr", "sfsnet" and "glosh", and (B, K, C) for "deca" (K = 9) and
            "gsplat" (K = 1, 4, 9, 16 or 25; orders above 2 are dropped).
        source: One of those names. Shade with `RADIANCE` for "gsplat", and with `LAMBERT` for the others.
        axes: Where the source's x, y and z point among the axes of your normals, such as ("x", "-y", "-z").
            By default DPR's camera axes are turned into ours, and the others' are kept.

    Returns:
        (B, 9C, ...), differentiable.

    >>> convert_sh(torch.randn(4, 9, 3), "deca").shape
    torch.Size([4, 27])
    """
    check_float("coefficients", coefficients)
    if source not in _CONVENTIONS:
        raise ValueError(f"expected source to be one of {', '.join(_CONVENTIONS)}, got {source!r}")
    convention = _CONVENTIONS[source]
    theirs = _by_channel(coefficients, source, convention.channels_last).movedim(2, -1)
    dtype = sum_dtype(theirs.dtype)
    matrix = _matrix(convention, convention.axes if axes is None else axes).to(theirs.device, dtype)
    with torch.autocast(theirs.device.type, enabled=False):
        ours = theirs.to(dtype) @ matrix[: theirs.shape[-1]]
    return ours.movedim(-1, 2).flatten(1, 2).to(coefficients.dtype)


def _by_channel(coefficients: Tensor, source: str, channels_last: bool) -> Tensor:
    """(B, C, at most 9, ...)"""
    shape = tuple(coefficients.shape)
    if not channels_last:
        if len(shape) < 2 or shape[1] % 9:
            raise ValueError(f"expected {source} coefficients of shape (B, 9C), got {shape}")
        return coefficients.unflatten(1, (shape[1] // 9, 9))
    counts = (1, 4, 9, 16, 25) if source == "gsplat" else (9,)
    if len(shape) < 3 or shape[1] not in counts:
        raise ValueError(f"expected {source} coefficients of shape (B, K, C) with K in {counts}, got {shape}")
    return coefficients[:, :9].transpose(1, 2)


def _matrix(convention: _Convention, axes: Sequence[str]) -> Tensor:
    """Row k is their function k in our basis."""
    if sorted(axis.removeprefix("-") for axis in axes) != ["x", "y", "z"]:
        raise ValueError(f'expected axes to name x, y and z once each, as in ("x", "-z", "y"), got {axes!r}')
    # The mean over an icosahedron's corners integrates products of two basis functions exactly.
    golden = (1 + math.sqrt(5)) / 2
    corners = [[0, a, b, 0, a][i : i + 3] for a in (1, -1) for b in (golden, -golden) for i in range(3)]
    ours = torch.tensor(corners, dtype=torch.float64, device="cpu") / math.hypot(1, golden)
    turned = torch.stack([ours[:, "xyz".index(axis[-1])] * (-1 if "-" in axis else 1) for axis in axes], 1)
    theirs = sh_basis(turned)[:, convention.functions] * ours.new_tensor(convention.factors)
    matrix = 4 * math.pi / len(corners) * theirs.T @ sh_basis(ours)
    return matrix.where(matrix.abs() > 1e-9, 0)
