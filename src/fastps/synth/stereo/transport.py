"""Cast shadows and bounced light, from each point's horizon on the shape's height field."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from fastps.synth.stereo import fields
from fastps.synth.stereo.shapes import GRID, Hits, Shape

AZIMUTHS = 20
_MARCH_STEPS = 14
_NEAREST, _FARTHEST = 2.4 / GRID, 1.3


@dataclass(frozen=True)
class Horizon:
    """For each azimuth and point, (B, AZIMUTHS, P)."""

    elevation: Tensor  # radians
    distance: Tensor  # to the ridge that forms it


def compass(device: torch.device) -> Tensor:
    """(2, AZIMUTHS) unit vectors in the image plane."""
    angles = torch.arange(AZIMUTHS, device=device) * (2 * math.pi / AZIMUTHS)
    return torch.stack([angles.cos(), angles.sin()])


def trace_horizon(shape: Shape, points: Tensor, hits: Hits) -> Horizon:
    device = points.device
    heights = shape.at(fields.lattice(GRID, device)).height.unflatten(2, (GRID, GRID))
    distances = torch.logspace(math.log10(_NEAREST), math.log10(_FARTHEST), _MARCH_STEPS, device=device)
    offsets = compass(device)[:, None, :, None] * distances[:, None, None]
    marched = fields.sample(heights, points[:, :, None, None] + offsets)[:, 0]
    tangent, step = ((marched - hits.height[:, None]) / distances[:, None, None]).max(1)
    return Horizon(tangent.atan(), distances[step])


def _azimuth_weights(directions: Tensor) -> Tensor:
    """(..., 3) -> (..., AZIMUTHS) weights that interpolate between the compass directions."""
    position = torch.atan2(directions[..., 1:2], directions[..., :1]) * (AZIMUTHS / (2 * math.pi))
    apart = (position - torch.arange(AZIMUTHS, device=directions.device) + AZIMUTHS / 2) % AZIMUTHS
    return (1 - (apart - AZIMUTHS / 2).abs()).clamp(min=0)


def visibility(horizon: Horizon, lights: Tensor, sharpness: Tensor) -> Tensor:
    """(B, K, P): how much of each light clears the horizon."""
    clearance = lights[..., 2:].clamp(-1, 1).asin() - _azimuth_weights(lights) @ horizon.elevation
    return (clearance * sharpness).sigmoid()


def diffuse_bounce(horizon: Horizon, points: Tensor, hits: Hits, sources: Tensor, reach: Tensor) -> Tensor:
    """(B, C, P) irradiance from the slopes around each point, whose radiance is `sources` (B, C, n, n).

    Each azimuth takes its light from one place, the share `reach` of the way to its ridge.
    """
    directions, size = compass(points.device), sources.shape[-1]
    own_slope = (directions.T @ hits.slope).atan()
    share = (horizon.elevation - own_slope).clamp(0, math.pi / 2).sin().square() / AZIMUTHS
    places = points[:, :, None] + directions[:, :, None] * (horizon.distance * reach)[:, None]
    column, row = ((places + 1) * (size / 2)).long().clamp(0, size - 1).unbind(1)
    transfer = share.new_zeros(len(share), size * size, share.shape[-1])
    return sources.flatten(2) @ transfer.scatter_add_(1, row * size + column, share)


def follow(horizon: Horizon, points: Tensor, rays: Tensor, spread: Tensor) -> tuple[Tensor, Tensor]:
    """The (B, 1, P) share of each cone of (B, 3, P) rays that meets the surface, and the (B, 2, P) place."""
    weights = _azimuth_weights(rays.mT).mT
    elevation, distance = ((weights * x).sum(1, keepdim=True) for x in (horizon.elevation, horizon.distance))
    below = elevation - rays[:, 2:].clamp(-1, 1).asin()
    places = points + F.normalize(rays[:, :2], dim=1) * distance * (1 - 0.35 * below.clamp(0, 1.5))
    return (below / spread).sigmoid(), places
