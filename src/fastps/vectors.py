"""Vectors laid out along axis 1, as channels are."""

from torch import Tensor


def unit(vectors: Tensor, floor: float = 1e-20) -> Tensor:
    """Normalise; zero stays zero. Several times faster than F.normalize on a CPU for this layout."""
    return vectors * (vectors.square().sum(1, keepdim=True) + floor).rsqrt()
