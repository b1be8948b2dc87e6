"""The real spherical harmonics of orders 0 to 2, and the weights that turn light into shading."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

Bands = Sequence[float]

LAMBERT: Bands = (math.pi, 2 * math.pi / 3, math.pi / 4)
"""The light is radiance and the result is irradiance on a matte surface."""

CONVOLUTION: Bands = (math.sqrt(4 * math.pi), math.sqrt(4 * math.pi / 3), math.sqrt(4 * math.pi / 5))
"""sqrt(4 pi / (2n + 1)): the light already holds the surface's kernel, as in the GLoSH supplement."""

RADIANCE: Bands = (1.0, 1.0, 1.0)
"""No weights: the result is the light's own value in the direction of the normal."""

ORDERS = (0, 1, 1, 1, 2, 2, 2, 2, 2)

# What makes each of `polynomials` a unit vector over the sphere.
NORMS = tuple(math.sqrt(n / (4 * math.pi)) for n in (1, 3, 3, 3, 15, 15, 5 / 4, 15, 15 / 4))


def polynomials(x: Tensor, y: Tensor, z: Tensor) -> tuple[Tensor, ...]:
    """The nine basis functions without their constant factors."""
    return torch.ones_like(x), y, z, x, x * y, y * z, 3 * z * z - 1, x * z, x * x - y * y


def term_weights(bands: Bands) -> list[float]:
    """The constant factor of each polynomial in a shading sum."""
    return [norm * bands[order] for norm, order in zip(NORMS, ORDERS, strict=True)]


def sh_basis(directions: Tensor, dim: int = -1) -> Tensor:
    """Evaluate the orthonormal basis, in the order 1, y, z, x, xy, yz, 3z²-1, xz, x²-y².

    Args:
        directions: unit vectors, used as given, with x, y and z along ``dim``.
        dim: the axis of length 3. It has length 9 in the result.

    >>> sh_basis(torch.tensor([[0.0, 0.0, 1.0]])).shape
    torch.Size([1, 9])
    """
    if directions.shape[dim] != 3:
        raise ValueError(f"directions must have length 3 along dim {dim}, got {tuple(directions.shape)}")
    terms = polynomials(*directions.unbind(dim))
    # Stacking whole planes is twice as fast as interleaving them.
    return torch.stack([norm * term for norm, term in zip(NORMS, terms, strict=True)]).movedim(0, dim)
