"""Run a trained network over captures, a window at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import torch
from torch import Tensor

from fastps.io.files import reading
from fastps.ops.memory import keep_heap
from fastps.stereo.masks import spread_over
from fastps.stereo.networks import StereoNet, load_network
from fastps.stereo.networks.context import Context
from fastps.stereo.networks.observations import observe
from fastps.stereo.precision import fastest_precision
from fastps.stereo.preparation import Job
from fastps.stereo.rig import Rig
from fastps.stereo.windows import Span, blend, cover, pad_to
from fastps.vectors import unit
from fastps.weights import shipped_weights

SAMPLES = 1536
_LOADING = Lock()


class LearnedSolver:
    """A network on a device. It holds nothing of any capture, so threads may share it."""

    def __init__(self, method: str, weights: Path | None, device: torch.device) -> None:
        file = weights or shipped_weights(method)
        with reading(file, "weights file"):
            status = file.stat()
        version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        with _LOADING:
            self.network = _network(method, file, version, device)
        self.device = device
        self.tile: int | None = None  # by default, what the device affords
        self.overlap = self.network.overlap
        self.precision = fastest_precision

    def grid(self, job: Job) -> tuple[Span, Span]:
        return cover(job.mask, job.frames.size, self._largest_tile(job.rig), self.overlap)

    def batch_size(self, job: Job) -> int:
        """How many of a capture's windows, or of captures as small, the network takes at once."""
        rows, columns = self.grid(job)
        area = max(rows.tile * columns.tile, SAMPLES)
        return 1 if job.rig.near else max(1, self._largest_tile(job.rig) ** 2 // area)

    @torch.no_grad()
    def survey(self, jobs: Sequence[Job]) -> Context:
        """Describe captures of one rig, each from a sample of its pixels."""
        samples, lights = [], []
        for job in jobs:
            places = spread_over(job.mask, job.frames.size, SAMPLES)
            samples.append(job.frames.pixels(places))
            lights.append(job.rig.toward(job.frames.size, *places)[0] if job.rig.near else job.rig.lights)
        with torch.autocast(self.device.type, enabled=False):  # whatever the caller's code runs under
            return self.network.survey(
                torch.stack(samples).to(self.device), torch.stack(lights).to(self.device)
            )

    def estimate(
        self, jobs: Sequence[Job], context: Context, progress: Callable[[float], None], resident: int
    ) -> Iterator[tuple[slice, Tensor]]:
        """Rows of captures that share a rig, size and grid, and what `predict` gives there, as (B, N, h, W).

        Mapped frames are released before more than about `resident` bytes of them have been read.
        """
        rig, size, stored = jobs[0].rig, jobs[0].frames.size, jobs[0].frames.stored
        rows, columns = grid = self.grid(jobs[0])
        is_heavy = stored[:, : rows.tile].nbytes > resident

        @torch.no_grad()
        def predict(owners: list[int], top: int, lefts: list[int], masks: Tensor) -> Tensor:
            if len(jobs) == 1:
                along = (lefts[0] - columns.start) / columns.stride / columns.count
                progress(((top - rows.start) / rows.stride + along) / rows.count)
            regions = []
            for owner, left in zip(owners, lefts, strict=True):
                frames = jobs[owner].frames
                region = frames.region(slice(top, top + rows.tile), slice(left, left + columns.tile))
                regions.append(pad_to(region, rows.tile, columns.tile))
                if is_heavy:
                    frames.release()
            images = torch.stack(regions) if regions[1:] else regions[0][None]
            known = context.select(owners)
            if rig.near is None:
                lights = _prepared_rig(self.network, rig, self.device)
            else:
                down = torch.arange(top, top + rows.tile, device=self.device)
                across = torch.arange(lefts[0], lefts[0] + columns.tile, device=self.device)
                lights = rig.toward(size, down[:, None], across[None])[0].flatten(2)[None]
                if not self.network.takes_near_lights:
                    lights = _prepared(self.network, _relight(images, known.brightness, lights))
            with self.precision(self.device):
                return self.network.predict(images, masks, lights, known)

        return blend(predict, [job.mask for job in jobs], size, grid, self.batch_size(jobs[0]), self.device)

    def _largest_tile(self, rig: Rig) -> int:
        """A CPU's windows stay near its caches, a GPU's outweigh their launches; many lights shrink both."""
        largest, observations = (272, 1 << 23) if self.device.type == "cpu" else (1040, 1 << 25)
        return self.tile or min(self.network.tile, largest, math.isqrt(observations // len(rig)))


@lru_cache(maxsize=16)
@torch.inference_mode(False)  # layers notice changed weights by a counter that inference tensors lack
def _network(method: str, file: Path, version: tuple[int, ...], device: torch.device) -> StereoNet:
    keep_heap()
    return load_network(method, file).to(device)


@lru_cache(maxsize=16)
def _prepared_rig(network: StereoNet, rig: Rig, device: torch.device) -> Any:
    return _prepared(network, rig.lights[None].to(device))


@torch.inference_mode(False)
def _prepared(network: StereoNet, lights: Tensor) -> Any:
    with torch.no_grad(), torch.autocast(lights.device.type, enabled=False):
        return network.prepare_rig(lights.clone())


def _relight(images: Tensor, brightness: Tensor, lights: Tensor) -> Tensor:
    """Shade a window under (1, K, 3, P) lights as their (1, K, 3) means would have, and return those."""
    normals = observe(images.flatten(3), brightness, lights).normals[:, None]
    central = unit(lights.mean(3).mT).mT.contiguous()
    wanted, found = (
        (each * normals).sum(2, keepdim=True).clamp_(min=0.1) for each in (central[..., None], lights)
    )
    images *= (wanted / found).unflatten(3, images.shape[3:])
    return central
