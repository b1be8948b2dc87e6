"""Finding every capture under a folder."""

import re
from collections.abc import Iterator
from pathlib import Path

from fastps.errors import InputError
from fastps.io.captures.folders import (
    NAMES_FILE,
    Folder,
    is_likely_side_folder,
    is_side_folder,
    is_stack,
    list_folder,
)
from fastps.io.captures.names import natural_key
from fastps.io.captures.options import CaptureOptions


def find_captures(folder: str | Path, options: CaptureOptions | None = None) -> list[Path]:
    """The captures at and below a path, in natural order: folders, and files that hold a whole stack.

    What only looks like a capture, such as frames without lights, is listed too, so that reading it says
    what is wrong. Hidden folders, earlier results and a capture's own side folders are not.
    """
    path, options = Path(folder), options or CaptureOptions()
    if not path.is_dir():
        return [path] if path.exists() else []
    visited = {file.resolve() for file in options.paths.values()}
    return list(_walk(path, path.resolve(), options, visited))


def _walk(
    path: Path,
    real: Path,
    options: CaptureOptions,
    visited: set[Path],
    *,
    needs_lights: bool = False,
    under_rig: bool = False,
) -> Iterator[Path]:
    """`real` is `path` without links, by which a folder is visited once however many links lead to it."""
    if real in visited:
        return
    visited.add(real)
    try:
        folder = list_folder(path).without(options.paths.values())
        frames = folder.frames_folder()
    except InputError:
        yield path
        return
    found = [] if needs_lights and not folder.has_lights else _captures_in(folder, frames, options, under_rig)
    yield from found
    has_rig = options.gives_lights or folder.has_lights
    for name in folder.subfolders:
        child = path / name
        if child == frames.path or (found and is_side_folder(name)):
            continue
        # Frames that sit below a capture's own, with no lights, are its rejects or copies.
        complete = folder.has_frames and folder.has_lights and not options.gives_lights
        copies = bool(found) and (is_likely_side_folder(name) or complete)
        target = child.resolve() if child.is_symlink() else real / name
        yield from _walk(child, target, options, visited, needs_lights=copies, under_rig=has_rig)


def _captures_in(folder: Folder, frames: Folder, options: CaptureOptions, under_rig: bool) -> list[Path]:
    if folder.file(NAMES_FILE):
        return [folder.path]
    if stacks := _stacks_in(folder):
        if frames is not folder:
            return [folder.path, *stacks]
        return [folder.path] if len(stacks) == 1 and not folder.subfolders else stacks
    if frames.has_frames or (options.frames and any(folder.path.glob(options.frames))):
        return [folder.path]
    if folder.has_lights:
        lost_its_frames = bool(folder.images) or not options.gives_lights
    else:  # as when a rig stopped after its first shots
        lost_its_frames = under_rig and any(re.search(r"\d", name) for name in folder.frames)
    return [folder.path] if lost_its_frames and not folder.subfolders else []


def _stacks_in(folder: Folder) -> list[Path]:
    """The files of a folder of stacks, with any damaged ones. Three of them tell if it is such a folder."""
    names = sorted(folder.possible_stacks(), key=natural_key)
    if len(set(folder.frames).difference(names)) >= 3:
        return []
    probes = dict.fromkeys(names[:2] + names[-1:])
    damaged_or_frames = sum(not is_stack(folder.path / name) for name in probes)
    return [folder.path / name for name in names] if damaged_or_frames < min(len(probes), 2) else []
