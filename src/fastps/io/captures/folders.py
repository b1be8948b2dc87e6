"""What one folder holds, told from its files' names."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path

from fastps.errors import InputError
from fastps.io.captures.names import (
    IMAGE_SUFFIXES,
    STACK_SUFFIXES,
    fold,
    frames_among,
    names_a_subject,
    natural_key,
    stem,
    tokens,
    without_twins,
)
from fastps.io.files import reading
from fastps.io.results.reports import REPORT, read_report

NAMES_FILE = "filenames.txt"
_TABLE = r"\.(txt|csv|tsv|npy)"
# The usual names come first; the others count only in a folder that has none of those.
_LIGHT_FILES = (
    re.compile(rf".*\.lp|light_directions{_TABLE}"),
    re.compile(
        r"(?!.*(intens|pos|readme|note|log|settings))(.*[^a-z])?"
        r"(light(ing|dir|source|vector)?s?|leds?|dirs?|(light)?directions?|angles?|slants?|tilts?|rig)"
        rf"([^a-z].*)?{_TABLE}"
    ),
)
_POSITION_FILES = re.compile(rf"((light|led)s?.?)positions?{_TABLE}")
_INTENSITY_FILES = re.compile(rf"((light|led)s?.?)?intensit(y|ies){_TABLE}")
_NUMBER_ARRAYS = re.compile(
    r"(lights?|(lights?.?)?(dirs?|directions?|vectors|sources|xyz|intensities|positions))\.npy"
)
_COMPANION = re.compile(r"mask|dark|ambient|black|off")
_FRAME_FOLDERS = ("objects", "object", "images", "imgs", "img", "frames", "photos", "shots", "jpeg-exports")
_SIDE_FOLDER = re.compile(
    r"((light.?)?probes?|(chrome|mirror).?(ball|sphere)|calib[a-z]*|white.?card|flat.?field|thumb(nail)?s?"
    r"|masks|previews?|assembly-files|finished-files|cropped-files)[\W\d_]*"
)
# Inside a capture these hold its references or other forms of its frames. Elsewhere they may be subjects.
_LIKELY_SIDE_FOLDER = re.compile(
    r"(chrome|mirror|balls?|spheres?|white|flats?|darks?|mask|raw|tiff?|png|jpe?g|original-captures)[\W\d_]*"
)
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")


@dataclass(frozen=True, eq=False)
class Folder:
    """The visible entries of a folder, without the results that fastps wrote there."""

    path: Path
    images: tuple[str, ...]
    other_files: tuple[str, ...]
    subfolders: tuple[str, ...]

    @cached_property
    def frames(self) -> tuple[str, ...]:
        return frames_among(self.images)

    @cached_property
    def light_files(self) -> list[Path]:
        return self._matching(_LIGHT_FILES[0]) or self._matching(_LIGHT_FILES[1])

    @cached_property
    def position_files(self) -> list[Path]:
        return self._matching(_POSITION_FILES)

    @cached_property
    def intensity_files(self) -> list[Path]:
        return self._matching(_INTENSITY_FILES)

    @property
    def has_lights(self) -> bool:
        return bool(self.light_files or self.position_files)

    @property
    def has_frames(self) -> bool:
        """Whether there are enough images for a capture."""
        return len(self.frames) >= 3

    @cached_property
    def companions(self) -> list[str]:
        """The images that may be masks or dark frames."""
        return without_twins(name for name in self.images if _COMPANION.search(fold(name)))

    @cached_property
    def passed_over(self) -> list[str]:
        """The images whose names say that they are no frames."""
        frames = set(map(stem, self.frames))
        return [name for name in without_twins(self.images) if stem(name) not in frames]

    def possible_stacks(self) -> Iterator[str]:
        """The files that may each hold a capture. Only its header tells white_vase.tif from a white card."""
        yield from filter(_may_be_stack, self.frames)
        yield from (name for name in self.passed_over if names_a_subject(name) and is_stack(self.path / name))

    def file(self, name: str) -> Path | None:
        """The file of this name, in any letter case."""
        found = self._folded.get(fold(name))
        return self.path / found if found else None

    def without(self, files: Iterable[Path]) -> "Folder":
        """The folder as if it did not have these files among its images."""
        named = (file for file in files if file.name in self.images)
        own = {file.name for file in named if file.parent.resolve() == self.path.resolve()}
        return replace(self, images=tuple(name for name in self.images if name not in own)) if own else self

    def side_folders(self) -> Iterator["Folder"]:
        """The subfolders with what accompanies a capture, such as shots of a light probe."""
        names = (name for name in self.subfolders if is_side_folder(name) or is_likely_side_folder(name))
        return (list_folder(self.path / name) for name in names)

    def frames_folder(self) -> "Folder":
        """This folder, or the one below it in which it keeps its frames."""
        if self.has_frames:
            return self
        usual = [name for name in self.subfolders if fold(name) in _FRAME_FOLDERS]
        others = [name for name in self.subfolders if not is_side_folder(name)]
        # A rig's first part must not pass for the whole line, and get another result folder than later ones.
        own_lights = self.has_lights and not any("rig" in tokens(file.name) for file in self.light_files)
        for names in (usual, others) if own_lights and not any(self.possible_stacks()) else (usual,):
            readable = (self.path / name for name in names if os.access(self.path / name, os.R_OK))
            children = list(islice((child for child in map(list_folder, readable) if child.has_frames), 2))
            if len(children) == 1 and not children[0].has_lights:
                return children[0]
        return self

    @cached_property
    def _folded(self) -> dict[str, str]:
        return {fold(name): name for name in self.other_files}

    def _matching(self, pattern: re.Pattern[str]) -> list[Path]:
        return [self.path / name for name in self.other_files if pattern.fullmatch(fold(name))]


def is_stack(path: Path) -> bool:
    """Whether a file has enough pages for a capture. A damaged one has not."""
    if not _may_be_stack(path.name):
        return False
    from fastps.io.images import read_header

    try:
        return read_header(path).pages >= 3
    except InputError:
        return False


def _may_be_stack(name: str) -> bool:
    return fold(name).endswith(STACK_SUFFIXES)


def is_side_folder(name: str) -> bool:
    """Whether a capture's subfolder of this name holds something other than a capture."""
    return bool(_SIDE_FOLDER.fullmatch(fold(name)))


def is_likely_side_folder(name: str) -> bool:
    """Whether it does so unless it has lights of its own."""
    return bool(_LIKELY_SIDE_FOLDER.fullmatch(fold(name)))


def list_folder(path: Path) -> Folder:
    """Raises InputError if the folder cannot be read."""
    with reading(path, "folder"):
        status = path.stat()
        # Thousands of captures may ask their parent for its light file. A change made within the file
        # system's clock tick leaves the time stamp as it was, so only settled folders are remembered.
        if time.time() - status.st_ctime > 3:
            return _remembered(path, (status.st_dev, status.st_ino, status.st_mtime_ns, status.st_ctime_ns))
        return _list(path)


@lru_cache(maxsize=256)
def _remembered(path: Path, version: tuple[int, ...]) -> Folder:
    return _list(path)


def _list(path: Path) -> Folder:
    images, others, subfolders = [], [], []
    with os.scandir(path) as entries:
        for entry in entries:
            if entry.name.startswith((".", "~$")) or entry.name in _SYSTEM_FOLDERS:
                continue
            if entry.is_dir():
                subfolders.append(entry.name)
            elif (name := entry.name.lower()).endswith(IMAGE_SUFFIXES) and not _NUMBER_ARRAYS.fullmatch(name):
                images.append(entry.name)
            else:
                others.append(entry.name)
    report = read_report(path) if REPORT in others else None
    results = report["files"] if report else ()
    return Folder(
        path,
        tuple(sorted(name for name in images if name not in results)),
        tuple(sorted(others)),
        tuple(sorted(subfolders, key=natural_key)),
    )
