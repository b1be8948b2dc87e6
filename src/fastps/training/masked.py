"""The mean that the networks' losses take."""

from torch import Tensor


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Weighted by a mask that broadcasts to the values; zero if it is empty."""
    return (values * mask).sum() / mask.expand_as(values).sum().clamp(min=1)
