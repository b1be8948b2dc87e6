"""The mosaic network: LI-Net fills in sparse observation maps, and NE-Net turns them into normals."""

from abc import abstractmethod
from dataclasses import dataclass

from torch import Tensor

from fastps.stereo.networks.base import StereoNet
from fastps.stereo.networks.context import Context


@dataclass(frozen=True)
class MosaicOutput:
    normals: Tensor  # (B, 3, H, W)
    dense: Tensor  # (B, H * W, cells): each pixel's interpolated map
    coverage: Tensor  # (B, 1, cells): non-zero where a light was observed
    scale: Tensor  # (B, 1, H * W): the image value that a map takes as its unit


class MosaicNet(StereoNet):
    """Either configuration; `build_network("mosaic", "paper" or "compact")` makes one."""

    map_weight: float  # of the two losses on the dense maps, beside the angular error

    @abstractmethod
    def forward(self, images: Tensor, mask: Tensor, lights: Tensor, context: Context) -> MosaicOutput:
        """Run both networks on (B, K, C, H, W) images."""

    @abstractmethod
    def true_maps(self, values: Tensor, lights: Tensor) -> tuple[Tensor, Tensor]:
        """What `dense` should be, and its coverage, from (B, D, H, W) values in units of `scale`."""


def by_pixel(maps: Tensor, coverage: Tensor) -> tuple[Tensor, Tensor]:
    """Maps in the "pixels" layout as (B, P, C * cells), and their coverage as (B, 1, cells)."""
    return maps.unflatten(0, (len(coverage), -1)).flatten(2), coverage.flatten(2)
