"""Where a set of shots is: in a folder, in a folder below it, or in one file."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from fastps.errors import InputError
from fastps.io.folders import NAMES_FILE, Folder, list_folder
from fastps.io.light_files import LightRows
from fastps.io.names import STACK_SUFFIXES, fold, some
from fastps.io.pairing import Pairing, look_up, pair_with_folder, pair_with_stack


@dataclass(frozen=True)
class Shots:
    path: Path
    home: Folder  # with the light file and the mask
    folder: Folder  # with the frames
    images: Folder  # the same, narrowed to a pattern if there is one
    stack: Path | None  # the file, if one holds them all
    shared: bool  # whether other captures' frames may lie in the same folder

    @property
    def folders(self) -> list[Folder]:
        return [self.folder] if self.folder.path == self.home.path else [self.folder, self.home]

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
        return folder if not self.shared and folder in (self.home.path, self.folder.path) else None

    def no_frames(self) -> InputError:
        below = [name for name in self.home.subfolders if list_folder(self.home.path / name).has_frames]
        if below:
            return InputError(f"{self.path}: has frames in {some(below)}; give one of those folders")
        return InputError(f"{self.path}: has {len(self.images.frames)} images; at least 3 are needed")


def locate_shots(path: Path, pattern: str | None = None) -> Shots:
    """The shots at a path. A `pattern` such as "raw/*.dng" tells which files of a folder they are."""
    if not path.is_dir():
        if not path.exists():
            raise InputError(f"{path}: no such folder or file")
        if not fold(path.name).endswith(STACK_SUFFIXES):
            raise InputError(f"{path}: a capture is a folder, a multi-page TIFF or an .npy stack")
        home = list_folder(path.parent)
        return Shots(path, home, home, home, path, shared=len(home.frames) > 1)

    home = list_folder(path)
    below, _, wanted = (pattern or "").replace("\\", "/").rpartition("/")
    folder = list_folder(path / below) if below else home.frames_folder()
    images = folder
    if wanted:
        images = replace(folder, images=tuple(n for n in folder.images if fnmatchcase(fold(n), fold(wanted))))
        if not images.images:
            raise InputError(f"{folder.path}: no image matches {wanted!r}")
    stacks = [] if images.has_frames or home.file(NAMES_FILE) else images.possible_stacks
    stack = folder.path / stacks[0] if len(stacks) == 1 else None
    return Shots(path, home, folder, images, stack, shared=bool(wanted))
