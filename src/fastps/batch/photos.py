"""Decomposing photos, as a batch's task."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastps.batch.paths import existing, located
from fastps.batch.resume import weights_checksum
from fastps.batch.task import Allowance, Report, Survey
from fastps.errors import InputError
from fastps.io.captures.names import PHOTO_SUFFIXES
from fastps.io.files import reading
from fastps.io.results.reports import read_report
from fastps.io.results.selection import DECOMPOSITION_FILES, select_files

if TYPE_CHECKING:
    from fastps.io.photos import Photo

_NETWORK_BYTES = 250 * 10**6  # measured, as are the next
_BYTES_A_STRIP_PIXEL, _STRIP_PIXELS = 250, 1 << 20


@dataclass(frozen=True)
class PhotoFiles:
    photo: Path
    mask: Path | None

    @property
    def inputs(self) -> list[Path]:
        return [self.photo, self.mask] if self.mask else [self.photo]


@dataclass(frozen=True)
class Decompose:
    """A `Task`. Its paths are made absolute, since a cluster's workers have working folders of their own."""

    mask: Path | None = None
    curve: str | None = None
    weights: Path | None = None
    outputs: Iterable[str] = DECOMPOSITION_FILES

    noun = "photo"
    gains_from_gpu = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "mask", self.mask and existing(self.mask))
        object.__setattr__(self, "weights", self.weights and located(self.weights))
        object.__setattr__(self, "outputs", select_files(self.outputs, DECOMPOSITION_FILES))

    def find(self, given: Path) -> dict[Path, Path]:
        found = [path for path in _photos_under(given) if path not in (self.mask, given)]
        alone = Path(given.name or "root") if given.is_dir() else Path(given.stem)
        return {path: path.relative_to(given).with_suffix("") for path in found} or {given: alone}

    def settings(self) -> dict[str, Any]:
        return vars(self) | {"weights": weights_checksum("glosh", self.weights)}

    def files(self, source: Path) -> PhotoFiles:
        if source.is_dir():
            with reading(source, "folder"):
                next(source.iterdir(), None)  # it may be that it cannot be read
            raise InputError(f"{source}: holds no JPEG, PNG or TIFF photo")
        return PhotoFiles(source, self.mask)

    def load_readers(self) -> None:
        for module in ("fastps.io.photos", "fastps.io.results.folders", "imagecodecs"):
            import_module(module)
        self._curve()

    def survey(self, files: PhotoFiles, folder: Path) -> Survey:
        from fastps.io.images import read_header
        from fastps.io.results.folders import check_destination

        header = read_header(files.photo)
        check_destination(folder, self.outputs, files.inputs)
        pixels = header.height * header.width
        stored = pixels * (header.channels * header.dtype.itemsize + 1)  # with a mask
        # A photo that must be turned upright is copied.
        return Survey(
            pixels, stored, _NETWORK_BYTES + min(pixels, _STRIP_PIXELS) * _BYTES_A_STRIP_PIXEL + stored
        )

    def read(self, files: PhotoFiles, allowance: Allowance, threads: int) -> "Photo":
        from fastps.io.photos import read_photo

        return read_photo(files.photo, mask=files.mask, curve=self._curve())

    def prepare(self, device: str) -> None:
        from fastps.devices import choose_device
        from fastps.intrinsic.inference import load_network

        import_module("fastps.intrinsic.outputs")
        load_network(self.weights, choose_device(device))

    def compute(
        self, contents: Sequence["Photo"], device: str, memory: int, progress: Callable[[float], None]
    ) -> list[Iterable[Any]]:
        from fastps.intrinsic.analysis import Analysis
        from fastps.intrinsic.outputs import draw_strips

        (photo,) = contents
        analysis = Analysis(photo.pixels, photo.mask, curve=photo.curve, weights=self.weights, device=device)
        return [draw_strips(analysis, self.outputs, progress)]

    def write(
        self, folder: Path, content: "Photo", parts: Iterable[Any], report: Mapping[str, Any], threads: int
    ) -> Report:
        from fastps.intrinsic.outputs import write_decomposition
        from fastps.stereo.outputs.report import describe_weights

        facts = {
            **report,
            "input": str(content),
            "curve": str(content.curve),
            "masked": content.mask is not None,
            "weights": describe_weights("glosh", self.weights),
        }
        return write_decomposition(folder, parts, self.outputs, facts, threads)

    def _curve(self) -> Any:
        from fastps.io.curves import parse_curve

        return parse_curve(str(self.curve)) if self.curve else None


def _photos_under(root: Path) -> list[Path]:
    """The visible photos at any depth, but for results' files; and the folders that cannot be read."""
    found: list[Path] = []
    for folder, subfolders, names in os.walk(root, onerror=lambda error: found.append(Path(error.filename))):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        written = (read_report(Path(folder)) or {}).get("files", ())
        photos = (name for name in names if name.lower().endswith(PHOTO_SUFFIXES) and name not in written)
        found.extend(Path(folder, name) for name in sorted(photos) if not name.startswith("."))
    return found
