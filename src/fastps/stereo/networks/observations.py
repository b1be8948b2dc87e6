"""What the networks see of each pixel: values free of exposure and albedo, and a first normal."""

from dataclasses import dataclass

import torch
from torch import Tensor

TRAITS = 5
_TINY = 1e-12  # relative to the capture's level


@dataclass(frozen=True)
class Observations:
    grey: Tensor  # (B, K, P), about one on average in each pixel
    tint: Tensor  # (B, K, P): negative where an observation is whiter than its pixel, as highlights are
    scale: Tensor  # (B, 1, P): what `grey` was divided by, relative to the capture's level
    saturation: Tensor  # (B, 1, P)

    def traits(self, normals: Tensor) -> Tensor:
        """(B, TRAITS, P) numbers that describe each pixel as a whole."""
        return torch.cat([normals, 0.5 * (self.scale + 0.003).log(), 2 * self.saturation], 1)


def typical_value(grey: Tensor) -> Tensor:
    """A mean over the lights that highlights hardly move."""
    return grey.sqrt().mean(1, keepdim=True).square()


def observe(images: Tensor, brightness: Tensor) -> Observations:
    """From (B, K, C, P) linear values and the (B, K) value that counts as one under each light."""
    images = (images / brightness[..., None, None]).clamp_(min=0)
    grey = images.mean(2)
    scale = typical_value(grey) + _TINY
    if images.shape[2] == 1:
        return Observations(grey / scale, torch.zeros_like(grey), scale, torch.zeros_like(scale))

    colour = images.mean(1, keepdim=True)
    level = colour.mean(2, keepdim=True) + _TINY
    chroma = (colour - colour.mean(2, keepdim=True)) / level
    strength = chroma.square().mean(2, keepdim=True)
    # This projection is zero for any multiple of the pixel's own colour.
    axis = (chroma - strength) * (strength + 0.01).rsqrt()
    tint = (images * axis).sum(2) / (grey + 0.2 * scale)
    return Observations(grey / scale, tint.clamp_(-2, 2), scale, strength[:, :, 0].sqrt())


def first_normals(grey: Tensor, lights: Tensor) -> Tensor:
    """(B, 3, P) Lambertian fit that gives shadows and highlights little weight."""
    weights = (grey / (grey + 0.15)).square_().div_(grey.square().add_(1)).add_(1e-3)
    with torch.autocast(grey.device.type, enabled=False):
        x, y, z = lights.unbind(2)
        products = torch.stack([x * x, y * y, z * z, x * y, x * z, y * z], 1)
        products[:, :3] += 2e-5  # a ridge, for pixels that see fewer than three lights
        xx, yy, zz, xy, xz, yz = (products @ weights / len(x[0])).unbind(1)
        a, b, c = (lights.mT @ (weights * grey)).unbind(1)
    # The adjugate serves as the inverse: the determinant is positive, and only the direction matters.
    cxy, cxz, cyz = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
    solved = [
        (yy * zz - yz * yz) * a + cxy * b + cxz * c,
        cxy * a + (xx * zz - xz * xz) * b + cyz * c,
        cxz * a + cyz * b + (xx * yy - xy * xy) * c + 1e-15,
    ]
    return unit(torch.stack(solved, 1))


def unit(vectors: Tensor) -> Tensor:
    """Normalise along axis 1. Several times faster than F.normalize on a CPU for this layout."""
    return vectors * (vectors.square().sum(1, keepdim=True) + 1e-34).rsqrt()
