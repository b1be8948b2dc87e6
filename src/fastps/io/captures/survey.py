"""Working out what a capture consists of, from names and text files alone.

Nothing here loads NumPy or opens an image until it is asked for numbers, so that a batch can pass quickly
over the captures that it has finished.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastps.errors import InputError
from fastps.io.captures.companions import Companions
from fastps.io.captures.light_search import find_lights
from fastps.io.captures.names import some
from fastps.io.captures.options import CaptureOptions
from fastps.io.captures.pairing import Frame
from fastps.io.captures.shots import locate_shots
from fastps.io.captures.subsets import chosen_frames
from fastps.io.lights.files import LightRows

if TYPE_CHECKING:
    import numpy as np

    from fastps.io.captures.stacks import StackHeader
    from fastps.io.lights.near import NearLights


@dataclass(frozen=True, eq=False)
class CaptureFiles:
    """The files of one capture, with its lights in the order of its frames."""

    path: Path
    options: CaptureOptions
    frames: tuple[Frame, ...]
    rows: LightRows  # one for each frame
    intensity_rows: LightRows | None
    mask: Path | None
    dark: Path | None
    white: tuple[Frame, ...]
    pages: int  # how many a stack must have, whichever of them are used
    inputs: tuple[Path, ...]  # every file that the result depends on
    source: dict[str, Any]  # where each part came from, for a report
    notes: tuple[str, ...]  # what a user should be told, such as images that were left out

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(frame.name for frame in self.frames)

    @cached_property
    def lights(self) -> "np.ndarray":
        """(K, 3) unit directions; for near lights, from the centre. Raises InputError if they are no rig."""
        from fastps.io.lights.checks import as_rows, unit_lights

        vectors = as_rows([row[:3] for row in self.rows.vectors], self.rows.source).reshape(-1, 3)
        return unit_lights(vectors, self.rows.source, self.rows.places)

    @cached_property
    def near(self) -> "NearLights | None":
        if not self.rows.near or not self.options.pixel_size:
            return None
        from fastps.io.lights.near import NearLights

        rows, width = self.rows.vectors, len(self.rows.vectors[0])
        axes = [row[3:6] for row in rows] if width > 3 else None
        falloff = [row[6] for row in rows] if width > 6 else None
        try:
            return NearLights([row[:3] for row in rows], self.options.pixel_size, axes, falloff)
        except InputError as error:
            raise InputError(f"{self.rows.source}: {error}") from None

    @cached_property
    def intensities(self) -> "np.ndarray | None":
        """(K, 1) or (K, 3)."""
        if (rows := self.intensity_rows) is None:
            return None
        from fastps.io.lights.checks import as_rows, positive_intensities

        return positive_intensities(
            as_rows(rows.vectors, rows.source), len(self.frames), rows.source, rows.places
        )

    def header(self) -> "StackHeader":
        """The frames' size and type, from the first one's header. Raises InputError past the limits."""
        return self._header

    @cached_property
    def _header(self) -> "StackHeader":
        from fastps.io.captures.stacks import stack_header

        return stack_header(self.frames, self.pages)


def survey_capture(path: str | Path, options: CaptureOptions | None = None) -> CaptureFiles:
    """Find a capture's frames, lights and mask.

    Raises:
        InputError: naming the file and line, if anything is missing, ambiguous or inconsistent.
    """
    path, options = Path(path), options or CaptureOptions()
    shots = locate_shots(path, options.frames, but=options.paths.values())
    lights = find_lights(shots, options)
    rows, paired = lights.rows, list(lights.pairing.frames.items())
    chosen = chosen_frames([frame.name for _, frame in paired], options.subset, options.skip, str(path))
    if len(chosen) < 3 <= len(paired):
        raise InputError(f"{path}: {len(chosen)} frames are left, and a normal needs at least 3")
    kept, frames = [paired[index][0] for index in chosen], tuple(paired[index][1] for index in chosen)

    used = [frame.path for _, frame in paired]
    companions = Companions(shots, used)
    mask = Path(options.mask) if options.mask else companions.mask()
    dark = Path(options.dark) if options.dark else companions.dark()
    white = _white_frames(Path(options.white), rows, kept, used) if options.white else ()

    notes = list(lights.notes)
    references = {dark and dark.name, *(shot.name for shot in white if shot.path.parent == used[0].parent)}
    if unlit := [name for name in lights.pairing.left_out if name not in references]:
        notes.append(f"left out {some(unlit)}: no light in {rows.source}")
    if options.skip is not None and len(kept) < len(paired):
        skipped = [paired[index][1].name for index in sorted(set(range(len(paired))).difference(chosen))]
        notes.append(f"skipping {some(skipped)}")
    if dark and not options.dark:
        notes.append(f"subtracting {dark.name} as the dark frame")
    if not dark and (unused := companions.unused_darks()):
        notes.append(f"left out {some(unused)}; to subtract a dark frame, give it with --dark")
    inputs = [*(frame.path for frame in (*frames, *white)), *lights.files, mask, dark]
    source = {
        "lights": rows.source,
        "paired": "by name" if lights.pairing.by_name else "in order",
        "intensities": lights.intensities and lights.intensities.source,
        "mask": mask and str(mask),
        "dark": dark and str(dark),
        "white": options.white and str(options.white),
    }
    return CaptureFiles(
        path=path,
        options=options,
        frames=frames,
        rows=rows.select(kept),
        intensity_rows=lights.intensities and lights.intensities.select(chosen),
        mask=mask,
        dark=dark,
        white=white,
        pages=len(paired) + len(rows.unlit),
        inputs=tuple(dict.fromkeys(filter(None, inputs))),
        source=source,
        notes=tuple(notes),
    )


def _white_frames(path: Path, rows: LightRows, kept: list[int], used: list[Path]) -> tuple[Frame, ...]:
    """The card's shots may lie among the capture's own, which are `used`."""
    frames = locate_shots(path, but=used).pair(rows).frames
    for row in kept:
        if row not in frames:
            raise InputError(f"{path}: has no shot for {rows.source}, {rows.places[row]}")
    return tuple(frames[row] for row in kept)
