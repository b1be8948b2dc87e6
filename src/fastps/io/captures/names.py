"""What file names tell: which images are frames, and in which order they were taken."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from functools import lru_cache
from importlib.util import find_spec

RAW_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".fff", ".iiq", ".mos", ".mrw"),
    *(".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srw"),
)
STACK_SUFFIXES = (".tif", ".tiff", ".npy")
_LOSSLESS_SUFFIXES = (*STACK_SUFFIXES, ".png", ".pgm", ".ppm", ".pnm", ".bmp")
_JPEG_SUFFIXES = (".jpg", ".jpeg")
PHOTO_SUFFIXES = (*_JPEG_SUFFIXES, ".png", ".tif", ".tiff", ".bmp")
IMAGE_SUFFIXES = (*_LOSSLESS_SUFFIXES, *RAW_SUFFIXES, *_JPEG_SUFFIXES)

Token = int | str
_TOKEN = re.compile(r"\d+|[^\W\d_]+")
_NOT_A_FRAME = re.compile(
    r"mask|normal|albedo|preview|thumb|(?<![a-z])(uncertainty|height|depth|curvature|gradients?|reflectance"
    r"|shading|check|ref|reference|gt|truth|dark|darkframe|ambient|white|flat|flatfield)(?![a-z])"
)
_SIDES = frozenset(("top", "bottom", "left", "right", "up", "down", "north", "south", "east", "west"))


@lru_cache(maxsize=1 << 14)
def fold(name: str) -> str:
    """One spelling for names that differ only in letter case, or in how macOS composes accents."""
    return unicodedata.normalize("NFKC", name).casefold()


@lru_cache(maxsize=1 << 14)
def stem(name: str) -> str:
    """A folded name without its image suffix, if it has one."""
    name = fold(name)
    return name.rpartition(".")[0] if name.endswith(IMAGE_SUFFIXES) else name


@lru_cache(maxsize=1 << 14)
def tokens(name: str) -> tuple[Token, ...]:
    """The words and numbers of a name: "Cat_07.PNG" gives "cat", 7."""
    return tuple(int(part) if part.isdecimal() else part for part in _TOKEN.findall(stem(name)))


def natural_key(name: str) -> tuple[list[tuple[str, int]], str]:
    """Sorts 2 before 10."""
    return [("", token) if isinstance(token, int) else (token, 0) for token in tokens(name)], name


def shooting_order(names: Sequence[str]) -> list[int]:
    """Indices in natural order, except that a camera's counter runs on from 9999 to 0001."""
    order = sorted(range(len(names)), key=lambda index: natural_key(names[index]))
    counters = [re.search(r"(?<!\d)\d{4}$", stem(names[index])) for index in order]
    numbers = [int(counter[0]) for counter in counters if counter]
    if len(numbers) == len(names) > 0 and numbers[0] < 10 and numbers[-1] > 9990:
        early = [index for index, number in zip(order, numbers, strict=True) if number > 5000]
        if not any(4000 < number < 6000 for number in numbers):
            return early + order[: -len(early)]
    return order


def series(names: Iterable[str], words: Container[str] = ()) -> list[list[str]]:
    """Groups of names that differ only in numbers, single letters and these `words`, the largest first."""
    groups = defaultdict(list)
    for name in names:
        kind = (t if isinstance(t, str) and len(t) > 1 and t not in words else 0 for t in tokens(name))
        groups[tuple(kind)].append(name)
    return sorted(groups.values(), key=len, reverse=True)


def varying_parts(names: Sequence[str]) -> list[tuple[Token, ...]]:
    """What is left of each name without the beginning and the end that all share."""
    parts = [tokens(name) for name in names]
    while all(parts) and len({part[0] for part in parts}) == 1:
        parts = [part[1:] for part in parts]
    while all(parts) and len({part[-1] for part in parts}) == 1:
        parts = [part[:-1] for part in parts]
    return parts


def in_sequence(names: Sequence[str]) -> bool:
    """Whether the names put the files in an order, as 1, 2, 3 or a, b, c do and left, top, right do not."""
    parts = varying_parts(names)
    if not all(parts) or len(set(parts)) < len(parts):
        return False
    leading = {part[0] for part in parts}
    if all(isinstance(token, int) for token in leading):
        return len(leading) == len(parts) or len(series(names)) == 1
    letters = sorted(ord(token) for token in leading if isinstance(token, str) and len(token) == 1)
    return len(letters) == len(leading) == letters[-1] - letters[0] + 1 if letters else False


def without_twins(names: Iterable[str]) -> list[str]:
    """One file of each shot that was saved in several formats: the one nearest to linear light."""
    shots = defaultdict(list)
    for name in names:
        shots[stem(name)].append(name)
    return [twins[0] if len(twins) == 1 else min(twins, key=_preference) for twins in shots.values()]


def _preference(name: str) -> tuple[bool, int, str]:
    suffix = fold(name)[len(stem(name)) :]
    return suffix in RAW_SUFFIXES and not find_spec("rawpy"), IMAGE_SUFFIXES.index(suffix), name


@lru_cache(maxsize=64)
def frames_among(images: tuple[str, ...]) -> tuple[str, ...]:
    """The images that are no masks, results or the like, in shooting order."""
    shots = without_twins(images)
    frames = [name for name in shots if not _NOT_A_FRAME.search(fold(name))]
    if len(frames) < len(shots):
        largest = series(shots, _SIDES)[0]
        only_strays = len(largest) > len(frames) and all(len(group) < 3 for group in series(frames, _SIDES))
        if only_strays and len(largest) >= (3 if len(frames) < 3 else 2 * len(frames)):
            frames = largest  # the word names the subject, as in white_vase_01.jpg
    return tuple(frames[index] for index in shooting_order(frames))


def names_a_subject(name: str) -> bool:
    """Whether a name says more than what kind of image it is, as white_vase does and normal_gt does not."""
    return not all(_NOT_A_FRAME.search(str(token)) for token in tokens(name))


def some(names: Sequence[str]) -> str:
    """The first few names, for a message."""
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
