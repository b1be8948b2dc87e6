"""Which batches a stereo network trains on."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import torch

from fastps.stereo.networks import MosaicNet, StereoNet
from fastps.stereo.networks.mosaic_paper import PaperMosaicNet
from fastps.synth.batch import StereoBatch
from fastps.synth.random import Random
from fastps.synth.stereo.generator import generate
from fastps.training.datasets import open_dataset

LIGHT_COUNTS = (3, 4, 4, 5, 6, 8, 10, 10, 10, 12, 16, 24, 32, 48, 64, 96, 96, 160, 256)
_REPEATS = 4  # a CPU takes as long to make a batch as to learn from it, so it uses each one several times
_RECENT = 64  # batches that it picks from
_QUICK_SAMPLES = 64
_QUICK_SCATTERED = 0.75  # small batches of whole patches are too alike to learn much from


class StereoBatches:
    """Generated batches, or those of the data set in `folder`, sized for the network and the device.

    A CPU starts a network on many quick, small batches. Those would undo a trained network's sense of
    neighbourhoods and captures, so `fine_tuning` gives it whole patches and every sample.
    """

    def __init__(
        self, network: StereoNet, folder: Path | None, patches: int | None, fine_tuning: bool
    ) -> None:
        self._network = network
        self._dataset = open_dataset(folder) if folder else None
        self._patches = patches
        self._fine_tuning = fine_tuning
        self._recent = lru_cache(2 * _RECENT)(lambda seed: self._make(Random(seed)))

    def draw(self, random: Random) -> StereoBatch:
        if random.device.type != "cpu":
            return self._make(random)
        batch = self._recent(random.seed // _REPEATS + random.host.randrange(_RECENT))
        if not self._fine_tuning:
            few = {name: getattr(batch, name)[..., :_QUICK_SAMPLES] for name in ("samples", "sample_normals")}
            batch = replace(batch, **few)
        return batch.turned(random.host.randrange(4), random.host.random() < 0.5)

    def _make(self, random: Random) -> StereoBatch:
        lights = random.host.choice(LIGHT_COUNTS)
        on_cpu = random.device.type == "cpu"
        dense_lights, scattered = 12 if isinstance(self._network, MosaicNet) else 0, False
        if isinstance(self._network, PaperMosaicNet):
            patches, size, dense_lights = 1 if on_cpu else 8, self._network.tile, 1000
        elif not on_cpu:
            patches, size = 96, 48
        elif self._fine_tuning:
            patches, size = random.host.choice([(12, 32), (12, 32), (6, 48)])
        elif scattered := random.host.random() < _QUICK_SCATTERED:
            patches, size = 14, 12
        else:
            patches, size = 6, 24
        # Batches shrink under many lights, so that all steps cost about the same.
        affordable = 32 if on_cpu and not self._fine_tuning else 64
        patches = max(1, (self._patches or patches) * affordable // max(lights, affordable))
        if self._dataset is None:
            return generate(random, patches, lights, size, dense_lights, scattered)
        generator = torch.Generator().manual_seed(random.host.getrandbits(63))
        batch = self._dataset.sample(patches, lights, size, generator, dense_lights=dense_lights)
        return StereoBatch(**{name: tensor.to(random.device) for name, tensor in vars(batch).items()})
