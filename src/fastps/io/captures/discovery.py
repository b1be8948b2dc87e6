"""Finding every capture under a folder."""

from collections.abc import Iterator
from pathlib import Path

from fastps.errors import InputError
from fastps.io.captures.folders import NAMES_FILE, Folder, is_likely_side_folder, is_side_folder, list_folder
from fastps.io.captures.options import CaptureOptions


def find_captures(folder: str | Path, options: CaptureOptions | None = None) -> list[Path]:
    """The captures at and below a path, in natural order: folders, and files that hold a whole stack.

    What only looks like a capture, such as frames without lights, is listed too, so that reading it says
    what is wrong. Hidden folders, earlier results and a capture's own side folders are not.
    """
    path, options = Path(folder), options or CaptureOptions()
    if not path.is_dir():
        return [path] if path.exists() else []
    visited = {Path(options.white).resolve()} if options.white else set()
    return list(_walk(path, path.resolve(), options, visited))


def _walk(
    path: Path, real: Path, options: CaptureOptions, visited: set[Path], *, needs_lights: bool = False
) -> Iterator[Path]:
    """`real` is `path` without links, by which a folder is visited once however many links lead to it."""
    if real in visited:
        return
    visited.add(real)
    try:
        folder = list_folder(path)
        frames = folder.frames_folder()
    except InputError:
        yield path
        return
    found = [] if needs_lights and not folder.has_lights else _captures_in(folder, frames, options)
    yield from found
    for name in folder.subfolders:
        child = path / name
        if child == frames.path or (found and is_side_folder(name)):
            continue
        # Frames that sit below a capture's own, with no lights, are its rejects or copies.
        copies = bool(found) and (is_likely_side_folder(name) or (folder.has_frames and folder.has_lights))
        target = child.resolve() if child.is_symlink() else real / name
        yield from _walk(child, target, options, visited, needs_lights=copies)


def _captures_in(folder: Folder, frames: Folder, options: CaptureOptions) -> list[Path]:
    if folder.file(NAMES_FILE):
        return [folder.path]
    if (names := folder.possible_stacks) and (len(names) == len(folder.frames) or not folder.has_frames):
        from fastps.io.images import holds_stack

        if holds_stack(folder.path / names[0]):
            alone = len(names) == 1 and not folder.subfolders
            return [folder.path] if alone else [folder.path / name for name in names]
    if frames.has_frames or (options.frames and any(folder.path.glob(options.frames))):
        return [folder.path]
    lost_its_frames = (
        folder.has_lights and not folder.subfolders and (folder.images or not options.gives_lights)
    )
    return [folder.path] if lost_its_frames else []
