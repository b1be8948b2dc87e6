"""The three scales, from coarse to fine."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from fastps.intrinsic.network import compact, paper
from fastps.intrinsic.network.estimate import Estimate, Level

MEAN_LEVEL = 0.25  # the mean of a photo inside its mask, as the network takes it
_COARSEST = 64

CONFIGURATIONS: dict[str, Callable[[], list[nn.Module]]] = {
    "paper": lambda: [paper.Coarse(), paper.Refiner(), paper.Refiner()],
    "compact": lambda: [compact.Coarse((48, 80, 128, 176)), compact.Refiner(48, 64), compact.Refiner(64, 48)],
}


class GLoSH(nn.Module):
    """An hourglass with a global light, then two residual networks that add local light.

    A 256x256 photo passes through 64x64, 128x128 and 256x256. For a larger one, of any aspect ratio, the
    first scale keeps the area of 64x64 and the second lies halfway.
    """

    def __init__(self, configuration: str = "compact") -> None:
        super().__init__()
        self.scales = nn.ModuleList(CONFIGURATIONS[configuration]())
        self.to(memory_format=torch.channels_last)

    def forward(self, image: Tensor, mask: Tensor | None = None, scales: int = 3) -> list[Estimate]:
        """Estimates from the first `scales` scales, coarsest first.

        `image` is (B, 3, H, W) with even sides, linear, with a mean of about MEAN_LEVEL; `mask` is
        (B, 1, H, W), float.
        """
        photo = (
            Level(image, torch.ones_like(image[:, :1])) if mask is None else Level(image * (mask > 0), mask)
        )
        coarsest, *finer = pyramid_sizes(*photo.size)[:scales]
        estimate, context = self.scales[0](photo.resized(coarsest), photo)
        estimates = [estimate]
        for refiner, size in zip(self.scales[1:], finer, strict=False):
            estimate, context = refiner(photo.resized(size), estimate, context)
            estimates.append(estimate)
        return estimates


def pyramid_sizes(height: int, width: int) -> list[tuple[int, int]]:
    if height % 2 or width % 2:
        raise ValueError(f"the image's sides must be even, not {height} and {width}")
    shrink = min(_COARSEST / (height * width) ** 0.5, 1 / 4)
    factors = shrink, shrink**0.5, 1
    return [(2 * max(round(height * f / 2), 1), 2 * max(round(width * f / 2), 1)) for f in factors]
