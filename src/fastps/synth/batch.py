"""What the stereo networks train on, whether generated or read from a data set."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor


@dataclass(frozen=True)
class StereoBatch:
    """One square patch from each of B captures with K lights. Images are linear float32, at any exposure."""

    images: Tensor  # (B, K, 3, H, W)
    lights: Tensor  # (B, K, 3), unit length
    normals: Tensor  # (B, 3, H, W)
    mask: Tensor  # (B, H, W), bool
    samples: Tensor  # (B, K, 3, P): pixels from all over the capture's mask; all-zero ones are ignored
    sample_normals: Tensor  # (B, 3, P)
    log_gains: Tensor  # (B, K): by how much each light is brighter than stated; zero where unknown
    dense_images: (
        Tensor  # (B, D, H, W): the patch's channel mean under many more lights, at the same exposure
    )
    dense_lights: Tensor  # (B, D, 3)

    def turned(self, quarters: int, mirrored: bool) -> "StereoBatch":
        """The same captures mirrored left to right if asked, then turned anticlockwise."""

        def picture(values: Tensor) -> Tensor:
            return (values.flip(-1) if mirrored else values).rot90(quarters, (-2, -1)).contiguous()

        def vectors(values: Tensor, axis: int) -> Tensor:
            x, y, z = values.unbind(axis)
            x = -x if mirrored else x
            for _ in range(quarters):
                x, y = -y, x
            return torch.stack([x, y, z], axis)

        return replace(
            self,
            images=picture(self.images),
            lights=vectors(self.lights, 2),
            normals=vectors(picture(self.normals), 1),
            mask=picture(self.mask),
            sample_normals=vectors(self.sample_normals, 1),
            dense_images=picture(self.dense_images),
            dense_lights=vectors(self.dense_lights, 2),
        )
