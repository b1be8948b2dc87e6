"""The Lambertian model, image = albedo * max(normal . light, 0), fitted pixel by pixel.

It is the method "lstsq", and the last step of every other, so that albedo means the same for all.
"""

import numpy as np
import torch
from torch import Tensor

from fastps.ops.memory import empty
from fastps.ops.native import kernels
from fastps.stereo.frames import Frames

LUMA = {1: (1.0,), 3: (0.2989, 0.587, 0.114)}  # by the number of channels
MIN_SHADING = 0.01  # bounds the albedo of a pixel that faces away from every light
_BAND_VALUES = 1 << 25


class LambertianFit:
    """The fit under one rig's (K, 3) unit lights."""

    def __init__(self, lights: np.ndarray) -> None:
        exact = lights.astype(np.float64, order="C")  # a rig's condition is bounded, so squaring it is safe
        self.lights = torch.from_numpy(exact.astype(np.float32))
        self.inverse = torch.from_numpy((exact @ np.linalg.inv(exact.T @ exact)).astype(np.float32))

    def __call__(self, frames: Frames, mask: Tensor, normals: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Unit normals (H, W, 3) and albedo (H, W, C), finite, and zero outside the (H, W) `mask`.

        Unless `normals` (3, H, W) are given, they are the least-squares solution on the frames' luma. One
        that has no direction, as at a pixel that is dark in every frame, faces the camera.
        """
        if not frames.native:
            return self.reference(frames, mask, normals)
        outputs = _outputs(frames)
        given = None if normals is None else normals.permute(1, 2, 0)[None]
        model = (self.lights, self.inverse, self.lights.new_tensor(LUMA[frames.channels]), MIN_SHADING)
        kernels.fit_lambertian(
            frames.stored, frames.scale, frames.table, *model, mask.contiguous(), given, *outputs
        )
        return outputs

    def reference(self, frames: Frames, mask: Tensor, normals: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The same in plain PyTorch, a band of rows at a time: the specification, and the path for GPUs."""
        unit_normals, albedo = _outputs(frames)
        # Products and sums stand in for matrix products, which a global setting can reduce to ten bits.
        lights, inverse = (
            matrix.to(frames.device).T[..., None, None] for matrix in (self.lights, self.inverse)
        )
        luma = lights.new_tensor(LUMA[frames.channels]).view(-1, 1, 1)
        facing = lights.new_tensor([0, 0, 1]).view(3, 1, 1)
        band = max(1, _BAND_VALUES // (frames.count * 3 * frames.width))
        for top in range(0, frames.height, band):
            rows = slice(top, top + band)
            values = frames.region(rows, slice(None))
            if normals is None:
                unit = (inverse * (luma * values).sum(dim=1)).sum(dim=1)
            else:
                unit = normals[:, rows].float().nan_to_num(0, 0, 0)
            unit /= unit.abs().amax(dim=0)  # keeps the squares in range at any exposure
            unit /= unit.square().sum(dim=0).sqrt()
            unit = unit.where(unit.isfinite().all(dim=0), facing)
            shading = (lights * unit[:, None]).sum(dim=0).clamp_(min=0)
            colour = (values * shading[:, None]).sum(dim=0) / shading.square().sum(dim=0).clamp_(
                min=MIN_SHADING
            )
            unit_normals[rows] = unit.where(mask[rows], 0).permute(1, 2, 0)
            albedo[rows] = colour.nan_to_num_(0, 0, 0).clamp_(min=0).where(mask[rows], 0).permute(1, 2, 0)
        return unit_normals, albedo


def _outputs(frames: Frames) -> tuple[Tensor, Tensor]:
    size = (frames.height, frames.width)
    return empty(frames.scale, (*size, 3)), empty(frames.scale, (*size, frames.channels))
