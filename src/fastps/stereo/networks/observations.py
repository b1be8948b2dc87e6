"""What the networks see of each pixel: values free of exposure and albedo, and a first normal."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fastps.ops.memory import empty
from fastps.ops.native import kernels
from fastps.stereo.precision import is_cpu_inference
from fastps.vectors import unit

TRAITS = 6
_TINY, _BRIGHTEST = 1e-12, 1e6  # relative to the capture's level


@dataclass(frozen=True)
class Observations:
    grey: Tensor  # (B, K, P), about one on average in each pixel
    tint: Tensor  # (B, K, P): negative where an observation is whiter than its pixel, as highlights are
    scale: Tensor  # (B, 1, P): what `grey` was divided by, relative to the capture's level
    appearance: Tensor  # (B, 3, P): log scale, colour saturation, and how well the pixel is lit
    normals: Tensor  # (B, 3, P): a Lambertian fit that gives shadows and highlights little weight

    def traits(self, normals: Tensor) -> Tensor:
        """(B, P, TRAITS) numbers that describe each pixel as a whole."""
        return torch.cat([normals.detach(), self.appearance], 1).mT


def observe(images: Tensor, brightness: Tensor, lights: Tensor) -> Observations:
    """From (B, K, C, P) linear values and the (B, K) value that counts as one under each light.

    Lights are (B, K, 3), or (B, K, 3, P) if they are near.
    """
    if is_cpu_inference(images):
        batch, count, _, pixels = images.shape
        grey, tint, summary = (empty(images, (batch, planes, pixels)) for planes in (count, count, 11))
        kernels.observe(
            grey, tint, summary, images.contiguous(), brightness.contiguous(), lights.contiguous()
        )
    else:
        grey, tint, summary = summarize(images, brightness, lights)
    scale, saturation, moments = summary.split([1, 1, 9], 1)
    appearance = [0.5 * (scale + 0.003).log(), 2 * saturation, 8 * moments[:, :3].sum(1, keepdim=True) - 2]
    return Observations(grey, tint, scale, torch.cat(appearance, 1), _solve(moments))


def typical_value(grey: Tensor) -> Tensor:
    """A mean over the lights that highlights hardly move."""
    return grey.sqrt().mean(1, keepdim=True).square()


def summarize(images: Tensor, brightness: Tensor, lights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Grey values, tints, and (B, 11, P) of scale, saturation and the fit's normal equations."""
    images = (images / brightness[..., None, None]).clamp_(0, _BRIGHTEST)
    mean = images.mean(2)
    scale = typical_value(mean) + _TINY
    grey = mean / scale

    colour = images.mean(1, keepdim=True)
    level = colour.mean(2, keepdim=True)
    chroma = (colour - level) / (level + _TINY)
    strength = chroma.square().mean(2, keepdim=True)
    # This projection is zero for any multiple of the pixel's own colour.
    axis = (chroma - strength) * (strength + 0.01).rsqrt()
    tint = ((images * axis).sum(2) / (mean + 0.2 * scale)).clamp_(-2, 2)

    weights = (grey / (grey + 0.15)).square() / (1 + grey * grey) + 1e-3
    x, y, z = lights.unbind(2)
    ridge = 2e-5  # for pixels that see fewer than three lights
    products = torch.stack([x * x + ridge, y * y + ridge, z * z + ridge, x * y, x * z, y * z], 1)
    with torch.autocast(images.device.type, enabled=False):
        sums = [_over_lights(products, weights), _over_lights(lights.transpose(1, 2), weights * grey)]
    moments = torch.cat(sums, 1) / lights.shape[1]
    return grey, tint, torch.cat([scale, strength[:, :, 0].sqrt(), moments], 1)


def _over_lights(terms: Tensor, weights: Tensor) -> Tensor:
    """(B, N, P) sums of (B, N, K) or (B, N, K, P) terms, with (B, K, P) weights."""
    return terms @ weights if terms.ndim == 3 else (terms * weights[:, None]).sum(2)


def _solve(moments: Tensor) -> Tensor:
    xx, yy, zz, xy, xz, yz, a, b, c = moments.unbind(1)
    # The adjugate serves as the inverse: the determinant is positive, and only the direction matters.
    cxy, cxz, cyz = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
    solved = [
        (yy * zz - yz * yz) * a + cxy * b + cxz * c,
        cxy * a + (xx * zz - xz * xz) * b + cyz * c,
        cxz * a + cyz * b + (xx * yy - xy * xy) * c + 1e-15,
    ]
    return unit(torch.stack(solved, 1), floor=1e-34)  # a dark pixel's solution is tiny


def as_vectors(outputs: Tensor) -> Tensor:
    """A layer's (B, ..., 3) outputs as (B, 3, P) float32."""
    return outputs.flatten(1, -2).mT.to(torch.float32, memory_format=torch.contiguous_format)
