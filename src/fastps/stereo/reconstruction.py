"""Normals and albedo from arrays: the interface over every method."""

from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from fastps.devices import choose_device
from fastps.errors import InputError
from fastps.io.captures.capture import Capture
from fastps.stereo.bands import Progress, Surface, solve_bands
from fastps.stereo.methods import DEFAULT_METHOD, LEARNED, check_method
from fastps.stereo.preparation import Job, as_intensities, prepare
from fastps.stereo.rig import as_rig
from fastps.stereo.screening.suspects import SuspectFrame

if TYPE_CHECKING:
    from fastps.stereo.learned import LearnedSolver

Array = TypeVar("Array", np.ndarray, Tensor)


@dataclass(frozen=True, eq=False)
class Reconstruction(Generic[Array]):
    """A surface, as float32 arrays or tensors like the images it came from. All is zero outside the mask."""

    normals: Array  # (H, W, 3), unit length; x right, y up, z toward the camera
    albedo: Array  # shaped like one image: its value where a light of intensity 1 falls straight on
    uncertainty: Array | None  # (H, W), the expected error in degrees, from methods that estimate it
    gains: Array | None  # (K,), how much brighter each light was than stated, from methods that estimate it
    method: str
    suspect_frames: tuple[SuspectFrame, ...] = ()  # those that disagreed with the rest and were left out


class Reconstructor:
    """A method prepared for one rig, to be called on each capture that the rig takes, from any thread.

    Args:
        lights: (K, 3) directions from the surface to each light, of any length; or NearLights.
        intensities: (K,) or (K, 3), each light's brightness; by default all alike.
        method: "refine", "mosaic", "robust" or "lstsq".
        weights: a file from `fastps train`, instead of the shipped weights.
        device: by default a GPU for the networks, and for the other methods wherever the images are.
        flat: the surface is flat and faces the camera, so any broad curvature comes from uneven lighting.
        screen: whether to look for frames that disagree with the rest, and leave them out.

    Example:
        >>> solve = Reconstructor([[1, 0, 1], [0, 1, 1], [-1, 0, 1], [0, -1, 1]], method="lstsq")
        >>> solve(np.ones((4, 48, 64))).normals.shape
        (48, 64, 3)
    """

    def __init__(
        self,
        lights: Any,
        *,
        intensities: Any = None,
        method: str = DEFAULT_METHOD,
        weights: str | Path | None = None,
        device: torch.device | str | None = None,
        flat: bool = False,
        screen: bool = True,
    ) -> None:
        check_method(method, weights)
        self.method, self.flat, self.screen = method, flat, screen
        self._rig = as_rig(lights)
        self.lights = self._rig.directions
        self.intensities = as_intensities(intensities, len(self.lights))
        self._solver: LearnedSolver | None = None
        if method in LEARNED:
            from fastps.stereo import learned

            self.device: torch.device | None = choose_device(device, lights)
            self._solver = learned.LearnedSolver(method, Path(weights) if weights else None, self.device)
        else:
            # Sending images to a GPU takes longer than solving them where they are.
            self.device = None if device is None else choose_device(device)

    @classmethod
    def for_capture(cls, capture: Capture, **options: Any) -> "Reconstructor":
        """For the rig that took a capture, with the same keywords."""
        return cls(capture.near or capture.lights, **options)

    def __call__(
        self,
        images: Any,
        *,
        mask: Any = None,
        intensities: Any = None,
        dark: Any = None,
        white: Any = None,
        progress: Progress | None = None,
    ) -> Reconstruction[Any]:
        """Reconstruct a Capture, or (K, H, W) or (K, H, W, 3) images; see `fastps.reconstruct`."""
        return self._solve([self._prepare(images, intensities, mask=mask, dark=dark, white=white)], progress)[
            0
        ]

    def in_bands(
        self, images: Any, memory: int | None = None, *, progress: Progress | None = None, **given: Any
    ) -> Iterator[tuple[slice, Reconstruction[Any]]]:
        """What a call would give, as bands of rows from the top, so that it is never all in memory.

        Bands are smaller if there are few bytes of `memory`, which does not change the result.
        """
        job = self._prepare(images, **given)
        for rows, (surface,) in solve_bands([job], self.method, self._solver, progress or _ignore, memory):
            yield rows, self._returned(job, surface)

    def together(self, captures: Sequence[Any]) -> list[Reconstruction[Any]]:
        """Reconstruct several captures. Small ones of one size and extent share the network's batches."""
        jobs = [self._prepare(capture) for capture in captures]
        if not self._solver:
            return [self._solve([job])[0] for job in jobs]
        groups: dict[Hashable, list[int]] = {}
        for index, job in enumerate(jobs):
            likeness = job.rig, job.frames.size, job.frames.channels, self._solver.grid(job)
            groups.setdefault(likeness, []).append(index)
        results: dict[int, Reconstruction[Any]] = {}
        for group in groups.values():
            count = self._solver.batch_size(jobs[group[0]])
            for batch in (group[first : first + count] for first in range(0, len(group), count)):
                results.update(zip(batch, self._solve([jobs[index] for index in batch]), strict=True))
        return [results[index] for index in range(len(jobs))]

    def _prepare(self, images: Any, intensities: Any = None, **given: Any) -> Job:
        brightness = (
            self.intensities if intensities is None else as_intensities(intensities, len(self.lights))
        )
        settings: dict[str, Any] = {"device": self.device, "flat": self.flat, "screen": self.screen}
        return prepare(images, self._rig, intensities=brightness, **settings, **given)

    def _solve(self, jobs: list[Job], progress: Progress | None = None) -> list[Reconstruction[Any]]:
        bands = solve_bands(jobs, self.method, self._solver, progress or _ignore, keep=True)
        _, surfaces = deque(bands, maxlen=1)[0]
        return [self._returned(job, surface) for job, surface in zip(jobs, surfaces, strict=True)]

    def _returned(self, job: Job, surface: Surface) -> Reconstruction[Any]:
        def convert(tensor: Tensor | None) -> Any:
            if tensor is None:
                return None
            return (
                tensor.to(job.images.device)
                if isinstance(job.images, Tensor)
                else tensor.numpy(force=not tensor.is_cpu)
            )

        normals, albedo, uncertainty, gains = map(convert, surface)
        albedo = albedo if job.images.ndim == 4 else albedo[..., 0]
        return Reconstruction(normals, albedo, uncertainty, gains, self.method, job.suspects)


def _ignore(share: float) -> None:
    pass


def reconstruct(
    images: Any,
    lights: Any = None,
    *,
    mask: Any = None,
    intensities: Any = None,
    method: str = DEFAULT_METHOD,
    weights: str | Path | None = None,
    device: torch.device | str | None = None,
    dark: Any = None,
    white: Any = None,
    flat: bool = False,
    screen: bool = True,
    progress: Progress | None = None,
) -> Reconstruction[Any]:
    """Recover normals and albedo from photographs of one view under known lights.

    Args:
        images: (K, H, W) or (K, H, W, 3) in linear light; integers are scaled by their type's range. NumPy
            in gives NumPy out, a tensor gives tensors. Or a Capture, which brings its own lights, mask,
            intensities, dark frame and white card.
        lights: (K, 3) directions from the surface to each light: x right, y up, z toward the camera. Or
            NearLights.
        mask: (H, W), positive where normals are wanted; by default everywhere.
        intensities: (K,) or (K, 3), each light's brightness; by default all alike.
        method: "refine", "mosaic", "robust" or "lstsq".
        weights: a file from `fastps train`, instead of the shipped weights.
        device: by default a GPU for the networks, and for the other methods wherever the images are.
        dark: one image taken with the lights off, to subtract from each.
        white: K images of a flat matte card, one under each light. They replace `intensities`.
        flat: the surface is flat and faces the camera, so any broad curvature comes from uneven lighting.
        screen: whether to look for frames that disagree with the rest, and leave them out.
        progress: told the finished share of the work, from 0 to 1.

    Raises:
        InputError: naming the argument and the cause.

    Example:
        >>> lights = [[1, 0, 1], [0, 1, 1], [-1, 0, 1], [0, -1, 1]]
        >>> reconstruct(np.ones((4, 48, 64)), lights, method="lstsq").normals[0, 0].round(3) + 0
        array([0., 0., 1.], dtype=float32)
    """
    if lights is None:
        if not isinstance(images, Capture):
            raise InputError("lights: give the light directions, or pass a capture from fastps.load_capture")
        lights = images.near or images.lights
    if device is None and isinstance(images, Tensor) and not images.is_cpu:
        device = images.device
    solve = Reconstructor(lights, method=method, weights=weights, device=device, flat=flat, screen=screen)
    return solve(images, mask=mask, intensities=intensities, dark=dark, white=white, progress=progress)
