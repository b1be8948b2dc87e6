"""The benchmarks for decomposition: MIT Intrinsic Images, and Intrinsic Images in the Wild."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import fastps
from fastps.errors import InputError
from fastps.evaluation.intrinsic_metrics import WINDOW, lmse, whdr
from fastps.evaluation.metrics import angular_error
from fastps.evaluation.scores import Scores
from fastps.io.curves import LINEAR
from fastps.io.files import reading
from fastps.io.images import read_image, read_mask
from fastps.io.photos import photos_in, read_photo
from fastps.io.results.folders import write_result

if TYPE_CHECKING:
    from fastps.intrinsic.decomposition import Decomposition

Decompose = Callable[..., "Decomposition[np.ndarray]"]
Scored = tuple[list[float], "Decomposition[np.ndarray]"]


def recognises(folder: Path) -> bool:
    """Whether the folder is an MIT object, holds some, or holds photos with IIW judgements."""
    return bool(_mit_objects(folder) or _judged_photos(folder))


def evaluate(
    folder: Path,
    *,
    device: str | None = None,
    weights: Path | None = None,
    output: Path | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> Scores:
    """Score each object or photo. `output` gets their previews, and the scores in its report.json."""
    from fastps.intrinsic.preview import preview

    score: Callable[[Path, Decompose], Scored]
    if items := _mit_objects(folder):
        with_normals = all((item / "normals.png").is_file() for item in items)
        score = partial(_score_object, with_normals=with_normals)
        columns = ["LMSE", "normal error (degrees)"][: 1 + with_normals]
        scores = Scores("MIT Intrinsic Images, with the mask", columns, {}, [4, 1][: len(columns)])
    else:
        items, score = _judged_photos(folder), _score_photo
        scores = Scores("Intrinsic Images in the Wild", ["WHDR (%)"], {}, 1)
    pictures = {}
    for index, item in enumerate(items):
        name = item.resolve().name
        values, parts = score(item, partial(fastps.decompose, weights=weights, device=device))
        if values:
            scores.rows[name] = values
        if output:
            pictures[f"{name.removesuffix('.png')}.png"] = preview(parts)
        progress((index + 1) / len(items))
    if not scores.rows:
        raise InputError(f"{folder}: holds no MIT object, and no photo with a usable IIW judgement")
    if output:
        write_result(
            output, pictures, {"title": scores.title, "columns": scores.columns, "rows": scores.rows}
        )
    return scores


def _mit_objects(folder: Path) -> list[Path]:
    return [path.parent for path in [*folder.glob("diffuse.png")] or sorted(folder.glob("*/diffuse.png"))]


def _judged_photos(folder: Path) -> list[Path]:
    photos = photos_in(folder) or photos_in(folder / "data")
    return [photo for photo in photos if photo.with_suffix(".json").is_file()]


def _score_object(folder: Path, decompose: Decompose, with_normals: bool) -> Scored:
    mask = read_mask(folder / "mask.png")

    def read(name: str) -> np.ndarray:
        pixels = read_image(folder / name).pixels
        if pixels.shape[:2] != mask.shape:
            raise InputError(f"{folder / name}: differs in size from mask.png")
        if min(mask.shape) < WINDOW or not pixels[mask].any():
            raise InputError(f"{folder / name}: is smaller than one window, or black inside the mask")
        return LINEAR.to_linear(pixels)

    parts = decompose(read("diffuse.png"), mask)
    values = [lmse((parts.reflectance, parts.shading), (read("reflectance.png"), read("shading.png")), mask)]
    if with_normals:
        stored = read("normals.png")
        known = mask & stored.any(axis=2)  # black stands for unknown
        values.append(float(angular_error(parts.normals[known], 2 * stored[known] - 1).mean()))
    return values, parts


def _score_photo(path: Path, decompose: Decompose) -> Scored:
    parts = decompose(read_photo(path).linear())
    judgements = path.with_suffix(".json")
    with reading(judgements, "IIW judgement file"):
        rate = whdr(parts.reflectance, json.loads(judgements.read_bytes()))
    return ([] if rate is None else [100 * rate]), parts
