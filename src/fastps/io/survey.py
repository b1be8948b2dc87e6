"""Working out what a capture consists of, from names and text files alone.

Nothing here loads NumPy or opens an image until it is asked for numbers, so that a batch can pass quickly
over the captures that it has finished.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastps.errors import InputError
from fastps.io.capture_options import CaptureOptions
from fastps.io.companions import Companions
from fastps.io.folders import Folder, list_folder
from fastps.io.light_files import (
    LightRows,
    angle_rows,
    read_intensity_rows,
    read_light_rows,
    read_position_rows,
)
from fastps.io.names import shooting_order, some
from fastps.io.pairing import Frame, Pairing, match_names
from fastps.io.shots import Shots, locate_shots
from fastps.io.subsets import chosen_frames

if TYPE_CHECKING:
    import numpy as np

    from fastps.io.rigs import NearLights
    from fastps.io.stacks import StackHeader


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
        from fastps.io.lights import as_rows, unit_lights

        vectors = as_rows([row[:3] for row in self.rows.vectors], self.rows.source).reshape(-1, 3)
        return unit_lights(vectors, self.rows.source, self.rows.places)

    @cached_property
    def near(self) -> "NearLights | None":
        if not self.rows.near or not self.options.pixel_size:
            return None
        from fastps.io.rigs import NearLights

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
        from fastps.io.lights import as_rows, positive_intensities

        return positive_intensities(
            as_rows(rows.vectors, rows.source), len(self.frames), rows.source, rows.places
        )

    def header(self) -> "StackHeader":
        """The frames' size and type, from the first one's header. Raises InputError past the limits."""
        return self._header

    @cached_property
    def _header(self) -> "StackHeader":
        from fastps.io.stacks import stack_header

        return stack_header(self.frames, self.pages)


def survey_capture(path: str | Path, options: CaptureOptions | None = None) -> CaptureFiles:
    """Find a capture's frames, lights and mask.

    Raises:
        InputError: naming the file and line, if anything is missing, ambiguous or inconsistent.
    """
    path, options = Path(path), options or CaptureOptions()
    shots = locate_shots(path, options.frames, but=(options.mask, options.dark))
    listing = shots.listing()
    if not (shots.stack or listing or shots.folder.images):
        raise shots.no_frames()
    candidates, rig_folder = _light_candidates(shots, options)
    if len(candidates) > 1 and any(
        map(shots.are_named_in, candidates)
    ):  # then other captures' files give way
        candidates = [rows for rows in candidates if not rows.names or shots.are_named_in(rows)]
    rows, pairing = _agreed([_paired(rows, shots, listing) for rows in candidates])
    intensities = _intensities(rows, pairing, listing, [*shots.folders, *rig_folder], options)

    paired = list(pairing.frames.items())
    chosen = chosen_frames([frame.name for _, frame in paired], options.subset, options.skip, str(path))
    if len(chosen) < 3 <= len(paired):
        raise InputError(f"{path}: {len(chosen)} frames are left, and a normal needs at least 3")
    kept, frames = [paired[index][0] for index in chosen], tuple(paired[index][1] for index in chosen)

    companions = Companions(shots, [frame.path for _, frame in paired])
    mask = Path(options.mask) if options.mask else companions.mask()
    dark = Path(options.dark) if options.dark else companions.dark()
    white = _white_frames(Path(options.white), rows, kept) if options.white else ()

    notes = list(pairing.notes)
    if rows.names and not pairing.by_name:
        notes.append(
            f"{rows.source} names other images; its {rows.names[kept[0]]} is taken as {frames[0].name}"
        )
    if rig_folder and rig_folder[0] not in shots.folders:
        notes.append(f"using the lights in {rows.source}")
    if dark and not options.dark:
        notes.append(f"subtracting {dark.name} as the dark frame")
    if not dark and (unused := companions.unused_darks()):
        notes.append(f"left out {some(unused)}; to subtract a dark frame, give it with --dark")
    texts = [
        Path(each.source) for each in (*([] if options.slants else candidates), intensities, listing) if each
    ]
    images = [frame.path for frame in (*frames, *white)]
    source = {
        "frames": [frame.name for frame in frames],
        "lights": rows.source,
        "paired": "by name" if pairing.by_name else "in order",
        "intensities": intensities and intensities.source,
        "mask": mask and str(mask),
        "dark": dark and str(dark),
        "white": options.white and str(options.white),
    }
    return CaptureFiles(
        path,
        options,
        frames,
        _some_rows(rows, kept),
        intensities and _some_rows(intensities, chosen),
        mask,
        dark,
        white,
        len(pairing.frames) + len(rows.unlit),
        tuple(dict.fromkeys(file for file in (*images, *texts, mask, dark) if file)),
        source,
        tuple(notes),
    )


def _light_candidates(shots: Shots, options: CaptureOptions) -> tuple[list[LightRows], list[Folder]]:
    """The lights that the options give, or else those of the nearest folder that has any, and that folder."""
    if options.slants is not None and options.tilts is not None:
        return [angle_rows(options.slants, options.tilts)], []
    if options.lights:
        return [read_light_rows(Path(options.lights))], []
    if options.positions:
        return [_positions(Path(options.positions), options)], []
    if shots.stack:
        beside = [shots.home.file(shots.stack.stem + suffix) for suffix in (".lp", ".txt", ".csv")]
        if any(beside):
            return [read_light_rows(file) for file in beside if file], []
    folder = next((folder for folder in shots.folders if folder.has_lights), None)
    folder = folder or next((folder for folder in shots.home.side_folders() if folder.has_lights), None)
    if folder is None and shots.path.is_dir():
        above = list_folder(shots.path.parent if shots.path.name not in ("", "..") else shots.path / "..")
        folder = above if above.has_lights and not above.has_frames else None
    if folder is None:
        raise InputError(
            f"{shots.path}: has no light_directions.txt or .lp file. Give --lights, or --slants and --tilts, "
            "or find the lights from a mirror ball with `fastps calibrate`"
        )
    if folder.position_files and (options.pixel_size or not folder.light_files):
        return [_positions(file, options) for file in folder.position_files], [folder]
    return [read_light_rows(file) for file in folder.light_files], [folder]


def _positions(file: Path, options: CaptureOptions) -> LightRows:
    if not options.pixel_size:
        raise InputError(f"{file}: near lights need --pixel-size, in the same unit as their positions")
    return read_position_rows(file)


def _paired(rows: LightRows, shots: Shots, listing: LightRows | None) -> tuple[LightRows, Pairing]:
    """The rows, with the listing's names if they have none that fit, and their frames."""
    if listing is None or shots.are_named_in(rows):
        return rows, shots.pair(rows)
    names = listing.names or []
    if len(names) != len(rows.vectors):
        raise InputError(
            f"{rows.source}: has {len(rows.vectors)} lights, but {listing.source} has {len(names)} images"
        )
    return replace(rows, names=names), shots.pair(listing)


def _agreed(candidates: list[tuple[LightRows, Pairing]]) -> tuple[LightRows, Pairing]:
    """The first of a folder's light files, if they all say the same."""
    first, *others = (
        {frame: rows.vectors[row] for row, frame in pairing.frames.items()} for rows, pairing in candidates
    )
    for other, (rows, _) in zip(others, candidates[1:], strict=True):
        if other.keys() != first.keys() or any(math.dist(first[f][:3], other[f][:3]) > 2e-3 for f in first):
            raise InputError(
                f"{candidates[0][0].source} and {Path(rows.source).name} give different lights; "
                "choose one with --lights"
            )
    return candidates[0]


def _intensities(
    rows: LightRows,
    pairing: Pairing,
    listing: LightRows | None,
    folders: list[Folder],
    options: CaptureOptions,
) -> LightRows | None:
    """One row for each paired frame: from the option, the light file's own column, or a file of their own."""
    if rows.intensities and not options.intensities:
        return _some_rows(replace(rows, vectors=rows.intensities), list(pairing.frames))
    found = next(filter(None, (folder.intensity_files for folder in folders)), [])
    files = [Path(options.intensities)] if options.intensities else found
    if len(files) > 1:
        raise InputError(
            f"{files[0]} and {files[1].name} both give intensities; choose one with --intensities"
        )
    if not files:
        return None
    names = [frame.name for frame in pairing.frames.values()]
    intensities = read_intensity_rows(files[0], len(names))
    listed = intensities.names
    if not listed and not options.intensities:
        # A folder's own file follows the folder's own order, whatever order another light file has.
        if listing:
            listed = listing.names
        elif files[0].parent != Path(rows.source).parent:
            listed = [names[index] for index in shooting_order(names)]
    if not listed:
        return intensities
    row_names = [rows.names[row] for row in pairing.frames] if rows.names else names
    order = match_names(names, listed) or match_names(row_names, listed)
    if order is None:
        raise InputError(f"{files[0]}: is for {some(listed)}, but the frames are {some(names)}")
    return _some_rows(intensities, order)


def _white_frames(path: Path, rows: LightRows, kept: list[int]) -> tuple[Frame, ...]:
    frames = locate_shots(path).pair(rows).frames
    for row in kept:
        if row not in frames:
            raise InputError(f"{path}: has no shot for {rows.source}, {rows.places[row]}")
    return tuple(frames[row] for row in kept)


def _some_rows(rows: LightRows, indices: list[int]) -> LightRows:
    vectors, places = [rows.vectors[row] for row in indices], [rows.places[row] for row in indices]
    return LightRows(rows.source, vectors, places, near=rows.near)
