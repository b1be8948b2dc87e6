"""A user's own photos, as crops for self-supervised fine-tuning."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from fastps.intrinsic.network import Level
from fastps.io.captures.names import PHOTO_SUFFIXES
from fastps.io.photos import read_photo
from fastps.synth.intrinsic.assets import files_under
from fastps.synth.random import Random

_SHORTER_SIDE = 384


class PhotoFolder:
    """Every photo under a folder, held in memory at about 1.5 MB each."""

    def __init__(self, folder: Path) -> None:
        self._photos = [_shrunk(path) for path in files_under(folder, PHOTO_SUFFIXES)]

    def draw(self, random: Random, count: int, size: int) -> Level:
        crops = []
        for photo in random.host.choices(self._photos, k=count):
            shorter = min(photo.shape[2:])
            side = random.host.randint((shorter + 1) // 2, shorter)
            top, left = (random.host.randint(0, length - side) for length in photo.shape[2:])
            crop = photo[..., top : top + side, left : left + side].to(random.device, torch.float32)
            crops.append(F.interpolate(crop, (size, size), mode="bilinear", antialias=True))
        image, cover = torch.cat(crops).split(3, 1)
        mask = (cover > 0.9).float()
        return Level(image * mask, mask)


def _shrunk(path: Path) -> Tensor:
    """(1, 4, h, w): the linear photo, scaled to a maximum of one, and its mask."""
    photo = read_photo(path)
    image = (
        torch.from_numpy(photo.linear()).nan_to_num(0, 0, 0).clamp_(min=0).permute(2, 0, 1).expand(3, -1, -1)
    )
    mask = torch.ones_like(image[0]) if photo.mask is None else torch.from_numpy(photo.mask.copy())
    layers = torch.cat([image / image.max().clamp(min=1e-12), mask[None]])[None]
    factor = min(_SHORTER_SIDE / min(mask.shape), 1)
    size = [round(side * factor) for side in mask.shape]
    return F.interpolate(layers, size, mode="bilinear", antialias=True).half()
