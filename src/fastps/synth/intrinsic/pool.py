"""A stock of recent scenes. Rendering one costs several training passes, so each is photographed often."""

import torch
from torch import Tensor

from fastps.synth.intrinsic.camera import photograph, reframe
from fastps.synth.intrinsic.scenes import SceneGenerator, Scenes
from fastps.synth.random import Random


class ScenePool:
    """Holds up to `chunks` * `chunk` scenes, objects and rooms by turns, and replaces the oldest."""

    def __init__(self, generator: SceneGenerator, size: int, chunk: int, chunks: int, uses: int) -> None:
        self._generator, self._size, self._chunk, self._chunks, self._uses = (
            generator,
            size,
            chunk,
            chunks,
            uses,
        )
        self._layers: Tensor | None = None
        self._rendered = 0  # chunks
        self._drawn = 0  # photos

    def draw(self, random: Random, count: int, size: int) -> Scenes:
        if self._layers is None:
            shape = self._chunks * self._chunk, 10, self._size, self._size
            self._layers = torch.empty(shape, dtype=torch.float16, device=random.device)
        head_start = max(self._chunks // 8, 2)
        while self._rendered < head_start + self._drawn // (self._chunk * self._uses):
            render = self._generator.rooms if self._rendered % 2 else self._generator.objects
            slot = self._layers.split(self._chunk)[self._rendered % self._chunks]
            slot.copy_(render(random, self._chunk, self._size).layers().nan_to_num(0).clamp(-1e3, 1e3))
            self._rendered += 1
        self._drawn += count
        chosen = random.integers(count, below=min(self._rendered, self._chunks) * self._chunk)
        return photograph(random, reframe(random, self._layers[chosen], size))
