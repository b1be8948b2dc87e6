"""Where a set of shots is: in a folder, in a folder below it, or in one file."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path

from fastps.errors import InputError
from fastps.io.captures.folders import NAMES_FILE, Folder, list_folder
from fastps.io.captures.names import STACK_SUFFIXES, fold, in_sequence, series, some
from fastps.io.captures.pairing import Frame, Pairing, look_up, pair_with_folder, pair_with_stack
from fastps.io.lights.files import LightRows
from fastps.io.lights.tables import read_lines


@dataclass(frozen=True)
class Shots:
    path: Path
    home: Folder  # with the light file and the mask
    folder: Folder  # with the frames
    images: Folder  # the same, narrowed to a pattern if there is one
    stack: Path | None  # the file, if one holds them all
    shared: bool  # whether other captures' frames may lie in the same folder
    narrowed: bool = False  # by a pattern

    @property
    def folders(self) -> list[Folder]:
        return [self.folder] if self.folder.path == self.home.path else [self.folder, self.home]

    def listing(self) -> LightRows | None:
        """The names in filenames.txt, as rows that have no lights yet."""
        file = next(filter(None, (folder.file(NAMES_FILE) for folder in self.folders)), None)
        if file is None or self.stack:
            return None
        lines = {number: name for number, line in read_lines(file) if (name := line.strip("\"',;\t "))}
        if not lines:
            raise InputError(f"{file}: names no images")
        listing = LightRows(str(file), [], [f"line {number}" for number in lines], list(lines.values()))
        if not self.are_named_in(listing):
            raise InputError(f"{file}, line {min(lines)}: there is no image {lines[min(lines)][:200]!r}")
        return listing

    def frames_without_lights(self) -> tuple[list[Frame], list[str]]:
        """The frames of a folder where no count of lights tells strays from them, and the strays."""
        if listing := self.listing():
            return list(self.pair(listing).frames.values()), []
        if not self.images.has_frames:
            raise self.no_frames()
        names, strays = list(self.images.frames), []
        largest, *others = series(names)
        if not in_sequence(names) and len(largest) >= 3 and all(len(group) < 3 for group in others):
            names, strays = largest, [name for group in others for name in group]
        return [Frame(self.folder.path / name) for name in names], strays

    def pair(self, rows: LightRows) -> Pairing:
        if self.stack:
            return pair_with_stack(rows, self.stack)
        return pair_with_folder(rows, self.images, self._origin(rows))

    def are_named_in(self, rows: LightRows) -> bool:
        """Whether any row names one of these shots."""
        return not self.stack and any(look_up(rows.names or [], self.images, self._origin(rows)))

    def _origin(self, rows: LightRows) -> Path | None:
        """Where the rows' relative paths start, if they are this capture's own: a rig's lead elsewhere."""
        folder = Path(rows.source).parent
        return folder if not self.narrowed and folder in (self.home.path, self.folder.path) else None

    def no_frames(self) -> InputError:
        below = [name for name in self.home.subfolders if list_folder(self.home.path / name).has_frames]
        if below:
            return InputError(f"{self.path}: has frames in {some(below)}; give one of those folders")
        found = f"only {some(self.images.frames)}" if self.images.frames else "no frames"
        return InputError(f"{self.path}: has {found}; a capture needs at least 3")


def locate_shots(path: Path, pattern: str | None = None, *, but: Collection[Path] = ()) -> Shots:
    """The shots at a path. A `pattern` such as "raw/*.dng" tells which files of a folder they are.

    The files in `but`, such as a mask that the user named, are never among them.
    """
    if not path.is_dir():
        if not path.exists():
            raise InputError(f"{path}: no such folder or file")
        if not fold(path.name).endswith(STACK_SUFFIXES):
            raise InputError(f"{path}: is no multi-page TIFF or .npy stack; give the folder with the frames")
        home = list_folder(path.parent)
        others = (name for name in chain(home.frames, home.possible_stacks()) if name != path.name)
        return Shots(path, home, home, home, path, shared=any(others))

    home = list_folder(path).without(but)
    below, _, wanted = (pattern or "").replace("\\", "/").rpartition("/")
    folder = list_folder(path / below) if below else home.frames_folder()
    images = folder.without(but)
    if wanted:
        images = replace(folder, images=tuple(n for n in images.images if fnmatchcase(fold(n), fold(wanted))))
        if not images.images:
            raise InputError(f"{folder.path}: no image matches {wanted!r}")
    stacks = [] if images.has_frames or home.file(NAMES_FILE) else list(images.possible_stacks())
    stack = folder.path / stacks[0] if len(stacks) == 1 else None
    shared = bool(wanted) and len(images.frames) < len(folder.frames)
    return Shots(path, home, folder, images, stack, shared, narrowed=bool(wanted))
