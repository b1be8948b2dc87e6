"""Solve prepared captures a band of rows at a time, in bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from fastps.ops.memory import empty
from fastps.stereo import lambertian
from fastps.stereo.preparation import Job

if TYPE_CHECKING:
    from fastps.stereo.learned import LearnedSolver

Progress = Callable[[float], None]
"""Told the finished share of the work, from 0 to 1."""

_BAND_BYTES = 1 << 26  # larger bands are no faster
_RESULT_BYTES = 48  # a pixel: the network's estimate, normals, albedo and uncertainty
_ALIGNED_ROWS = 16  # bands that start on a cache line are written past the cache


class Surface(NamedTuple):
    """Some rows of a result, on the frames' device."""

    normals: Tensor  # (h, W, 3)
    albedo: Tensor  # (h, W, C)
    uncertainty: Tensor | None  # (h, W)
    gains: Tensor | None  # (K,), with the suspects' in their places

    def part(self, rows: slice) -> "Surface":
        uncertainty = None if self.uncertainty is None else self.uncertainty[rows]
        return Surface(self.normals[rows], self.albedo[rows], uncertainty, self.gains)


def solve_bands(
    jobs: Sequence[Job],
    method: str,
    solver: "LearnedSolver | None",
    progress: Progress,
    memory: int | None = None,
    keep: bool = False,
) -> Iterator[tuple[slice, list[Surface]]]:
    """Every row of captures that can share batches, from the top.

    With `keep`, the bands are written into surfaces of the full height, and those are what is yielded.
    """
    budget = _BAND_BYTES if memory is None else min(_BAND_BYTES, memory // 4)
    frames = [job.frames for job in jobs]
    height, width = frames[0].size
    gains: list[Tensor | None] = [None] * len(jobs)
    estimates: Iterator[tuple[slice, Tensor]] = iter(())
    if solver:
        context = solver.survey(jobs)
        found = context.log_gains.exp().cpu()
        frames = [each.divided_by(own) for each, own in zip(frames, found, strict=True)]
        gains = [_with_suspects(job, own) for job, own in zip(jobs, found, strict=True)]
        estimates = solver.estimate(jobs, context, progress, 4 * budget)
    has_uncertainty = bool(solver and solver.network.estimates_error)

    def allocate(rows: int) -> list[Surface]:
        return [_allocate(job, rows, has_uncertainty, own) for job, own in zip(jobs, gains, strict=True)]

    wholes = allocate(height) if keep else None
    step = max(1, budget // (frames[0].stored.nbytes // height + width * _RESULT_BYTES))
    for rows, estimate in _split(estimates, height, step - step % _ALIGNED_ROWS or step):
        surfaces = wholes or allocate(rows.stop - rows.start)
        is_part = keep and rows.stop - rows.start < height
        for index, (job, surface) in enumerate(zip(jobs, surfaces, strict=True)):
            normals, albedo, uncertainty, _ = surface.part(rows) if is_part else surface
            mask = None if job.mask is None else job.mask[rows]
            given = None if estimate is None else estimate[index, :3]
            band = frames[index].crop(rows)
            lambertian.fit(band, job.rig, mask, given, robust=method == "robust", out=(normals, albedo))
            band.release()
            if uncertainty is not None:
                _write_uncertainty(uncertainty, None if estimate is None else estimate[index, 3], mask)
        if not solver and rows.stop < height:
            progress(rows.stop / height)
        yield rows, surfaces
    progress(1.0)


def _split(
    estimates: Iterator[tuple[slice, Tensor]], height: int, step: int
) -> Iterator[tuple[slice, Tensor | None]]:
    """Bands of at most `step` rows that cover the height, each with its part of an estimate if it has one."""

    def cut(start: int, stop: int) -> list[slice]:
        return [slice(top, min(top + step, stop)) for top in range(start, stop, step)]

    done = 0
    for rows, estimate in estimates:
        yield from ((band, None) for band in cut(done, rows.start))
        yield from zip(cut(rows.start, rows.stop), estimate.split(step, 2), strict=True)
        done = rows.stop
    yield from ((band, None) for band in cut(done, height))


def _allocate(job: Job, rows: int, has_uncertainty: bool, gains: Tensor | None) -> Surface:
    frames = job.frames
    like = frames.scale if frames.device == frames.scale.device else frames.scale.to(frames.device)
    size = (rows, frames.width)
    uncertainty = empty(like, size) if has_uncertainty else None
    return Surface(empty(like, (*size, 3)), empty(like, (*size, frames.channels)), uncertainty, gains)


def _with_suspects(job: Job, gains: Tensor) -> Tensor:
    every = gains.new_ones(len(job.images))
    every[job.kept] = gains
    return every


def _write_uncertainty(degrees: Tensor, radians: Tensor | None, mask: Tensor | None) -> None:
    if radians is None:
        degrees.zero_()
        return
    torch.rad2deg(radians, out=degrees).nan_to_num_(90, 90)
    if mask is not None:
        degrees.masked_fill_(~mask.to(degrees.device), 0)
