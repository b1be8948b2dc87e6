"""The frames of one capture, kept as stored and handed out as linear light."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastps.io.curves import LINEAR, Curve, has_table
from fastps.ops.memory import empty
from fastps.ops.native import kernels

_NATIVE_TYPES = (torch.uint8, torch.uint16, torch.float16, torch.bfloat16, torch.float32, torch.float64)
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
_WHOLE_ON_DEVICE = 1 << 30  # bytes; larger captures go to an accelerator a part at a time
_SAMPLED_AT_ONCE = 1 << 27  # bytes of frames; the system maps many pages around each pixel that is read
_ALL = slice(None)


class Frames:
    """K frames in their stored type, which is a half or a quarter of their size as float.

    What comes out is float32, linear, divided by the lights' intensities and finite: a NaN or infinite
    value reads as zero. Negative values, as a subtracted dark frame leaves them, are kept.

    Args:
        images: (K, H, W, C), with C 1 or 3. Shared, not copied, if torch can address them.
        intensities: (K, 1) or (K, C), each light's brightness.
        curve: the transfer curve of the stored values.
        device: where regions are wanted; by default, where the images are.
        dark: one frame of the same size and device, to subtract from each.
        release: drops the resident pages of images that are mapped from a file.
    """

    def __init__(
        self,
        images: np.ndarray | Tensor,
        intensities: Tensor | None = None,
        *,
        curve: Curve = LINEAR,
        device: torch.device | str | None = None,
        dark: "Frames | None" = None,
        release: Callable[[], None] = lambda: None,
    ) -> None:
        self.table: Tensor | None = None  # linear light for each stored value
        self.curve: Curve | None = None  # if it has no table
        if curve != LINEAR:
            images = images.numpy(force=True) if isinstance(images, Tensor) else images
            if has_table(images.dtype):
                self.table = torch.from_numpy(curve.table(images.dtype))
            else:
                self.curve = curve
        self.stored = share(images)
        self.device = self.stored.device if device is None else torch.device(device)
        if device is not None and self.curve is None and self.stored.nbytes <= _WHOLE_ON_DEVICE:
            self.stored = self.stored.to(device)
        self.count, self.height, self.width, self.channels = self.stored.shape
        self.size = self.height, self.width  # of the whole capture, also in a crop
        self.top = self.left = 0
        self.dark, self.release = dark, release
        self.field: Tensor | None = None  # (K, 1 or C, h, w) factors at the centres of cells that tile `size`
        self.kept: Tensor | None = None  # which of the stored frames count

        is_scaled = curve != LINEAR or self.stored.is_floating_point()
        self.full_scale = 1 if is_scaled else torch.iinfo(self.stored.dtype).max
        self.scale = _filled(self.count, self.channels, 1 / self.full_scale)  # on the CPU, like the table
        if intensities is not None:
            self.scale = self.scale / intensities.to(self.scale)

    def divided_by(self, gains: Tensor) -> "Frames":
        """The same frames under lights that are `gains` (K,) times as bright."""
        return self._with(scale=self.scale / gains.to(self.scale)[:, None])

    def times(self, field: Tensor) -> "Frames":
        """The frames multiplied by a field, which must have the cells of any earlier one."""
        return self._with(field=(field if self.field is None else field * self.field).contiguous())

    def uncorrected(self) -> "Frames":
        """The frames without their dark frame and field."""
        return self._with(dark=None, field=None)

    def select(self, kept: Sequence[int]) -> "Frames":
        """Some of the frames, without copying them."""
        index = torch.tensor(kept, device="cpu")
        field = None if self.field is None else self.field[index]
        stored = index if self.kept is None else self.kept[index]
        return self._with(kept=stored, count=len(kept), scale=self.scale[index], field=field)

    def crop(self, rows: slice, columns: slice = _ALL) -> "Frames":
        """A rectangle of every frame, on the device and in a type that kernels read."""
        down, across = range(self.height)[rows], range(self.width)[columns]
        is_whole = len(down) == self.height and len(across) == self.width
        if is_whole and self._is_direct() and self.dark is None and self.stored.device == self.device:
            return self
        return self._with(
            stored=self._readable(self.stored if is_whole else self.stored[:, rows, columns], self.device),
            height=len(down),
            width=len(across),
            top=self.top + down.start,
            left=self.left + across.start,
            dark=self.dark and self.dark.crop(rows, columns),
            kept=None,
            curve=None,
        )

    def arguments(self) -> tuple[Tensor | None, ...]:
        """How a C++ kernel takes a crop."""
        placement = None if self.field is None else torch.from_numpy(self._placement())
        return self.stored, self.scale, self.table, self._dark_region(), self.field, placement

    def region(self, rows: slice, columns: slice = _ALL) -> Tensor:
        """A rectangle of every frame, (K, C, h, w), newly allocated."""
        crop = self.crop(rows, columns)
        if not crop.stored.is_cpu:
            return crop.reference()
        values = empty(self.scale, (crop.count, crop.channels, crop.height, crop.width))
        kernels.linear_frames(*crop.arguments(), values)
        return values

    def reference(self) -> Tensor:
        """All of a crop in plain PyTorch: the specification, and the path for GPUs."""
        values = self._linear(self.stored.permute(0, 3, 1, 2))
        rows, columns = (torch.arange(length, device=self.device) for length in (self.height, self.width))
        return self._corrected(values, self._dark_region(), rows[:, None], columns[None])

    def pixels(self, places: Tensor) -> Tensor:
        """The pixels at (2, P) rows and columns of every frame, as (K, C, P) on the CPU."""
        at_once = max(1, _SAMPLED_AT_ONCE * len(self.stored) // self.stored.nbytes)
        if self._is_direct():
            values = empty(self.scale, (self.count, self.channels, places.shape[1]))
            whole = self.stored, self.scale, values
            is_whole = at_once >= self.count
            for stored, scale, out in (
                [whole] if is_whole else zip(*(x.split(at_once) for x in whole), strict=True)
            ):
                kernels.linear_pixels(stored, scale, self.table, places, out)
                if not is_whole:
                    self.release()
        else:
            rows, columns = places.to(self.stored.device)
            parts = []
            for part in _bits(self.stored).split(at_once):
                parts.append(part[:, rows, columns])
                self.release()
            gathered = torch.cat(parts).view(self.stored.dtype)
            values = self._linear(self._readable(gathered, torch.device("cpu")).transpose(1, 2))
        if self.dark is None and self.field is None:
            return values
        dark = self.dark.pixels(places) * self.full_scale if self.dark else None
        return self._corrected(values, dark, *places)

    def _with(self, **changes: Any) -> "Frames":
        changed = object.__new__(Frames)  # copy.copy takes as long as solving a thumbnail
        vars(changed).update(vars(self), **changes)
        return changed

    def _is_direct(self) -> bool:
        stored = self.stored
        return self.kept is None and self.curve is None and stored.is_cpu and stored.dtype in _NATIVE_TYPES

    def _readable(self, stored: Tensor, device: torch.device) -> Tensor:
        if self.kept is not None:
            kept = _bits(empty(stored, (self.count, *stored.shape[1:])))
            torch.index_select(_bits(stored), 0, self.kept.to(stored.device), out=kept)
            stored = kept.view(stored.dtype)
        if self.curve is not None:
            stored = torch.from_numpy(self.curve.to_linear(stored.numpy()))
        if stored.dtype not in _NATIVE_TYPES:
            stored = empty(stored, stored.shape, torch.float32).copy_(stored)
        return stored if stored.device == device else stored.to(device)

    def _dark_region(self) -> Tensor | None:
        if self.dark is None:
            return None
        return self.dark.region(_ALL).mul_(self.full_scale).expand(1, self.channels, -1, -1).contiguous()

    def _placement(self) -> np.ndarray:
        """For rows and for columns, a and b such that pixel i lies at a * i + b among the field's nodes."""
        assert self.field is not None
        steps = np.divide(self.field.shape[2:], self.size)
        return np.stack([steps, steps * (self.top + 0.5, self.left + 0.5) - 0.5], axis=1)

    def _linear(self, stored: Tensor) -> Tensor:
        if self.table is None:
            values = stored.to(torch.float32, memory_format=torch.contiguous_format, copy=True)
        else:
            indices = stored.to(torch.int32, memory_format=torch.contiguous_format)
            values = self.table.to(stored.device).index_select(0, indices.flatten()).view(stored.shape)
        values *= self._scale_for(values)
        return values.nan_to_num_(0, 0, 0) if stored.is_floating_point() else values

    def _scale_for(self, values: Tensor) -> Tensor:
        return self.scale.to(values.device).view(self.count, self.channels, *[1] * (values.ndim - 2))

    def _corrected(self, values: Tensor, dark: Tensor | None, rows: Tensor, columns: Tensor) -> Tensor:
        if dark is not None:
            values -= self._scale_for(values) * dark
        if self.field is None:
            return values
        # Bilinear, and carried straight on past the outermost nodes.
        nodes, cells, shares = self.field.to(values.device), [], []
        for pixel, (step, start), count in zip(
            (rows, columns), self._placement(), nodes.shape[2:], strict=True
        ):
            place = pixel.float() * step + start
            cells.append(place.long().clamp(0, count - 2))
            shares.append(place - cells[-1])
        top, left = cells
        before, after = (nodes[..., top, x].lerp(nodes[..., top + 1, x], shares[0]) for x in (left, left + 1))
        return values.mul_(before.lerp_(after, shares[1])).nan_to_num_(0, 0, 0)


@lru_cache(maxsize=32)
def _filled(count: int, channels: int, value: float) -> Tensor:
    return torch.from_numpy(np.full((count, channels), value, np.float32))


def _bits(stored: Tensor) -> Tensor:
    """torch cannot index the wider unsigned types on every device, so their bits travel as signed."""
    return stored.view(_SIGNED.get(stored.dtype, stored.dtype))


def share(array: np.ndarray | Tensor) -> Tensor:
    """A tensor on the array's own memory, for reading. Only layouts that torch cannot address are copied."""
    if isinstance(array, Tensor):
        return array.detach()
    if array.dtype == np.longdouble:
        array = array.astype(np.float64)
    if not array.dtype.isnative or any(stride < 0 or stride % array.itemsize for stride in array.strides):
        # NumPy is slow where its inner loop is three channels, as in BGR read backwards; planes are quicker.
        axis = -3 if array.ndim >= 3 and array.shape[-1] == 3 and min(array.strides[-2:]) < 0 else -1
        copy = np.array(np.moveaxis(array, -1, axis), dtype=array.dtype.newbyteorder("="), order="C")
        array = np.moveaxis(copy, axis, -1)
    # from_numpy is quicker, but warns of a read-only array.
    return torch.from_numpy(array) if array.flags.writeable else torch.from_dlpack(array)
