"""What inference and training need of a stereo network."""

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor, nn

from fastps.stereo.networks.context import Context, ContextNet


class StereoNet(nn.Module, ABC):
    tile: int  # largest window, in pixels
    overlap: int  # between neighbouring windows
    context_net: ContextNet | None
    takes_near_lights = False  # whether a rig may be (B, K, 3, P), with a direction a pixel
    estimates_error = False

    def prepare_rig(self, lights: Tensor) -> Any:
        """Whatever `predict` needs of (1, K, 3) lights, computed once for a rig."""
        return lights

    @abstractmethod
    def predict(self, images: Tensor, mask: Tensor, rig: Any, context: Context) -> Tensor:
        """(B, K, C, H, W) images and a (B, H, W) mask to (B, 3, H, W) normals.

        If it `estimates_error`, a fourth channel holds that in radians. H and W are multiples of 4.
        """

    def survey(self, samples: Tensor, lights: Tensor) -> Context:
        """Describe whole captures from (B, K, C, P) samples of their pixels, and lights as for `observe`."""
        return self.context_net(samples, lights) if self.context_net else Context.neutral(samples)
