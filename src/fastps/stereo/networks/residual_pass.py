"""One round of robust fitting, learned."""

import torch
from torch import Tensor, nn

from fastps.stereo import pooling
from fastps.stereo.networks.layer import Layer, Mlp
from fastps.stereo.networks.observations import Observations, as_vectors
from fastps.stereo.pooling import reference
from fastps.vectors import unit


class ResidualPass(nn.Module):
    """Compares observations with what (B, 3, P) normals predict; updates them and the (B, P, C) state."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.query = Layer(width, pooling.WIDTH, gain=0.5)
        self.first = nn.Linear(pooling.FEATURES, pooling.WIDTH, bias=False)
        self.second = nn.Linear(pooling.WIDTH, pooling.WIDTH)
        self.update = Mlp(width + 2 * pooling.WIDTH, hidden, width)
        self.correction = Layer(width, 3, gain=0.05)

    def forward(
        self, seen: Observations, lights: Tensor, normals: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        pooled = pooling.pool_observations(*self._arguments(seen, lights, normals, state))
        return self._advance(pooled, normals, state)

    def survey(
        self, seen: Observations, lights: Tensor, normals: Tensor, state: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Also returns each light's (B, K, WIDTH) codes, summed with the pixels' (B, 1, P) weights."""
        pooled, by_light = pooling.pool_both_ways(weights, *self._arguments(seen, lights, normals, state))
        return *self._advance(pooled, normals, state), by_light

    def _advance(self, pooled: Tensor, normals: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        state = self.update(state, pooled, add=state)
        outward, sideways, up = as_vectors(self.correction(state)).unbind(1)
        cos, sin = reference.azimuth(normals.detach())
        step = torch.stack([outward * cos - sideways * sin, outward * sin + sideways * cos, up], 1)
        return unit(normals.add(step, alpha=0.2)), state

    def _arguments(
        self, seen: Observations, lights: Tensor, normals: Tensor, state: Tensor
    ) -> tuple[Tensor, ...]:
        layers = self.first.weight, self.second.weight, self.second.bias
        return seen.grey, seen.tint, lights, normals.detach(), self.query(state), *layers
