"""The files of a decomposition, written strip by strip."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastps.intrinsic.analysis import Analysis, sh_shading_of
from fastps.intrinsic.arrays import channels_last
from fastps.intrinsic.preview import sheet
from fastps.intrinsic.upsampling import strips
from fastps.io.decompositions import encode_lighting
from fastps.io.files import writing
from fastps.io.preview import preview_window, thinned
from fastps.io.results.folders import drafting
from fastps.io.writers.tiff import TiffWriter

_PREVIEWED = ("reflectance.tif", "shading.tif", "normals.tif")


class Strip(NamedTuple):
    of: Analysis
    rows: slice
    maps: dict[str, np.ndarray]  # (r, W, 3), by the name of their file


def draw_strips(
    analysis: Analysis, files: Iterable[str], progress: Callable[[float], None]
) -> Iterator[Strip]:
    """What these files need of a photo's maps, from the top down."""
    height = analysis.size[0]
    for rows in strips(*analysis.size):
        progress(rows.start / height)
        drawn = analysis.new_maps(rows.stop - rows.start)
        analysis.draw(rows, drawn)
        maps = dict(zip(_PREVIEWED, drawn, strict=True))
        if "sh_shading.tif" in files:
            lit = sh_shading_of(drawn[2], rows, height, analysis.global_sh, analysis.local_sh)
            maps["sh_shading.tif"] = channels_last(lit)
        yield Strip(analysis, rows, {name: values.cpu().numpy() for name, values in maps.items()})


def write_decomposition(
    folder: Path, drawn: Iterable[Strip], files: Iterable[str], report: Mapping[str, Any], threads: int | None
) -> dict[str, Any]:
    """Write `files` into a result folder, and return its report, to which `report` adds."""
    start, stream = time.perf_counter(), iter(drawn)
    first = next(stream)
    (height, width), mask = first.of.size, first.of.mask
    global_sh, local_sh = (
        first.of.global_sh.cpu().numpy(),
        channels_last(first.of.local_sh[None]).cpu().numpy(),
    )
    window = preview_window(np.broadcast_to(True, (height, width)) if mask is None else mask.cpu().numpy())
    samples: list[list[np.ndarray]] = []

    with drafting(folder, threads) as draft:
        with writing(folder):
            shape, dtype = (height, width, 3), np.dtype(np.float32)
            tiffs = {name: TiffWriter(draft.open(name), shape, dtype) for name in first.maps if name in files}
        for _, rows, maps in chain([first], stream):
            draft.run([partial(tiff.write, maps[name]) for name, tiff in tiffs.items()])
            if "preview.png" in files and (within := _within(window[0], rows)):
                samples.append([thinned(maps[name], within, window[1]) for name in _PREVIEWED])
        if "lighting.npz" in files:
            draft.add({"lighting.npz": encode_lighting(global_sh, local_sh)})
        if samples:
            previewed = [np.concatenate(parts) for parts in zip(*samples, strict=True)]
            draft.add({"preview.png": sheet(previewed, window, (height, width), global_sh, local_sh)})
        seconds = {**report.get("seconds", {}), "draw and write": round(time.perf_counter() - start, 4)}
        facts = {"seconds": seconds, "width": width, "height": height, "global_sh": global_sh.tolist()}
        return draft.publish({**report, **facts})


def _within(sampled: slice, rows: slice) -> slice | None:
    """A photo's `sampled` rows, counted from the top of a strip; None if it has none of them."""
    own = [
        row - rows.start
        for row in range(sampled.start, sampled.stop, sampled.step)
        if rows.start <= row < rows.stop
    ]
    return slice(own[0], own[-1] + 1, sampled.step) if own else None
