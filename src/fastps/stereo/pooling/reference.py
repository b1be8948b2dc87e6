"""The per-observation stage in plain PyTorch: the specification, and the path for devices with no kernel."""

import torch
import torch.nn.functional as F
from torch import Tensor


def azimuth(normals: Tensor) -> tuple[Tensor, Tensor]:
    """The cosine and sine, each (B, P), of the direction in which (B, 3, P) normals lean."""
    x, y = normals[:, 0] + 1e-6, normals[:, 1]
    inverse = (x * x + y * y + 1e-20).rsqrt()
    return x * inverse, y * inverse


def describe(grey: Tensor, tint: Tensor, lights: Tensor, normals: Tensor) -> list[Tensor]:
    """Twelve (B, K, P) features of each observation, in a frame turned to its normal's azimuth.

    Lights are (B, K, 3), or (B, K, 3, P) if they are near.
    """
    light_x, light_y, light_z = (lights[..., None] if lights.ndim == 3 else lights).unbind(2)
    normal_x, normal_y, normal_z = normals[:, None].unbind(2)
    cos, sin = (part[:, None] for part in azimuth(normals))
    outward, sideways = light_x * cos + light_y * sin, light_y * cos - light_x * sin
    facing = light_x * normal_x + light_y * normal_y + light_z * normal_z
    toward_half = (facing + normal_z) * (2.001 + 2 * light_z).rsqrt()

    lit = facing.clamp(min=0)
    trust = lit / (1 + grey * grey)
    albedo = ((trust * grey).sum(1, keepdim=True) + 1e-3) / ((trust * lit).sum(1, keepdim=True) + 1e-3)
    predicted = albedo * lit
    error = grey - predicted
    residual = error / (error.abs() + 0.1 * (grey + predicted) + 0.01)
    return [
        2 * outward,
        2 * sideways,
        2 * facing - 1,
        4 * (1 - toward_half).clamp(min=0).sqrt() - 1.5,
        3 * grey / (grey + 0.15) - 2,
        4 * grey / (grey + 3) - 1,
        2 * residual,
        6 * residual * (outward - outward.mean(1, keepdim=True)),
        6 * residual * (sideways - sideways.mean(1, keepdim=True)),
        2 * tint,
        (3 * light_z - 2).expand_as(grey),
        (3 * normal_z - 2).expand_as(grey),
    ]


def encode(
    grey: Tensor,
    tint: Tensor,
    lights: Tensor,
    normals: Tensor,
    query: Tensor,
    first: Tensor,
    second: Tensor,
    bias: Tensor,
) -> Tensor:
    """(B, K, P, WIDTH) codes: a two-layer MLP on the features, with the pixel's query as its first bias."""
    features = torch.stack(describe(grey, tint, lights, normals)).movedim(0, -1)
    return F.linear(F.linear(features, first).add_(query[:, None]).relu_(), second, bias).relu_()


def pool(codes: Tensor) -> Tensor:
    """(B, P, 2 * WIDTH): twice the mean over the lights, then the maximum."""
    return torch.cat([2 * codes.mean(1), codes.amax(1)], 2)
