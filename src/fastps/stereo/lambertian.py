"""The Lambertian model, image = albedo * max(normal . light, 0), fitted pixel by pixel.

It is the method "lstsq", and the last step of every other, so that albedo means the same for all.
"""

import torch
from torch import Tensor

from fastps.stereo.frames import Frames

LUMA = (0.2989, 0.587, 0.114)
MIN_SHADING = 0.01  # bounds the albedo of a pixel that faces away from every light
_BAND_VALUES = 1 << 24


def fit_lambertian(
    frames: Frames, lights: Tensor, mask: Tensor, normals: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Unit normals (H, W, 3) and albedo (H, W, C), finite, and zero outside the (H, W) `mask`.

    Unless `normals` (3, H, W) are given, they are the least-squares solution on the frames' luma. One that
    has no direction, as at a pixel that is dark in every frame, faces the camera.
    """
    inverse = torch.linalg.pinv(lights.double()).float()
    return _reference(frames, lights.to(frames.device), inverse.to(frames.device), mask, normals)


def _reference(
    frames: Frames, lights: Tensor, inverse: Tensor, mask: Tensor, given: Tensor | None
) -> tuple[Tensor, Tensor]:
    normals = lights.new_empty(frames.height, frames.width, 3)
    albedo = lights.new_empty(frames.height, frames.width, frames.channels)
    luma = lights.new_tensor(LUMA if frames.channels == 3 else (1,))
    band = max(1, _BAND_VALUES // (frames.count * frames.channels * frames.width))
    for top in range(0, frames.height, band):
        rows = slice(top, top + band)
        values = frames.region(rows, slice(None))
        scaled = torch.einsum("nk,c,kchw->nhw", inverse, luma, values) if given is None else given[:, rows]
        # Dividing by the largest component first keeps the squares in range at any exposure.
        unit = scaled / scaled.abs().amax(dim=0)
        unit = unit / unit.square().sum(dim=0).sqrt()
        unit = unit.where(unit.isfinite().all(dim=0), lights.new_tensor([0, 0, 1]).view(3, 1, 1))
        shading = torch.einsum("kn,nhw->khw", lights, unit).clamp_(min=0)
        colour = (values * shading[:, None]).sum(dim=0) / shading.square().sum(dim=0).clamp_(min=MIN_SHADING)
        normals[rows] = unit.where(mask[rows], 0).permute(1, 2, 0)
        albedo[rows] = colour.nan_to_num_(0, 0, 0).clamp_(min=0).where(mask[rows], 0).permute(1, 2, 0)
    return normals, albedo
