"""Users' normal maps, checked, and handed out a few rows at a time as unit vectors."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from fastps.arrays.arguments import as_array, as_mask, like
from fastps.arrays.frames import share
from fastps.errors import InputError

GRAZING = 0.02  # the least z that a slope is divided by, which bounds slopes at 50
_BAND_PIXELS = 1 << 16  # a band's temporaries stay in the cache


class NormalMap:
    """(H, W, 3) normals of any length. Those that are zero, not finite or outside `mask` are absent."""

    def __init__(self, normals: Any, mask: Any = None, device: str | None = None) -> None:
        self._given = as_array(normals, "normals")
        shape = tuple(self._given.shape)
        if len(shape) != 3 or shape[2] != 3 or 0 in shape:
            raise InputError(f"normals: expected the shape (H, W, 3), not {shape}")
        self.height, self.width = shape[:2]
        self._values = share(self._given)
        if not self._values.is_floating_point():
            raise InputError(
                f"normals: expected floats, not {self._given.dtype}; a normal map's integers v stand for "
                "2 * v / maximum - 1"
            )
        self.device = torch.device(device or self._values.device)
        self._mask = None if mask is None else as_mask(mask, (self.height, self.width))

    def rows(self, top: int, bottom: int, margin: int = 0) -> tuple[Tensor, Tensor]:
        """(3, h, w) unit normals, and (h, w) that is one where they are present. Both are zero elsewhere.

        They have `margin` more pixels on every side, which are absent where they lie outside the image.
        """
        first, last = max(top - margin, 0), min(bottom + margin, self.height)
        size = (bottom - top + 2 * margin, self.width + 2 * margin)
        normals = torch.zeros((3, *size), dtype=torch.float32, device=self.device)
        image = normals[:, first - top + margin : last - top + margin, margin : margin + self.width]
        image.copy_(self._values[first:last].permute(2, 0, 1))
        if self._mask is not None:
            image *= self._mask[first:last].to(self.device)
        x, y, z = normals
        scale = (x * x).addcmul_(y, y).addcmul_(z, z).rsqrt_().nan_to_num_(0, 0, 0)
        return normals.mul_(scale).nan_to_num_(0, 0, 0), scale.sign_()

    def bands(self, margin: int = 0) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """`rows` of the whole map, from the top down."""
        pixels = _BAND_PIXELS if self.device.type == "cpu" else _BAND_PIXELS << 8
        step = max(pixels // self.width, 8 * margin, 1)
        for top in range(0, self.height, step):
            bottom = min(top + step, self.height)
            yield slice(top, bottom), *self.rows(top, bottom, margin)

    def like_given(self, result: Tensor) -> Any:
        """A tensor on the normals' device if they were a tensor, and otherwise an array."""
        return like(self._given, result)
