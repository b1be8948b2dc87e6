"""The recipe for GLoSH: generated scenes, and optionally a user's photos without any truth."""

from dataclasses import dataclass, fields
from pathlib import Path

import torch
from torch import Tensor

from fastps.intrinsic.network import MEAN_LEVEL, Estimate, GLoSH, Level
from fastps.intrinsic.network.estimate import resize
from fastps.stereo.precision import fastest_precision
from fastps.synth.intrinsic.assets import Assets
from fastps.synth.intrinsic.planes import mean_inside
from fastps.synth.intrinsic.pool import ScenePool
from fastps.synth.intrinsic.scenes import SceneGenerator, Scenes
from fastps.synth.random import Random
from fastps.training.glosh_losses import SELF_SUPERVISED, SUPERVISED
from fastps.training.glosh_photos import PhotoFolder
from fastps.weights import Record

_PAPER = {
    "reflectance": 1.0,
    "sh_shading": 1.0,
    "cosine": 1.0,
    "normal_gradients": 1.0,
    "reconstruction": 1.0,
    "negative_light": 1.0,
    "local_light": 0.2,
}
_COMPACT = {
    "log_shading": 1.0,
    "windows": 2.0,
    "sh_shading": 0.2,
    "angle": 1.0,
    "normal_gradients": 0.5,
    "negative_light": 0.5,
    "local_light": 0.02,
}
LOSS_WEIGHTS = {"paper": _PAPER, "compact": _COMPACT}
_COARSER_SHARE = 0.3  # of the loss, for each coarser scale when all train together


@dataclass(frozen=True)
class Settings:
    configuration: str = "compact"
    scale_by_scale: bool = False  # a third of the run for each scale, with the coarser ones frozen
    batch: int | None = None  # photos of `size` a step; by default 32 on a GPU and 4 on the CPU
    size: int = 256  # every fourth step takes fewer photos at one and a half times this
    photos: Path | None = None  # a quarter of each batch comes from here


class GLoSHRecipe:
    def __init__(self, settings: Settings, assets: Assets | None = None) -> None:
        self.model = GLoSH(settings.configuration)
        self.record = Record("glosh", {"configuration": settings.configuration})
        self._settings, self._assets = settings, assets
        self._photos = PhotoFolder(settings.photos) if settings.photos else None
        self._pool: ScenePool | None = None

    def losses(self, random: Random, progress: float) -> dict[str, Tensor]:
        settings, on_gpu = self._settings, random.device.type == "cuda"
        count, size = settings.batch or (32 if on_gpu else 4), settings.size
        if random.host.random() < 0.25:
            count, size = max(count * 4 // 9, 2), size // 4 * 6
        truth = self._scenes(random).draw(random, count, size)
        gain = _exposure(truth.image, truth.mask)
        truth = Scenes(truth.reflectance * gain, truth.shading, truth.normals, truth.mask)
        photo = Level(truth.image, truth.mask)
        if self._photos:
            real = self._photos.draw(random, max(count // 3, 1), size)
            exposed = real.image * _exposure(real.image, real.mask)
            photo = Level(torch.cat([photo.image, exposed]), torch.cat([photo.mask, real.mask]))

        scales = min(int(3 * progress) + 1, 3) if settings.scale_by_scale else 3
        first = scales - 1 if settings.scale_by_scale else 0
        for index, scale in enumerate(self.model.scales):
            if scale.training != (index >= first):
                scale.train(index >= first).requires_grad_(index >= first)
        with fastest_precision(random.device):
            estimates = self.model(photo.image, photo.mask, scales)[first:]
        *coarser, finest = (self._score(estimate, truth, photo) for estimate in estimates)
        return {**finest, "loss": finest["loss"] + _COARSER_SHARE * sum(terms["loss"] for terms in coarser)}

    def _scenes(self, random: Random) -> ScenePool:
        if self._pool is None:
            variety, chunk, uses = (192, 16, 16) if random.device.type == "cuda" else (64, 2, 28)
            generator = SceneGenerator(random, self._assets, variety)
            stored = max(self._settings.size // 4 * 6, min(2 * self._settings.size, 256))
            self._pool = ScenePool(generator, stored, chunk, chunks=64, uses=uses)
        return self._pool

    def _score(self, estimate: Estimate, truth: Scenes, photo: Level) -> dict[str, Tensor]:
        weights = LOSS_WEIGHTS[self._settings.configuration]
        if self._photos:
            weights = {**weights, "reconstruction": _PAPER["reconstruction"]}
        height, width = estimate.normals.shape[2:]
        if truth.mask.shape[2:] != (height, width):
            truth = Scenes.from_layers(resize(truth.layers(), (height, width)))
        rendered = _first(estimate, len(truth.mask)) if self._photos else estimate
        terms = {
            name: SUPERVISED[name](rendered, truth)
            if name in SUPERVISED
            else SELF_SUPERVISED[name](estimate, photo.resized((height, width)))
            for name in weights
        }
        return {"loss": torch.stack([weights[name] * term for name, term in terms.items()]).sum(), **terms}


def _exposure(image: Tensor, mask: Tensor) -> Tensor:
    return MEAN_LEVEL / mean_inside(image, mask).mean(1, keepdim=True).clamp(min=1e-6)


def _first(estimate: Estimate, count: int) -> Estimate:
    values = (getattr(estimate, field.name) for field in fields(estimate))
    return Estimate(*(value if value is None else value[:count] for value in values))  # type: ignore[arg-type]
