"""The frames of one capture, kept as stored and handed out as linear light."""

import copy

import numpy as np
import torch
from torch import Tensor

from fastps.io.curves import LINEAR, Curve, has_table
from fastps.ops.memory import empty
from fastps.ops.native import kernels


class Frames:
    """K frames in their stored type, which is a half or a quarter of their size as float.

    What comes out is float32, linear, divided by the lights' intensities and finite: a NaN or infinite
    value reads as zero. Negative values, as a subtracted dark frame leaves them, are kept.

    Args:
        images: (K, H, W, C), with C 1 or 3. Shared, not copied, if torch can address them on `device`.
        intensities: (K, 1) or (K, C), each light's brightness.
        curve: the transfer curve of the stored values.
        device: where regions are wanted; by default, where the images are.
    """

    def __init__(
        self,
        images: np.ndarray | Tensor,
        intensities: Tensor | None = None,
        *,
        curve: Curve = LINEAR,
        device: torch.device | str | None = None,
    ) -> None:
        self.table: Tensor | None = None  # linear light for each stored value
        if curve != LINEAR:
            images = images.numpy(force=True) if isinstance(images, Tensor) else images
            if has_table(images.dtype):
                self.table = torch.from_numpy(curve.table(images.dtype))
            else:
                images = curve.to_linear(images)
        self.stored = share(images).to(device)
        self.count, self.height, self.width, self.channels = self.stored.shape
        self.device = self.stored.device
        self.native = (
            self.stored.is_cpu and self.stored.dtype in _NATIVE_TYPES
        )  # whether C++ kernels read them

        self.scale = torch.ones(self.count, self.channels, dtype=torch.float32, device=self.device)
        if self.table is not None:
            self.table = self.table.to(self.device)
        elif not self.stored.is_floating_point():
            self.scale /= torch.iinfo(self.stored.dtype).max
        if intensities is not None:
            self.scale /= intensities.to(self.scale)

    def divided_by(self, gains: Tensor) -> "Frames":
        """The same frames under lights that are `gains` (K,) times as bright."""
        divided = copy.copy(self)
        divided.scale = self.scale / gains.to(self.scale)[:, None]
        return divided

    def region(self, rows: slice, columns: slice) -> Tensor:
        """A rectangle of every frame, (K, C, h, w), newly allocated."""
        stored = self.stored[:, rows, columns]
        if not self.native:
            return self._linear(stored.permute(0, 3, 1, 2))
        values = empty(self.scale, (self.count, self.channels, *stored.shape[1:3]))
        kernels.linear_frames(stored, self.scale, self.table, values)
        return values

    def pixels(self, rows: Tensor, columns: Tensor) -> Tensor:
        """The P pixels at (rows, columns) of every frame, (K, C, P), newly allocated."""
        # torch cannot index the wider unsigned types on every device, so their bits travel as signed.
        bits = self.stored.view(_SIGNED.get(self.stored.dtype, self.stored.dtype))
        return self._linear(bits[:, rows, columns].view(self.stored.dtype).transpose(1, 2))

    def _linear(self, stored: Tensor) -> Tensor:
        if self.table is None:
            values = stored.to(torch.float32, memory_format=torch.contiguous_format, copy=True)
        else:
            indices = stored.to(torch.int32, memory_format=torch.contiguous_format)
            values = self.table.index_select(0, indices.flatten()).view(stored.shape)
        values *= self.scale.view(self.count, self.channels, *[1] * (values.ndim - 2))
        return values.nan_to_num_(0, 0, 0) if stored.is_floating_point() else values


_NATIVE_TYPES = (torch.uint8, torch.uint16, torch.float16, torch.bfloat16, torch.float32, torch.float64)
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def share(array: np.ndarray | Tensor) -> Tensor:
    """A tensor on the array's own memory, for reading. Only layouts that torch cannot address are copied."""
    if isinstance(array, Tensor):
        return array.detach()
    if array.dtype == np.longdouble:
        array = array.astype(np.float64)
    if not array.dtype.isnative or any(stride < 0 or stride % array.itemsize for stride in array.strides):
        array = np.array(array, dtype=array.dtype.newbyteorder("="), order="C")
    return torch.from_dlpack(array)  # unlike from_numpy, it takes read-only arrays without a warning
