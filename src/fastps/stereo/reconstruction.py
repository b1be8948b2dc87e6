"""Normals and albedo from arrays: the interface over every method."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from fastps.devices import choose_device
from fastps.errors import InputError
from fastps.io.capture import Capture
from fastps.io.curves import LINEAR
from fastps.io.lights import positive_intensities, unit_lights
from fastps.stereo.arguments import as_images, as_mask, as_numbers
from fastps.stereo.frames import Frames
from fastps.stereo.lambertian import LambertianFit
from fastps.stereo.methods import DEFAULT_METHOD, METHODS
from fastps.stereo.solver import Progress, Solver
from fastps.stereo.suspects import SuspectFrame

Array = TypeVar("Array", np.ndarray, Tensor)


@dataclass(frozen=True, eq=False)
class Reconstruction(Generic[Array]):
    """A surface, as float32 arrays or tensors like the images it came from. All is zero outside the mask."""

    normals: Array  # (H, W, 3), unit length; x right, y up, z toward the camera
    albedo: Array  # shaped like one image: its value where a light of intensity 1 falls straight on
    uncertainty: Array | None  # (H, W), the expected error in degrees, from methods that estimate it
    gains: Array | None  # (K,), how much brighter each light was than stated, from methods that estimate it
    method: str
    suspect_frames: tuple[SuspectFrame, ...] = ()


class Reconstructor:
    """A method prepared for one rig, to be called on each capture that the rig takes.

    Args:
        lights: (K, 3) directions from the surface to each light, of any length.
        intensities: (K,) or (K, 3), each light's brightness; by default all alike.
        method: "refine", "mosaic" or "lstsq".
        weights: a file from `fastps train`, instead of the shipped weights.
        device: by default a GPU for the networks, and for "lstsq" wherever the images are.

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
        if method not in METHODS:
            raise InputError(f"method: {method!r} is not one of {', '.join(METHODS)}")
        self.method = method
        self.lights = unit_lights(as_numbers(lights, "lights"), "lights")
        self._fit = LambertianFit(self.lights)
        self.intensities = self._checked(intensities)
        self._solver: Solver | None = None
        if method == "lstsq":
            if weights is not None:
                raise InputError(f"{weights}: the method lstsq takes no weights")
            # Sending images to a GPU takes longer than solving them where they are.
            self.device = None if device is None else choose_device(device)
        else:
            from fastps.stereo.learned import LearnedSolver

            self.device = choose_device(device, lights)
            self._solver = LearnedSolver(
                method, self._fit.lights.to(self.device), Path(weights) if weights else None
            )

    def __call__(
        self, images: Any, *, mask: Any = None, intensities: Any = None, progress: Progress | None = None
    ) -> Reconstruction[Any]:
        """Reconstruct a Capture, or (K, H, W) or (K, H, W, 3) images; see `fastps.reconstruct`."""
        brightness = self.intensities if intensities is None else self._checked(intensities)
        curve = LINEAR
        if isinstance(images, Capture):
            mask = images.mask if mask is None else mask
            brightness = self._checked(images.stored_intensities) if brightness is None else brightness
            images, curve = images.stored_images, images.stored_curve
        images = as_images(images, len(self.lights))
        colour = images if images.ndim == 4 else images[..., None]
        if brightness is not None and colour.shape[3] == 1:
            brightness = brightness.mean(dim=1, keepdim=True)
        frames = Frames(colour, brightness, curve=curve, device=self.device)
        inside = as_mask(mask, (frames.height, frames.width)).to(frames.device)

        progress = progress or (lambda share: None)
        normals = uncertainty = gains = None
        if self._solver:
            # A method chooses its own precision, whatever the caller's code runs under.
            with torch.no_grad(), torch.autocast(frames.device.type, enabled=False):
                estimate = self._solver(frames, inside, progress)
            normals, gains = estimate.normals, estimate.gains
            if gains is not None:
                frames = frames.divided_by(gains)
            if estimate.uncertainty is not None:
                uncertainty = estimate.uncertainty.nan_to_num(90, 90).where(inside, 0)
        normals, albedo = self._fit(frames, inside, normals)
        progress(1.0)

        def returned(tensor: Tensor | None) -> Any:
            if tensor is None:
                return None
            return tensor.to(images.device) if isinstance(images, Tensor) else tensor.numpy(force=True)

        albedo = albedo.view(images.shape[1:])
        return Reconstruction(
            returned(normals), returned(albedo), returned(uncertainty), returned(gains), self.method
        )

    @classmethod
    def for_capture(cls, capture: Capture, **options: Any) -> "Reconstructor":
        """For the rig that took a capture."""
        return cls(capture.lights, **options)

    def in_bands(
        self, capture: Capture, memory: int | None = None, *, progress: Progress | None = None
    ) -> Iterator[tuple[slice, Reconstruction[Any]]]:
        """The result a band of rows at a time, from the top."""
        yield slice(0, len(capture.mask)), self(capture, progress=progress)

    def together(self, captures: Sequence[Capture]) -> list[Reconstruction[Any]]:
        """Reconstruct several small captures."""
        return [self(capture) for capture in captures]

    def _checked(self, intensities: Any) -> Tensor | None:
        if intensities is None:
            return None
        values = as_numbers(intensities, "intensities")
        return torch.from_numpy(positive_intensities(values, len(self.lights), "intensities"))


def reconstruct(
    images: Any,
    lights: Any = None,
    *,
    mask: Any = None,
    intensities: Any = None,
    method: str = DEFAULT_METHOD,
    weights: str | Path | None = None,
    device: torch.device | str | None = None,
    progress: Progress | None = None,
) -> Reconstruction[Any]:
    """Recover normals and albedo from photographs of one view under known lights.

    Args:
        images: (K, H, W) or (K, H, W, 3) in linear light; integers are scaled by their type's range. NumPy
            in gives NumPy out, a tensor gives tensors. Or a Capture, which brings the next three itself.
        lights: (K, 3) directions from the surface to each light: x right, y up, z toward the camera.
        mask: (H, W), positive where normals are wanted; by default everywhere.
        intensities: (K,) or (K, 3), each light's brightness; by default all alike.
        method: "refine", "mosaic" or "lstsq".
        weights: a file from `fastps train`, instead of the shipped weights.
        device: by default a GPU for the networks, and for "lstsq" wherever the images are.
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
        lights = images.lights
    if device is None and isinstance(images, Tensor) and not images.is_cpu:
        device = images.device
    solve = Reconstructor(lights, intensities=intensities, method=method, weights=weights, device=device)
    return solve(images, mask=mask, progress=progress)
