"""The files of a reconstruction, written band by band."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from fastps.io.captures.capture import Capture
from fastps.io.files import writing
from fastps.io.results.folders import Draft, drafting
from fastps.io.writers.encoding import encode_normals, flip_green
from fastps.io.writers.png import PngWriter
from fastps.io.writers.tiff import TiffWriter
from fastps.stereo.outputs.options import OutputOptions
from fastps.stereo.outputs.preview import Preview
from fastps.stereo.outputs.report import describe

if TYPE_CHECKING:
    from fastps.stereo.reconstruction import Reconstruction

Band: TypeAlias = "Reconstruction[np.ndarray]"
Consumer: TypeAlias = Callable[[slice, Band], None]

_FLOAT = np.dtype(np.float32)


def write_reconstruction(
    folder: Path,
    capture: Capture,
    bands: "Iterable[tuple[slice, Band]] | Band",
    options: OutputOptions = OutputOptions(),  # noqa: B008 - it is frozen
    report: Mapping[str, Any] | None = None,
    *,
    weights: Path | None = None,
    errors: np.ndarray | None = None,
    threads: int | None = None,
) -> dict[str, Any]:
    """Write a result folder, holding one band at a time unless a height map or mesh is wanted.

    Args:
        bands: rows and their reconstruction, from the top down; or one whole reconstruction. An exception
            that they raise passes through, and leaves nothing behind.
        report: adds to report.json. Its "seconds" gain the time spent waiting for bands, and writing.
        weights: the user's weights file, if the method ran with one.
        errors: (H, W) measured errors in degrees, for the preview.
        threads: how many files may be encoded at once; with 1, all is done on the caller's thread.

    Returns:
        The report, as written.
    """
    height, width = capture.mask.shape
    options.check_size(height, width)
    pixel_size = options.pixel_size or (capture.near.pixel_size if capture.near else None)
    unit = (options.unit or "units") if pixel_size else "pixels"
    report = report or {}
    seconds = {"solve": 0.0} | dict(report.get("seconds", {}))
    before, start = sum(seconds.values()), time.perf_counter()
    stream = _timed(bands if isinstance(bands, Iterable) else [(slice(0, height), bands)], seconds)
    rows, band = next(stream)  # a capture that cannot be solved fails before anything is created
    facts = describe(capture, band, weights)

    with drafting(folder, threads) as draft:
        with writing(folder):
            consumers = _map_writers(draft, options, band, height)
        surface = preview = heights = None
        if options.needs_surface:
            from fastps.stereo.outputs.surface import SurfaceFiles

            with writing(folder):
                surface = SurfaceFiles(draft, options, (height, width), pixel_size or 1.0, unit)
            consumers.append(surface.add)
        if "preview.png" in options.files:
            preview = Preview(capture)
            consumers.append(preview.add)

        done = 0
        for rows, band in chain([(rows, band)], stream):  # noqa: B020
            if rows.start != done:
                raise ValueError(f"bands: expected one that starts at row {done}, not {rows}")
            done += len(band.normals)
            draft.run([partial(consume, slice(rows.start, done), band) for consume in consumers])
            del band  # its memory serves the next one
        if done != height:
            raise ValueError(f"bands: they cover {done} of {height} rows")

        if surface and options.needs_height:
            integrating = time.perf_counter()
            heights, facts["surface"] = surface.finish()
            seconds["height"] = time.perf_counter() - integrating
        if preview:
            draft.add({"preview.png": preview.sheet(errors, heights, unit)})
        seconds["write"] = time.perf_counter() - start - (sum(seconds.values()) - before)
        facts |= {"convention": options.convention, "pixel_size": pixel_size, "unit": unit, **report}
        return draft.publish(facts | {"seconds": {step: round(taken, 4) for step, taken in seconds.items()}})


def _map_writers(draft: Draft, options: OutputOptions, first: Band, height: int) -> list[Consumer]:
    """Open the files that hold a band's own maps."""
    orient = flip_green if options.convention == "directx" else np.asarray

    def writer(file: str) -> Consumer:
        name = Path(file).stem
        shape, sink = (height, *getattr(first, name).shape[1:]), draft.open(file)
        if file == "normals.png":
            png = PngWriter(sink, shape, np.dtype(np.uint16), lambda rows: encode_normals(orient(rows)))
            return lambda _, band: png.write(band.normals)
        tiff, convert = TiffWriter(sink, shape, _FLOAT), orient if name == "normals" else np.asarray
        return lambda _, band: tiff.write(convert(getattr(band, name)))

    maps = [
        "normals.png",
        "normals.tif",
        "albedo.tif",
        *["uncertainty.tif"] * (first.uncertainty is not None),
    ]
    return [writer(file) for file in maps if file in options.files]


def _timed(bands: Iterable[tuple[slice, Band]], seconds: dict[str, float]) -> Iterator[tuple[slice, Band]]:
    start = time.perf_counter()
    for band in bands:
        seconds["solve"] += time.perf_counter() - start
        yield band
        del band
        start = time.perf_counter()
