"""`fastps.decompose`."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from fastps.arrays.arguments import like
from fastps.intrinsic.analysis import Analysis, sh_shading_of
from fastps.intrinsic.arrays import channels_last, planar
from fastps.intrinsic.upsampling import strips
from fastps.ops.memory import empty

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
        normals = torch.as_tensor(self.normals)
        lights = torch.as_tensor(self.global_sh), planar(self.local_sh)[0]
        shading = empty(normals, normals.shape)
        for rows in strips(*normals.shape[:2]):
            shading[rows] = sh_shading_of(normals[rows], rows, len(normals), *lights)[0].permute(1, 2, 0)
        return like(self.normals, shading)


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
    analysis = Analysis(image, mask, weights=weights, device=device)
    maps = analysis.new_maps(analysis.size[0])
    for rows in strips(*analysis.size):
        analysis.draw(rows, [each[rows] for each in maps])
    lights = analysis.global_sh, channels_last(analysis.local_sh[None])
    return Decomposition(*(like(image, part) for part in (*maps, *lights)))
