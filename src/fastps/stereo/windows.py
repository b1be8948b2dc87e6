"""Cover a mask with overlapping windows, and blend what is found in them a row of windows at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from fastps.ops import sliding_window
from fastps.stereo.masks import bounds
from fastps.stereo.rig import Size

_ALIGNMENT = 4  # the networks' coarsest cells; windows in step with them agree where they overlap

Predict = Callable[[list[int], int, list[int], Tensor], Tensor]
"""From M windows' captures, their top, their left edges and (M, h, w) masks, to (M, N, h, w) values."""


@dataclass(frozen=True)
class Span:
    """Equal windows along one axis. The last may reach past the image."""

    start: int
    count: int
    stride: int
    overlap: int

    @staticmethod
    def over(pixels: range, largest: int, overlap: int) -> "Span":
        """With no needless overlap."""
        length = max(len(pixels) - overlap, 1)
        count = math.ceil(length / (largest - overlap))
        return Span(pixels.start, count, _ALIGNMENT * math.ceil(length / count / _ALIGNMENT), overlap)

    @property
    def tile(self) -> int:
        return self.stride + self.overlap

    @property
    def stop(self) -> int:
        return self.start + self.count * self.stride + self.overlap

    def fade(self, device: torch.device) -> Tensor:
        """Weights that hand over in the middle of the overlap, since a window knows least at its edge."""
        inward = torch.arange(self.tile, dtype=torch.float32, device=device) + 0.5
        return (torch.minimum(inward, inward.flip(0)) / max(self.overlap, 0.5)).clamp(max=1) ** 3


def cover(mask: Tensor | None, size: Size, largest: int, overlap: int) -> tuple[Span, Span]:
    """The rows and columns of windows. They depend on nothing else, so neither do results."""
    rows, columns = (Span.over(pixels, largest, overlap) for pixels in bounds(mask, size))
    return rows, columns


def blend(
    predict: Predict,
    masks: Sequence[Tensor | None],
    size: Size,
    grid: tuple[Span, Span],
    batch_size: int,
    device: torch.device,
) -> Iterator[tuple[slice, Tensor]]:
    """Finished rows and their (B, N, h, W) values, from the top. Rows far from every mask are passed over."""
    rows, columns = grid
    down, across = rows.fade(device)[:, None], columns.fade(device).expand(rows.tile, -1)
    # The windows carry their own coordinates, so that frames are only ever read a region at a time.
    shape = (len(masks), 1, rows.tile, columns.stop - columns.start)
    owner_of = torch.arange(len(masks), dtype=torch.int32, device=device).view(-1, 1, 1, 1).expand(shape)
    column_of = torch.arange(columns.start, columns.stop, dtype=torch.int32, device=device).expand(shape)
    carried: tuple[Tensor, Tensor] | None = None

    for index in range(rows.count):
        top = rows.start + index * rows.stride
        window = slice(top, top + rows.tile), slice(columns.start, columns.stop)
        everywhere = torch.ones((), dtype=torch.bool, device="cpu").expand(size)
        inside = torch.stack([pad_to((everywhere if m is None else m)[window], *shape[2:]) for m in masks])
        if not inside.any():
            carried = None
            continue

        def run(inside: Tensor, owners: Tensor, lefts: Tensor, top: int = top) -> Tensor:
            return predict(owners[:, 0, 0, 0].tolist(), top, lefts[:, 0, 0, 0].tolist(), inside[:, 0])

        inside = inside.to(device)
        tile, stride = (rows.tile, columns.tile), (rows.tile, columns.stride)
        images = inside[:, None], owner_of, column_of
        sums = sliding_window(run, images, tile, stride, window=across, mask=inside, batch_size=batch_size)
        sums, totals = sums.mul_(down), down.clone()
        if carried is not None:
            sums[:, :, : rows.overlap] += carried[0]
            totals[: rows.overlap] += carried[1]
        carried = sums[:, :, rows.stride :], totals[rows.stride :]
        done = min(rows.stride if index + 1 < rows.count else rows.tile, size[0] - top)
        if done > 0:
            finished = sums[:, :, :done] / totals[:done]
            yield slice(top, top + done), F.pad(finished, (columns.start, size[1] - columns.stop))


def pad_to(image: Tensor, height: int, width: int) -> Tensor:
    if image.shape[-2:] == (height, width):
        return image
    return F.pad(image, (0, width - image.shape[-1], 0, height - image.shape[-2]))
