"""A capture, read from its files."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fastps.io.captures.masks import read_frame_mask
from fastps.io.captures.options import CaptureOptions
from fastps.io.captures.references import read_dark, read_white
from fastps.io.captures.scratch import release
from fastps.io.captures.stacks import read_stack
from fastps.io.captures.survey import CaptureFiles, survey_capture
from fastps.io.curves import LINEAR, Curve, parse_curve
from fastps.io.lights.checks import chosen_lights
from fastps.io.lights.near import NearLights
from fastps.io.quantities import parse_size


@dataclass(frozen=True, eq=False, repr=False)
class Capture:
    """K photographs of one view, each under its own light.

    `images`, `lights` and `mask` are all that a method needs under distant lights. The `stored` fields keep
    the files' own numbers, which take a half or a quarter of the memory; `fastps.reconstruct(capture)` works
    from those.
    """

    lights: np.ndarray  # (K, 3), unit length; for near lights, as seen from the centre
    mask: np.ndarray  # (H, W), bool
    stored_images: np.ndarray  # (K, H, W) or (K, H, W, 3)
    stored_intensities: np.ndarray | None = None  # (K, 1) or (K, 3)
    stored_curve: Curve = LINEAR
    names: tuple[str, ...] = ()  # of the frames, if they came from files
    near: NearLights | None = None
    dark: np.ndarray | None = None  # stored like one frame
    white: np.ndarray | None = None  # (K, h, w, C) float32: a white card's linear light, less the dark frame
    source: Mapping[str, Any] = field(default_factory=dict)  # where each part came from, for a report
    notes: tuple[str, ...] = ()  # what a user should be told, such as images that were left out

    @cached_property
    def images(self) -> np.ndarray:
        """(K, H, W) or (K, H, W, 3) float32: linear light, less the dark frame, over the intensities."""
        images = self.stored_curve.to_linear(self.stored_images)
        if self.stored_images.dtype.kind == "f":
            np.nan_to_num(images, copy=False, posinf=0, neginf=0)
        if self.dark is not None:
            images -= self.stored_curve.to_linear(self.dark)
        if self.stored_intensities is not None:
            intensities = self.stored_intensities[:, None, None]
            images /= intensities if images.ndim == 4 else intensities.mean(axis=3)
        return images

    def select(self, indices: Sequence[int] | np.ndarray | slice) -> "Capture":
        """The capture under some of its lights."""
        chosen = chosen_lights(indices, len(self.lights))
        intensities = self.stored_intensities
        return replace(
            self,
            lights=self.lights[chosen],
            stored_images=self.stored_images[chosen],
            stored_intensities=None if intensities is None else intensities[chosen],
            names=self.names and tuple(np.array(self.names, object)[chosen]),
            near=None if self.near is None else self.near.select(chosen),
            white=None if self.white is None else self.white[chosen],
        )

    def release(self) -> None:
        """Take frames that live on scratch disk out of memory. They come back as they are read."""
        release(self.stored_images)

    def __str__(self) -> str:
        count, height, width = self.stored_images.shape[:3]
        return (
            f"{count} frames of {width} x {height}, {self.stored_images.dtype}, read as {self.stored_curve}"
        )

    def __repr__(self) -> str:
        return f"<Capture: {self}>"


def load_capture(
    path: str | Path, *, memory: int | str | None = None, scratch: str | Path | None = None, **options: Any
) -> Capture:
    """Read a folder of frames, or a multi-page TIFF or .npy stack, with its lights and its mask.

    Args:
        path: the capture. docs/captures.md describes the layouts and the light files.
        memory: frames past this size, in bytes or as "4G", stay on disk; by default half of the memory.
        scratch: the folder for them; by default the system's temporary folder.
        **options: the fields of `CaptureOptions`: lights, slants, tilts, positions, pixel_size, intensities,
            mask, curve, frames, subset, skip, dark and white.

    Raises:
        InputError: naming the file and the cause, if anything is missing, damaged or inconsistent.
    """
    files = survey_capture(path, CaptureOptions(**options))
    return read_capture(files, memory=parse_size(memory), scratch=scratch)


def read_capture(
    files: CaptureFiles,
    *,
    memory: int | None = None,
    scratch: str | Path | None = None,
    threads: int | None = None,
) -> Capture:
    """Decode a surveyed capture, in as many threads as there are cores unless told; see `load_capture`."""
    lights, near, intensities = files.lights, files.near, files.intensities  # these fail soonest
    curve = parse_curve(files.options.curve) if files.options.curve else None
    header = files.header()
    if near:
        near.check_size(header.height, header.width)
    dark = read_dark(files.dark, header, curve) if files.dark else None
    white = read_white(files.white, files.pages, header, curve, dark, threads) if files.white else None
    memory = default_memory() if memory is None else memory
    stack, orientations = read_stack(
        files.frames, header, curve, memory=memory, scratch=scratch, threads=threads
    )
    mask, mask_notes = (
        read_frame_mask(files.mask, stack, orientations)
        if files.mask
        else (np.ones(stack.shape[1:3], bool), ())
    )
    channels = slice(None) if header.channels == 3 else 0
    curve_source = "option" if curve else "tags" if header.tagged_curve else "file type"
    return Capture(
        lights,
        mask,
        stack[..., channels],
        intensities,
        curve or header.curve(),
        files.names,
        near,
        None if dark is None else dark[..., channels],
        white,
        {**files.source, "format": header.format, "curve_from": curve_source},
        files.notes + mask_notes,
    )


def default_memory() -> int | None:
    """Half of the machine's memory, where the system tells."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2 if hasattr(os, "sysconf") else None
