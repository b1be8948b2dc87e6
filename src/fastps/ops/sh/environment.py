"""Environment maps as spherical-harmonic light."""

import math

import torch
from torch import Tensor

from fastps.ops.checks import check_float, sum_dtype
from fastps.ops.sh.basis import NORMS


def project_environment(radiance: Tensor) -> Tensor:
    """Project latitude-longitude panoramas onto the basis, for `sh_shade` with its default bands.

    The top row is +y. The middle column is -z, where the camera looks, +x is a quarter turn to its right, and
    the left and right edges meet at +z. Each texel is integrated exactly, so small maps have no bias.

    Args:
        radiance: (B, C, H, W) in linear light.

    Returns:
        (B, 9C), differentiable.

    >>> project_environment(torch.ones(1, 3, 16, 32)).shape
    torch.Size([1, 27])
    """
    check_float("radiance", radiance)
    if radiance.ndim != 4 or 0 in radiance.shape[2:]:
        raise ValueError(
            f"expected radiance of shape (B, C, H, W) with H, W >= 1, got {tuple(radiance.shape)}"
        )
    dtype = sum_dtype(radiance.dtype)
    rows, columns = (part.to(radiance.device, dtype) for part in _texel_integrals(*radiance.shape[2:]))
    with torch.autocast(radiance.device.type, enabled=False):  # a sun overflows float16
        moments = ((radiance.to(dtype) @ columns) * rows).sum(2)
    one, x, y, z, xy, yz, xz, xx, yy, zz = moments.unbind(2)
    terms = one, y, z, x, xy, yz, 3 * zz - one, xz, xx - yy
    light = torch.stack([norm * term for norm, term in zip(NORMS, terms, strict=True)], 2)
    return light.flatten(1).to(radiance.dtype)


def _texel_integrals(height: int, width: int) -> tuple[Tensor, Tensor]:
    """(H, 10) and (W, 10), whose products integrate 1, x, y, z, xy, yz, xz, xx, yy and zz over a texel.

    With x = r sin(a) and z = -r cos(a), where r² = 1 - y², the solid angle is dy da.
    """
    polar = torch.linspace(0, math.pi, height + 1, dtype=torch.float64, device="cpu")
    a = torch.linspace(-math.pi, math.pi, width + 1, dtype=torch.float64, device="cpu")
    y, r = polar.cos(), polar.sin()
    of_r, of_ry, of_rr = (y * r - polar) / 2, -(r**3) / 3, y - y**3 / 3
    antiderivatives = [
        (y, a),
        (of_r, -a.cos()),
        (y**2 / 2, a),
        (of_r, -a.sin()),
        (of_ry, -a.cos()),
        (of_ry, -a.sin()),
        (of_rr, -(a.sin() ** 2) / 2),
        (of_rr, a / 2 - (2 * a).sin() / 4),
        (y**3 / 3, a),
        (of_rr, a / 2 + (2 * a).sin() / 4),
    ]
    in_y, in_a = zip(*antiderivatives, strict=True)
    return -torch.stack(in_y, 1).diff(dim=0), torch.stack(in_a, 1).diff(dim=0)
