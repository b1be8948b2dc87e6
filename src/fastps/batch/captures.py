"""Reconstructing captures, as a batch's task."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastps.batch.paths import existing, located
from fastps.batch.resume import weights_checksum
from fastps.batch.task import Allowance, Report, Survey
from fastps.errors import InputError
from fastps.io.captures.discovery import find_captures
from fastps.io.captures.options import CaptureOptions
from fastps.io.captures.survey import CaptureFiles, survey_capture
from fastps.stereo.methods import DEFAULT_METHOD, LEARNED, check_method
from fastps.stereo.outputs.options import OutputOptions

if TYPE_CHECKING:
    from fastps.io.captures.capture import Capture

# Measured needs. A network works on a window of so many pixels, or of fewer under many lights.
_WINDOW_PIXELS, _WINDOW_OBSERVATIONS = 272**2, 1 << 23
_BYTES_A_WINDOW_PIXEL, _BYTES_AN_OBSERVATION = 1200, 60
_BYTES_A_RESULT_PIXEL, _MOST_RESULT_BYTES = 100, 300 * 10**6
_BYTES_A_HEIGHT_PIXEL = 100


@dataclass(frozen=True)
class Reconstruct:
    """A `Task`. Its paths are made absolute, since a cluster's workers have working folders of their own."""

    reading: CaptureOptions = field(default_factory=CaptureOptions)
    writing: OutputOptions = field(default_factory=OutputOptions)
    method: str = DEFAULT_METHOD
    weights: Path | None = None
    flat: bool = False
    screen: bool = True

    noun = "capture"

    def __post_init__(self) -> None:
        check_method(self.method, self.weights or None)
        if self.writing.files == ("uncertainty.tif",) and self.method != "refine":
            raise InputError(f"outputs: the method {self.method} estimates no uncertainty")
        absolute: dict[str, Any] = {name: existing(path) for name, path in self.reading.paths.items()}
        pixel_size = self.reading.pixel_size or self.writing.pixel_size
        object.__setattr__(self, "reading", replace(self.reading, pixel_size=pixel_size, **absolute))
        object.__setattr__(self, "writing", replace(self.writing, pixel_size=pixel_size))
        object.__setattr__(self, "weights", self.weights and located(self.weights))

    @property
    def gains_from_gpu(self) -> bool:
        return self.method in LEARNED

    def find(self, given: Path) -> dict[Path, Path]:
        places = {}
        for found in find_captures(given, self.reading) or [given]:
            name = Path(given.name or "root") if found == given else found.relative_to(given)
            places[found] = name.with_suffix("") if found.is_file() else name
        return places

    def settings(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "weights": weights_checksum(self.method, self.weights) if self.method in LEARNED else None,
            "flat": self.flat,
            "screen": self.screen,
            "reading": self.reading,
            "writing": self.writing,
        }

    def files(self, source: Path) -> CaptureFiles:
        return survey_capture(source, self.reading)

    def load_readers(self) -> None:
        for module in ("fastps.io.captures.capture", "fastps.io.results.folders", "imagecodecs"):
            import_module(module)
        if self.reading.curve:
            from fastps.io.curves import parse_curve

            parse_curve(self.reading.curve)  # a mistake would fail every capture

    def survey(self, files: CaptureFiles, folder: Path) -> Survey:
        from fastps.io.results.folders import check_destination

        header = files.header()
        self.writing.check_size(header.height, header.width)
        check_destination(folder, self.writing.files, files.inputs)
        pixels = header.height * header.width
        frame = header.nbytes // header.count
        stored = header.nbytes + pixels + (frame if files.dark else 0)  # with the mask
        working = max(min(pixels * _BYTES_A_RESULT_PIXEL, _MOST_RESULT_BYTES), 2 * frame)  # or decoding's
        if self.writing.needs_height:
            working += pixels * _BYTES_A_HEIGHT_PIXEL
        if self.method not in LEARNED:
            return Survey(pixels, stored, working)
        observations = min(_WINDOW_PIXELS * header.count, _WINDOW_OBSERVATIONS)
        working += _WINDOW_PIXELS * _BYTES_A_WINDOW_PIXEL + observations * _BYTES_AN_OBSERVATION
        return Survey(pixels, stored, working, None if files.near else (files.lights.tobytes(), header.shape))

    def read(self, files: CaptureFiles, allowance: Allowance, threads: int) -> "Capture":
        from fastps.io.captures.capture import read_capture

        size = files.header().nbytes
        memory = min(allowance.stored_bytes, size - 1) if allowance.scratch else size
        return read_capture(files, memory=memory, scratch=allowance.scratch, threads=threads)

    def prepare(self, device: str) -> None:
        from fastps.stereo.reconstruction import Reconstructor

        import_module("fastps.stereo.outputs.writing")
        Reconstructor([[1, 0, 1], [-1, 1, 1], [-1, -1, 1]], **self._solving(device))

    def compute(
        self, contents: Sequence["Capture"], device: str, memory: int, progress: Callable[[float], None]
    ) -> list[Iterable[Any]]:
        from fastps.stereo.reconstruction import Reconstructor

        solve = Reconstructor.for_capture(contents[0], **self._solving(device))
        if len(contents) == 1:
            return [solve.in_bands(contents[0], memory, progress=progress)]
        return [[(slice(0, len(result.normals)), result)] for result in solve.together(contents)]

    def write(
        self, folder: Path, content: "Capture", parts: Iterable[Any], report: Mapping[str, Any], threads: int
    ) -> Report:
        from fastps.stereo.outputs.writing import write_reconstruction

        facts = {**report, "input": str(content)}
        return write_reconstruction(
            folder, content, parts, self.writing, facts, weights=self.weights, threads=threads
        )

    def _solving(self, device: str) -> dict[str, Any]:
        names = ("method", "weights", "flat", "screen")
        return {name: getattr(self, name) for name in names} | {"device": device}
