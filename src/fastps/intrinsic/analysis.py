"""The network's reading of a photo, from which the full-size maps are drawn a strip at a time."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fastps.arrays.arguments import as_mask
from fastps.devices import choose_device
from fastps.errors import InputError
from fastps.intrinsic.arrays import as_frame, planar, present
from fastps.intrinsic.inference import load_network, predict
from fastps.intrinsic.network import Level
from fastps.intrinsic.network.estimate import resize
from fastps.intrinsic.upsampling import Upsampler, rows_near, strips
from fastps.io.curves import LINEAR, Curve
from fastps.ops.memory import empty
from fastps.ops.sh import sh_shade
from fastps.vectors import unit

MAX_PIXELS = 1 << 28
_WORKING_PIXELS = 192**2, 512**2  # the network sees no fewer and no more
_WORKING_SIDES = 16, 4096
_LOCAL_LIGHTS = 384**2  # at most, where a small masked object needs them spread over a whole photo


class Analysis:
    """Takes the arguments of `fastps.decompose`, and the `curve` of an image that is not linear.

    The photo stays as it is stored, so this holds little more however large it is.
    """

    @torch.no_grad()
    def __init__(
        self,
        image: Any,
        mask: Any = None,
        *,
        curve: Curve = LINEAR,
        weights: str | Path | None = None,
        device: torch.device | str | None = None,
    ) -> None:
        device = choose_device(device, image)
        self._photo = as_frame(image, "image", device, curve=curve, max_pixels=MAX_PIXELS)
        self.size = self._photo.height, self._photo.width
        self.mask = None if mask is None else as_mask(mask, self.size).to(device)
        self._rows, self._columns = _window(self.mask, self.size)
        extent = self._rows.stop - self._rows.start, self._columns.stop - self._columns.start
        small = self._working_level(*extent)

        log_shading, normals, global_sh, local_sh = _predict_padded(small, weights)
        if self._photo.channels == 1:
            log_shading = log_shading.mean(1, keepdim=True).expand(1, 3, -1, -1)
            global_sh, local_sh = (_neutral(light) for light in (global_sh, local_sh))
        self._estimate = torch.cat([log_shading[0], normals[0]])
        self._upsample = None if small.size == extent else Upsampler(small, log_shading, normals, extent[0])
        self.global_sh = global_sh[0]  # (27,)
        self.local_sh = _over_whole_photo(local_sh, self._rows, self._columns, self.size)[0]  # (27, h, w)

    def new_maps(self, height: int) -> list[Tensor]:
        """Room for `height` rows of reflectance, shading and normals."""
        return [empty(self.global_sh, (height, self.size[1], 3)) for _ in range(3)]

    @torch.no_grad()
    def draw(self, rows: slice, maps: list[Tensor]) -> None:
        """Fill (r, W, 3) reflectance, shading and normals with these rows of the photo's."""
        top, bottom = max(rows.start, self._rows.start), min(rows.stop, self._rows.stop)
        if (slice(top, bottom), self._columns) != (rows, slice(0, self.size[1])):
            torch._foreach_zero_(maps)
        if top >= bottom:
            return
        within = slice(top - self._rows.start, bottom - self._rows.start)
        photo, inside = self._read(within)
        maps = [each[top - rows.start : bottom - rows.start, self._columns] for each in maps]
        if self._upsample and _has_kernel(photo):
            self._upsample.draw(within, photo, inside, maps)
            return
        photo = photo.expand(1, 3, -1, -1)[0]
        values = self._upsample(within, photo) if self._upsample else self._estimate[:, within].clone()
        shading = values[:3].clamp_(-80, 80).exp_()
        values[5] += 1e-6  # no normal inside the mask may vanish
        for output, result in zip(maps, (photo / shading, shading, unit(values[None, 3:])[0]), strict=True):
            result = result if inside is None else result.mul_(inside[0])
            output.copy_(result.permute(1, 2, 0))

    def _read(self, within: slice) -> tuple[Tensor, Tensor | None]:
        """Rows of the window, as (1, C, r, w) linear light and a (1, 1, r, w) float mask."""
        rows = slice(self._rows.start + within.start, self._rows.start + within.stop)
        inside = (
            None if self.mask is None else self.mask[rows, self._columns].float().contiguous()[None, None]
        )
        return self._photo.region(rows, self._columns).clamp_(min=0), inside

    def _working_level(self, height: int, width: int) -> Level:
        factor = (np.clip(height * width, *_WORKING_PIXELS) / (height * width)) ** 0.5
        size = np.clip([round(height * factor), round(width * factor)], *_WORKING_SIDES).tolist()

        def narrowed(rows: slice) -> Tensor:
            photo, inside = self._read(rows)
            maps = photo if inside is None else torch.cat([photo.mul_(inside), inside], 1)
            return resize(maps, (maps.shape[2], size[1]))

        small = resize(torch.cat([narrowed(rows) for rows in strips(height, width)], 2), size)
        if self.mask is None:
            return Level(small.expand(1, 3, -1, -1), torch.ones_like(small[:, :1]))
        # Pixels on the mask's edge take the mean of what is inside, so that they do not darken.
        image, share = small[:, :-1], small[:, -1:]
        inside = (share > 0).float()
        return Level((image / share.clamp(min=1e-4) * inside).expand(1, 3, -1, -1), inside)


def sh_shading_of(normals: Tensor, rows: slice, height: int, global_sh: Tensor, local_sh: Tensor) -> Tensor:
    """The (1, 3, r, W) shading of a photo's (r, W, 3) `normals` at `rows`. `local_sh` is (27, h, w)."""
    near, weights = rows_near(local_sh, height, rows)
    strip = planar(normals)
    return sh_shade(strip, global_sh[None], (weights @ near)[None]).mul_(present(strip))


def _has_kernel(photo: Tensor) -> bool:
    return photo.is_cpu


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
