"""`fastps.decompose`."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fastps.devices import choose_device
from fastps.errors import InputError
from fastps.intrinsic.arrays import as_linear, channels_last, like, planar, present
from fastps.intrinsic.inference import load_network, predict
from fastps.intrinsic.network import Level
from fastps.intrinsic.network.estimate import resize
from fastps.intrinsic.upsampling import strips_of, upsampled_strips
from fastps.ops.memory import empty
from fastps.ops.sh import sh_shade
from fastps.stereo.arguments import as_mask
from fastps.vectors import unit

MAX_PIXELS = 1 << 28
_WORKING_PIXELS = 192**2, 512**2  # the network sees no fewer and no more
_WORKING_SIDES = 16, 4096
_LOCAL_LIGHTS = 384**2  # at most, where a small masked object needs them spread over a whole photo

Array = TypeVar("Array", np.ndarray, Tensor)


@dataclass(frozen=True)
class Decomposition(Generic[Array]):
    """A photo's parts, float32 and linear. Inside the mask, `reflectance * shading` is the photo.

    The maps are zero outside the mask. The lights are radiance, at index channel * 9 + k, and add up.
    """

    reflectance: Array  # (H, W, 3), about one at its brightest
    shading: Array  # (H, W, 3)
    normals: Array  # (H, W, 3): x right, y up, z toward the camera
    global_sh: Array  # (27,)
    local_sh: Array  # (h, w, 27), over the whole photo at the network's resolution

    @cached_property
    def sh_shading(self) -> Array:
        """(H, W, 3): the normals under both lights. It is smoother than `shading`, and may be negative."""
        normals, global_sh = torch.as_tensor(self.normals), torch.as_tensor(self.global_sh)[None]
        shading = empty(normals, normals.shape)
        for rows, near, weights in strips_of(planar(self.local_sh)[0], *normals.shape[:2]):
            strip = planar(normals[rows])
            rendered = sh_shade(strip, global_sh, (weights @ near)[None]).mul_(present(strip))
            shading[rows] = rendered[0].permute(1, 2, 0)
        return like(self.normals, shading)


@torch.no_grad()
def decompose(
    image: Any,
    mask: Any = None,
    *,
    weights: str | Path | None = None,
    device: torch.device | str | None = None,
) -> Decomposition[Any]:
    """Split one photo into reflectance, shading, normals and light.

    Args:
        image: (H, W, 3) or (H, W), linear light. Integers are scaled by their type's range; negative, NaN and
            infinite values count as zero. An array gives arrays, and a tensor gives tensors on its device.
        mask: (H, W), positive on the object. Its outline tells the network much about the shape.
        weights: A file from `fastps train glosh`, instead of the shipped one.
        device: Where to compute. By default the image's device, or a GPU if there is one.

    >>> import numpy as np
    >>> parts = decompose(np.full((48, 64, 3), 0.2))
    >>> np.allclose(parts.reflectance * parts.shading, 0.2)
    True
    """
    device = choose_device(device, image)
    photo = as_linear(image, "image", device, MAX_PIXELS)
    grey, size = photo.shape[1] == 1, (photo.shape[2], photo.shape[3])
    inside = None if mask is None else as_mask(mask, size).to(device)
    rows, columns = _window(inside, size)
    inside = None if inside is None else inside[rows, columns].float()[None, None]
    photo = photo[..., rows, columns]
    small = _working_level(photo, inside)
    photo = photo.expand(1, 3, -1, -1)[0]

    log_shading, normals, global_sh, local_sh = _predict_padded(small, weights)
    if grey:
        log_shading = log_shading.mean(1, keepdim=True).expand(1, 3, -1, -1)
        global_sh, local_sh = (_neutral(light) for light in (global_sh, local_sh))
    if small.size == photo.shape[1:]:
        strips = iter([(slice(None), torch.cat([log_shading[0], normals[0]]))])
    else:
        strips = upsampled_strips(small, log_shading, normals, photo)

    maps = [empty(photo, (*size, 3)) for _ in range(3)]
    if photo.shape[1:] != size:
        torch._foreach_zero_(maps)
    for strip, values in strips:
        shading = values[:3].clamp_(-80, 80).exp_()
        values[5] += 1e-6  # no normal inside the mask may vanish
        results = photo[:, strip] / shading, shading, unit(values[None, 3:])[0]
        for output, result in zip(maps, results, strict=True):
            result = result if inside is None else result.mul_(inside[0, :, strip])
            output[rows, columns][strip] = result.permute(1, 2, 0)
    local_sh = _over_whole_photo(local_sh, rows, columns, size)
    return Decomposition(*(like(image, part) for part in (*maps, global_sh[0], channels_last(local_sh))))


def _window(mask: Tensor | None, size: tuple[int, int]) -> tuple[slice, slice]:
    """The mask's bounding box with a margin, as objects were framed in training."""
    if mask is None:
        return slice(0, size[0]), slice(0, size[1])
    (top, bottom), (left, right) = (mask.any(axis).nonzero()[[0, -1], 0].tolist() for axis in (1, 0))
    margin = max(bottom - top, right - left) // 20 + 1
    return (
        slice(max(top - margin, 0), min(bottom + 1 + margin, size[0])),
        slice(max(left - margin, 0), min(right + 1 + margin, size[1])),
    )


def _working_level(photo: Tensor, mask: Tensor | None) -> Level:
    height, width = photo.shape[2:]
    factor = (np.clip(height * width, *_WORKING_PIXELS) / (height * width)) ** 0.5
    size = tuple(np.clip([round(height * factor), round(width * factor)], *_WORKING_SIDES).tolist())
    if mask is None:
        image = resize(photo, size)
        return Level(image.expand(1, 3, -1, -1), torch.ones_like(image[:, :1]))
    small = Level(photo, mask).resized(size)
    inside = (small.mask > 0).float()
    return Level(small.image.expand(1, 3, -1, -1) * inside, inside)


def _predict_padded(small: Level, weights: str | Path | None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Repeat the last row or column where the network needs an even number, since resampling would blur."""
    height, width = small.size
    even = Level(*(F.pad(x, (0, width % 2, 0, height % 2), "replicate") for x in (small.image, small.mask)))
    log_shading, normals, global_sh, local_sh = predict(load_network(weights, small.image.device), even)
    if not (log_shading.sum() + normals.sum() + local_sh.mean()).isfinite():
        raise InputError(f"{weights or 'image'}: holds values too extreme for a finite result")
    return log_shading[..., :height, :width], normals[..., :height, :width], global_sh, local_sh


def _neutral(light: Tensor) -> Tensor:
    return torch.cat([light.unflatten(1, (3, 9)).mean(1)] * 3, 1)


def _over_whole_photo(local_sh: Tensor, rows: slice, columns: slice, size: tuple[int, int]) -> Tensor:
    """Place the window's lights in a grid that spans the photo, as `sh_shade` takes them."""
    extent = rows.stop - rows.start, columns.stop - columns.start
    if extent == size:
        return local_sh
    cells = np.multiply(local_sh.shape[2:], size) / extent
    cells = np.ceil(cells * min(_LOCAL_LIGHTS / cells.prod(), 1) ** 0.5).astype(int).tolist()
    y, x = (
        ((torch.arange(count, device=local_sh.device) + 0.5) * (side / count) - span.start) * (2 / length) - 1
        for count, side, span, length in zip(cells, size, (rows, columns), extent, strict=True)
    )
    grid = torch.stack(torch.meshgrid(x, y, indexing="xy"), -1)[None]
    return F.grid_sample(local_sh, grid, padding_mode="border", align_corners=False)
