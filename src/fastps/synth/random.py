"""Seeded random numbers, drawn on the device that uses them."""

import math
import random

import torch
from torch import Tensor


class Random:
    """One seed's random numbers: tensors on a device, and `host` for choices that set shapes."""

    def __init__(self, seed: int, device: torch.device | str = "cpu") -> None:
        self.seed = seed
        self.device = torch.device(device)
        self.host = random.Random(seed)
        self.generator = torch.Generator(self.device).manual_seed(self.host.getrandbits(63))

    def uniform(self, *shape: int, low: float = 0.0, high: float = 1.0) -> Tensor:
        return torch.empty(shape, device=self.device).uniform_(low, high, generator=self.generator)

    def log_uniform(self, *shape: int, low: float, high: float) -> Tensor:
        return self.uniform(*shape, low=math.log(low), high=math.log(high)).exp_()

    def normal(self, *shape: int, mean: float = 0.0, std: float = 1.0) -> Tensor:
        return torch.empty(shape, device=self.device).normal_(mean, std, generator=self.generator)

    def chance(self, *shape: int, of: float) -> Tensor:
        """True with the given probability."""
        return self.uniform(*shape) < of

    def integers(self, *shape: int, below: int) -> Tensor:
        return torch.randint(below, shape, device=self.device, generator=self.generator)
