"""A capture folder, read into memory."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from fastps.errors import InputError
from fastps.io.curves import LINEAR, Curve, parse_curve
from fastps.io.files import reading
from fastps.io.images import StoredImage, read_image, read_mask
from fastps.io.lights import read_intensities, read_lights
from fastps.io.tables import read_lines

LIGHTS_FILE = "light_directions.txt"
INTENSITIES_FILE = "light_intensities.txt"
NAMES_FILE = "filenames.txt"
MASK_FILE = "mask.png"


@dataclass(frozen=True, eq=False, repr=False)
class Capture:
    """K photographs of one view, each under its own light.

    `images`, `lights` and `mask` are all that a method needs. The `stored` fields keep the files' own
    numbers, which take a half or a quarter of the memory; `fastps.reconstruct(capture)` works from those.
    """

    lights: np.ndarray  # (K, 3), unit length
    mask: np.ndarray  # (H, W), bool
    stored_images: np.ndarray  # (K, H, W) or (K, H, W, 3)
    stored_intensities: np.ndarray | None = None  # (K, 1) or (K, 3)
    stored_curve: Curve = LINEAR

    @cached_property
    def images(self) -> np.ndarray:
        """(K, H, W) or (K, H, W, 3) float32: linear light, already divided by the lights' intensities."""
        images = self.stored_curve.to_linear(self.stored_images)
        if self.stored_intensities is not None:
            intensities = self.stored_intensities[:, None, None]
            images /= intensities if images.ndim == 4 else intensities.mean(axis=3)
        return images

    def select(self, indices: Sequence[int] | np.ndarray | slice) -> "Capture":
        """The capture under some of its lights."""
        chosen = indices if isinstance(indices, slice) else np.asarray(indices)
        intensities = self.stored_intensities
        return replace(
            self,
            lights=self.lights[chosen],
            stored_images=self.stored_images[chosen],
            stored_intensities=None if intensities is None else intensities[chosen],
        )

    def __str__(self) -> str:
        count, height, width = self.stored_images.shape[:3]
        return (
            f"{count} frames of {width} x {height}, {self.stored_images.dtype}, read as {self.stored_curve}"
        )

    def __repr__(self) -> str:
        return f"<Capture: {self}>"


def load_capture(
    path: str | Path,
    *,
    lights: str | Path | None = None,
    mask: str | Path | None = None,
    curve: str | None = None,
) -> Capture:
    """Read a folder in the DiLiGenT layout.

    It holds the images and light_directions.txt, and may hold filenames.txt (else the images count in
    natural order, 2 before 10), light_intensities.txt and mask.png.

    Args:
        path: the folder.
        lights: a file of light directions to use instead of the folder's.
        mask: a mask image to use instead of the folder's.
        curve: "linear", "srgb" or a gamma such as "2.2", instead of what the images' tags and type say.

    Raises:
        InputError: naming the file and the cause, if anything is missing, damaged or inconsistent.
    """
    folder = Path(path)
    if not folder.is_dir():
        raise InputError(
            f"{folder}: {'a capture is a folder, not a file' if folder.exists() else 'no such folder'}"
        )
    given_curve = parse_curve(curve) if curve else None
    lights_file = Path(lights) if lights else find_file(folder, LIGHTS_FILE)
    if lights_file is None:
        raise InputError(f"{folder}: has no {LIGHTS_FILE}, and no other file of lights was given")
    directions = read_lights(lights_file)

    names_file = find_file(folder, NAMES_FILE)
    mask_file = Path(mask) if mask else find_file(folder, MASK_FILE)
    files = _listed_frames(names_file) if names_file else _frames_in(folder, mask_file)
    if len(files) != len(directions):
        raise InputError(
            f"{lights_file}: has {len(directions)} lights, but {names_file or folder} has {len(files)} images"
        )
    intensities_file = find_file(folder, INTENSITIES_FILE)
    intensities = read_intensities(intensities_file, len(files)) if intensities_file else None

    images, stored_curve = read_frames(files, given_curve)
    inside = _read_frame_mask(mask_file, images.shape[1:3]) if mask_file else np.ones(images.shape[1:3], bool)
    return Capture(
        directions, inside, images if images.shape[3] == 3 else images[..., 0], intensities, stored_curve
    )


def find_file(folder: Path, name: str) -> Path | None:
    """The folder's file of this name, in any letter case."""
    with reading(folder, "folder"):
        return min((file for file in folder.iterdir() if file.name.lower() == name.lower()), default=None)


def read_frames(files: Sequence[Path], curve: Curve | None = None) -> tuple[np.ndarray, Curve]:
    """Decode alike images in threads, into one (K, H, W, C) array, with their curve unless one is given."""
    first = read_image(files[0])
    frames = np.empty((len(files), *first.pixels.shape), first.pixels.dtype)
    frames[0] = first.pixels

    def describe(image: StoredImage) -> str:
        height, width, channels = image.pixels.shape
        colour = "RGB" if channels == 3 else "grey"
        return f"{width} x {height} {colour} {image.pixels.dtype}, {curve or image.curve()}"

    def read(index: int) -> None:
        image = read_image(files[index])
        if describe(image) != describe(first):
            raise InputError(
                f"{files[index]}: is {describe(image)}, but {files[0].name} is {describe(first)}"
            )
        frames[index] = image.pixels

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        list(pool.map(read, range(1, len(files))))
    return frames, curve or first.curve()


def _listed_frames(names_file: Path) -> list[Path]:
    lines: dict[Path, int] = {}
    for number, line in read_lines(names_file):
        name = line.strip('"').replace("\\", "/")
        file = names_file.parent / name
        if not os.path.isfile(file):  # noqa: PTH113 - Path.is_file raises on a name that is too long
            raise InputError(f"{names_file}, line {number}: there is no image {name[:200]!r}")
        if lines.setdefault(file, number) != number:
            raise InputError(f"{names_file}, line {number}: {name!r} is already on line {lines[file]}")
    return list(lines)


_FRAME_NAME = re.compile(
    r"(?!\.|(mask|normals?(_gt)?|albedo|uncertainty|preview)\.).*\.(png|jpe?g|tiff?)", re.I
)


def _frames_in(folder: Path, mask_file: Path | None) -> list[Path]:
    mask = mask_file and mask_file.resolve()
    files = [file for file in folder.glob("*") if _FRAME_NAME.fullmatch(file.name) and file.resolve() != mask]
    return sorted(files, key=_natural_order)


def _natural_order(file: Path) -> list[int | str]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", file.stem.lower())]


def _read_frame_mask(file: Path, size: tuple[int, ...]) -> np.ndarray:
    mask = read_mask(file)
    if mask.shape != size:
        raise InputError(
            f"{file}: is {mask.shape[1]} x {mask.shape[0]}, but the images are {size[1]} x {size[0]}"
        )
    if not mask.any():
        raise InputError(f"{file}: the mask is empty")
    return mask
