"""Finding the light file that belongs to a set of shots, and their intensities."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from fastps.errors import InputError
from fastps.io.captures.folders import Folder, list_folder
from fastps.io.captures.names import in_sequence, series, shooting_order, some, stem
from fastps.io.captures.options import CaptureOptions
from fastps.io.captures.pairing import Pairing, match_names
from fastps.io.captures.shots import Shots
from fastps.io.lights.files import (
    LightRows,
    angle_rows,
    read_intensity_rows,
    read_light_rows,
    read_position_rows,
)


@dataclass(frozen=True)
class FoundLights:
    rows: LightRows
    pairing: Pairing
    intensities: LightRows | None  # one for each paired frame
    files: list[Path]  # all that were read
    notes: list[str]


def find_lights(shots: Shots, options: CaptureOptions) -> FoundLights:
    """Raises InputError if there are no lights, several that disagree, or none that fit the shots."""
    listing = shots.listing()
    if not (shots.stack or listing or shots.folder.images):
        raise shots.no_frames()
    candidates, rig_folder = _light_candidates(shots, options)
    # Files for other captures give way to one that names these shots.
    if len(candidates) > 1 and any(map(shots.are_named_in, candidates)):
        candidates = [rows for rows in candidates if not rows.names or shots.are_named_in(rows)]
    rows, pairing = _agreed([_paired(rows, shots, listing) for rows in candidates])
    if pairing.left_out and pairing.by_name and not listing:
        _refuse_another_rig(rows, pairing, shots)
    intensities = _intensities(rows, pairing, listing, [*shots.folders, *rig_folder], options)

    notes = list(pairing.notes)
    if rows.names and not pairing.by_name:
        row, frame = next(iter(pairing.frames.items()))
        notes.append(f"{rows.source} names other images; its {rows.names[row]} is taken as {frame.name}")
    if rig_folder and rig_folder[0] not in shots.folders:
        notes.append(f"using the lights in {rows.source}")
    if not (rows.near or options.slants) and (positions := _unused_positions(rows, rig_folder)):
        notes.append(f"the lights count as distant; for near ones, give {positions.name} with --positions")
    read = [*([] if options.slants else candidates), intensities, listing]
    return FoundLights(rows, pairing, intensities, [Path(each.source) for each in read if each], notes)


def _unused_positions(rows: LightRows, folders: list[Folder]) -> Path | None:
    """A file of positions beside the directions, or their own if it is a table of lengths on a bench."""
    file = Path(rows.source)
    # In millimetres or in metres; directions have about unit length, or small whole numbers.
    lengths = file.suffix.lower() != ".lp" and not any(0.9 < math.hypot(*row) <= 10 for row in rows.vectors)
    return next((each for folder in folders for each in folder.position_files), file if lengths else None)


def _refuse_another_rig(rows: LightRows, pairing: Pairing, shots: Shots) -> None:
    """A capture's own file may drop frames. From elsewhere, too few rows may be a smaller rig's."""
    if Path(rows.source).resolve().is_relative_to(shots.home.path.resolve()):
        return
    unlit, first = set(map(stem, rows.unlit)), next(iter(pairing.frames.values())).name
    if unlisted := [
        name for name in pairing.left_out if stem(name) not in unlit and len(series([name, first])) == 1
    ]:
        raise InputError(
            f"{rows.source}: has no row for {some(unlisted)} in {shots.folder.path}. "
            "Give the whole rig's file, and leave frames out with --skip"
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
    if not folder.light_files:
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
        return replace(rows, vectors=rows.intensities).select(list(pairing.frames))
    found = next(filter(None, (folder.intensity_files for folder in folders)), [])
    files = [Path(options.intensities)] if options.intensities else found
    if len(files) > 1:
        raise InputError(
            f"{files[0]} and {files[1].name} both give intensities; choose one with --intensities"
        )
    if not files:
        return None
    names = [frame.name for frame in pairing.frames.values()]
    every = names + pairing.left_out
    intensities = read_intensity_rows(files[0], len(names), len(every))
    listed = intensities.names
    if len(intensities.vectors) > len(names):  # the whole rig's, though some frames have no light
        listed = listed or (listing and listing.names) or [every[index] for index in shooting_order(every)]
        order = match_names(every, listed) if intensities.names or listing or in_sequence(every) else None
        if order is None:
            raise InputError(f"{files[0]}: does not tell which row is for {some(pairing.left_out)}")
        return intensities.select(order[: len(names)])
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
    return intensities.select(order)
