"""Run a trained network over a whole capture, a window at a time."""

import math
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from fastps.ops import sliding_window
from fastps.ops.memory import keep_heap
from fastps.stereo.frames import Frames
from fastps.stereo.networks import load_network
from fastps.stereo.precision import fastest_precision
from fastps.stereo.solver import Estimate, Progress

SAMPLES = 1536
_ALIGNMENT = 4  # the networks' coarsest cells; windows in step with them agree where they overlap


class LearnedSolver:
    @torch.inference_mode(False)  # layers notice changed weights by a counter that inference tensors lack
    def __init__(self, method: str, lights: Tensor, weights: Path | None = None) -> None:
        keep_heap()
        self.network = load_network(method, weights).to(lights.device)
        self.tile = min(self.network.tile, _affordable_tile(lights))
        self.overlap = self.network.overlap
        self.precision = fastest_precision
        self._lights = lights[None]
        self._rig = self.network.prepare_rig(self._lights)

    @torch.no_grad()
    def __call__(self, frames: Frames, mask: Tensor, progress: Progress) -> Estimate:
        context = self.network.survey(frames.pixels(*spread_over(mask, SAMPLES))[None], self._lights)
        rows, tile_height = self._span(mask.any(1))
        columns, tile_width = self._span(mask.any(0))
        tile = (tile_height, tile_width)
        inside = _pad_to(mask[rows, columns], rows.stop - rows.start, columns.stop - columns.start)[
            None, None
        ]
        total = inside.numel()

        def predict(masks: Tensor, tile_rows: Tensor, tile_columns: Tensor) -> Tensor:
            top, left = int(tile_rows[0, 0, 0, 0]), int(tile_columns[0, 0, 0, 0])
            progress(((top - rows.start) * inside.shape[3] + (left - columns.start) * tile_height) / total)
            images = _pad_to(
                frames.region(slice(top, top + tile_height), slice(left, left + tile_width)), *tile
            )
            with self.precision(mask.device):
                return self.network.predict(images[None], masks[0], self._rig, context)

        # The windows carry their own coordinates, so that frames are only ever read a region at a time.
        row_of = torch.arange(rows.start, rows.stop, device=mask.device)[:, None].expand_as(inside)
        column_of = torch.arange(columns.start, columns.stop, device=mask.device).expand_as(inside)
        stride = (max(1, tile_height - self.overlap), max(1, tile_width - self.overlap))
        window = torch.outer(*(_fade(length, self.overlap) for length in tile)).to(mask.device)
        solved = sliding_window(
            predict, (inside, row_of, column_of), tile, stride, window=window, mask=inside[:, 0], batch_size=1
        )[0]
        height, width = mask.shape
        solved = F.pad(solved, (columns.start, width - columns.stop, rows.start, height - rows.stop))
        progress(1.0)
        uncertainty = solved[3].rad2deg() if len(solved) > 3 else None
        return Estimate(solved[:3], uncertainty, context.log_gains[0].exp())

    def _span(self, occupied: Tensor) -> tuple[slice, int]:
        """The range that equal windows cover along one axis, with no needless overlap, and their size."""
        first, last = occupied.nonzero()[[0, -1], 0].tolist()
        length = max(last + 1 - first - self.overlap, 1)
        count = math.ceil(length / (self.tile - self.overlap))
        stride = _ALIGNMENT * math.ceil(length / count / _ALIGNMENT)
        return slice(first, first + count * stride + self.overlap), stride + self.overlap


def _affordable_tile(lights: Tensor) -> int:
    """A CPU's windows stay near its caches, a GPU's outweigh their launches, and many lights shrink both."""
    largest, observations = (272, 1 << 23) if lights.is_cpu else (1040, 1 << 25)
    return min(largest, math.isqrt(observations // len(lights)))


def spread_over(mask: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The rows and columns of `count` pixels spread evenly over a mask, the same on every call."""
    ends = mask.sum(1).cumsum(0)
    order = torch.arange(count, dtype=torch.float64)
    # Golden-ratio offsets keep the samples from lining up in columns.
    ranks = ((order + order * (5**0.5 - 1) / 2 % 1) * (int(ends[-1]) / count)).long().to(mask.device)
    rows = torch.searchsorted(ends, ranks, right=True)
    along = mask[rows].cumsum(1, dtype=torch.int32)
    within = ranks - ends[rows] + along[:, -1]
    return rows, torch.searchsorted(along, within[:, None].int(), right=True)[:, 0]


def _pad_to(image: Tensor, height: int, width: int) -> Tensor:
    if image.shape[-2:] == (height, width):
        return image
    return F.pad(image, (0, width - image.shape[-1], 0, height - image.shape[-2]))


def _fade(length: int, overlap: int) -> Tensor:
    """Weights that hand over in the middle of the overlap, since a window knows least at its edge."""
    inward = torch.arange(length, dtype=torch.float32) + 0.5
    return (torch.minimum(inward, inward.flip(0)) / max(overlap, 0.5)).clamp(max=1) ** 3
