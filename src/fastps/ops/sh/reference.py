"""Spherical-harmonic shading in plain PyTorch: the specification of the kernels."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fastps.ops.sh.basis import LAMBERT, Bands, polynomials, term_weights


def sh_shade(
    normals: Tensor,  # (B, 3, H, W)
    global_sh: Tensor | None = None,  # (B, 9C)
    local_sh: Tensor | None = None,  # (B, 9C, h, w)
    *,
    albedo: Tensor | None = None,  # (B, C, H, W)
    bands: Bands = LAMBERT,
) -> Tensor:  # (B, C, H, W)
    """albedo * sum over k of bands[order(k)] * Y_k(normals) * (global_sh + upsampled local_sh)[k]."""
    dtype = torch.promote_types(normals.dtype, torch.float32)
    lights = []
    if global_sh is not None:
        lights.append(global_sh.to(dtype)[:, :, None, None])
    if local_sh is not None:
        lights.append(_resize(local_sh.to(dtype), normals.shape[2:]))
    light = sum(lights[1:], lights[0]).unflatten(1, (lights[0].shape[1] // 9, 9))

    basis = polynomials(*normals.to(dtype).split(1, dim=1))
    terms = [w * y * c for w, y, c in zip(term_weights(bands), basis, light.unbind(2), strict=True)]
    shading = sum(terms[1:], terms[0])
    return (shading if albedo is None else shading * albedo).to(normals.dtype)


def _resize(light: Tensor, size: torch.Size) -> Tensor:
    if light.shape[2:] == size:
        return light
    if 0 in (*size, light.shape[1]):  # F.interpolate refuses these
        return light.sum((2, 3), keepdim=True).expand(-1, -1, *size)
    return F.interpolate(light, size, mode="bilinear", align_corners=False)
