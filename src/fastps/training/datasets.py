"""Training batches from data sets on disk, which are far larger than memory."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fastps.arrays.frames import Frames
from fastps.errors import InputError
from fastps.io.captures.stacks import read_frames
from fastps.io.curves import LINEAR
from fastps.ops.memory import empty
from fastps.synth.batch import StereoBatch
from fastps.synth.random import Random
from fastps.synth.stereo.generator import SAMPLES
from fastps.synth.stereo.rigs import random_log_gains
from fastps.training.layouts import Scene, find_scenes

_FRAMES_A_BATCH = 256  # decoding is the cost of a batch, so its patches share this many frames
_LEAST_FRAMES_A_SCENE = 32


def open_dataset(folder: str | Path) -> "Dataset":
    """CyclesPS, Blobby or Sculpture, or a folder that holds several; told by the layout."""
    return Dataset(find_scenes(Path(folder)))


class Dataset:
    """Random patches under random rigs.

    Nothing is kept between batches: memory does not grow with the set, and a batch depends on its
    generator alone, so a resumed run sees the batches that an unbroken one would.
    """

    def __init__(self, scenes: Sequence[Callable[[], Scene]]) -> None:
        self.scenes = scenes

    def sample(
        self, batch: int, lights: int, size: int, generator: torch.Generator, dense_lights: int = 16
    ) -> StereoBatch:
        """`batch` patches of `size` x `size` on the CPU. Light counts are capped at what the scenes have."""
        seed = int(torch.randint(2**62, (), generator=generator, device=generator.device))
        rng = np.random.default_rng(seed)
        pool = max(2 * lights, dense_lights, _LEAST_FRAMES_A_SCENE)
        scene_count = min(max(_FRAMES_A_BATCH // pool, 1), batch)
        scenes = [self.scenes[index]() for index in rng.integers(len(self.scenes), size=scene_count)]
        pool = min(pool, *(len(scene.files) for scene in scenes))

        fields: dict[str, Tensor] = {}
        for first, scene in enumerate(scenes):
            source = _PatchSource(scene, pool, rng)
            for index in range(first, batch, scene_count):
                for name, value in source.draw(lights, dense_lights, size).items():
                    if name not in fields:
                        fields[name] = empty(value, (batch, *value.shape))
                    fields[name][index] = value

        # The sets' lights are exact. Trained on those alone, a network fails on real, miscalibrated ones.
        fields["log_gains"] = random_log_gains(Random(seed), fields["lights"])
        gains = fields["log_gains"].exp()
        fields["images"] *= gains[..., None, None, None]
        fields["samples"] *= gains[..., None, None]
        return StereoBatch(**fields)


class _PatchSource:
    """A scene with `count` random frames decoded."""

    def __init__(self, scene: Scene, count: int, rng: np.random.Generator) -> None:
        chosen = rng.choice(len(scene.files), count, replace=False)
        self.stored, _ = read_frames([scene.files[frame] for frame in chosen], LINEAR)
        if self.stored.shape[1:3] != scene.mask.shape:
            raise InputError(f"{scene.files[chosen[0]]}: differs in size from its normal map")
        self.scene, self.rng, self.lights, self.inside = (
            scene,
            rng,
            scene.lights[chosen],
            np.argwhere(scene.mask),
        )

    def draw(self, lights: int, dense_lights: int, size: int) -> dict[str, Tensor]:
        """The fields of a StereoBatch for a patch around a pixel of the mask, zero past the image's edge."""
        scene, rig = self.scene, self._draw_rig(lights)
        last_corner = np.subtract(scene.mask.shape, size).clip(0)
        top, left = (self.rng.choice(self.inside) - size // 2).clip(0, last_corner)
        rows, columns = slice(top, top + size), slice(left, left + size)
        sample_rows, sample_columns = self.rng.choice(self.inside, SAMPLES).T
        return {
            "images": _padded(_linear(self.stored[rig, rows, columns]), size),
            "lights": torch.from_numpy(self.lights[rig]),
            "normals": _padded(torch.from_numpy(scene.normals[rows, columns]).permute(2, 0, 1), size),
            "mask": _padded(torch.from_numpy(scene.mask[rows, columns]), size),
            "samples": _linear(self.stored[rig[:, None, None], sample_rows, sample_columns])[:, :, 0],
            "sample_normals": torch.from_numpy(scene.normals[sample_rows, sample_columns].T),
            "dense_images": _padded(_linear(self.stored[:dense_lights, rows, columns]).mean(dim=1), size),
            "dense_lights": torch.from_numpy(self.lights[:dense_lights]),
        }

    def _draw_rig(self, count: int) -> np.ndarray:
        """Random lights, if there are enough within a cone of 30 to 90 degrees: real rigs differ in width."""
        outside = (np.cos(np.radians(self.rng.uniform(30, 90))) - self.lights[:, 2]).clip(0)
        return np.lexsort((self.rng.random(len(outside)), outside))[:count]


def _linear(stored: np.ndarray) -> Tensor:
    return Frames(stored).region(slice(None), slice(None)).expand(-1, 3, -1, -1)


def _padded(patch: Tensor, size: int) -> Tensor:
    if patch.shape[-2:] == (size, size):
        return patch
    return torch.nn.functional.pad(patch, (0, size - patch.shape[-1], 0, size - patch.shape[-2]))
