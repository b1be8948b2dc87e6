"""The DiLiGenT benchmark (Shi et al. 2016): mean angular error over each object's mask."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

import fastps
from fastps.errors import InputError
from fastps.evaluation.metrics import angular_error
from fastps.evaluation.scores import Scores
from fastps.io.captures.capture import Capture, load_capture
from fastps.io.captures.folders import list_folder
from fastps.io.files import reading
from fastps.io.lights.checks import spans_space
from fastps.io.preview import contact_sheet, picture_of_normals, preview_window
from fastps.io.results.folders import write_result
from fastps.stereo.methods import DEFAULT_METHOD
from fastps.stereo.outputs.preview import error_panel

TRUTH_FILE = "Normal_gt.mat"


def recognises(folder: Path) -> bool:
    """Whether the folder is a DiLiGenT object, or holds some."""
    return bool(_objects(folder))


def evaluate(
    folder: Path,
    *,
    method: str = DEFAULT_METHOD,
    light_counts: Sequence[int] = (),
    trials: int = 10,
    withhold_intensities: bool = False,
    weights: Path | None = None,
    device: str | None = None,
    output: Path | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> Scores:
    """Score each object at each light count, by default under all its lights.

    A count below an object's own is scored as the mean over `trials` draws; see `draw_lights`. `output`
    gets a picture for each object and count, of the first draw, and the scores in its report.json.
    """
    objects = _objects(folder)
    if not objects:
        raise InputError(f"{folder}: holds no object with a {TRUTH_FILE}")
    counts: Sequence[int | None] = list(dict.fromkeys(light_counts)) or [None]
    rows: dict[str, list[float]] = {}
    pictures = {}
    for index, path in enumerate(objects):
        name = path.resolve().name
        capture = load_capture(path)
        if withhold_intensities:
            capture = replace(capture, stored_intensities=None)
        truth = _read_truth(path, capture)
        scored = capture.mask & truth.any(axis=2)
        draws = [draw_lights(capture.lights, count, trials, str(path)) for count in counts]
        total, done = sum(map(len, draws)), 0
        rows[name] = []
        for subsets in draws:
            means: list[float] = []
            for chosen in subsets:
                result = fastps.reconstruct(
                    capture.select(chosen), method=method, weights=weights, device=device
                )
                if output and not means:
                    pictures[f"{name}-{len(capture.lights[chosen])}.png"] = _error_map(
                        result.normals, truth, scored
                    )
                means.append(float(angular_error(result.normals[scored], truth[scored]).mean()))
                done += 1
                progress((index + done / total) / len(objects))
            rows[name].append(float(np.mean(means)))

    title = (
        f"Mean angular error in degrees, {method}{', intensities withheld' if withhold_intensities else ''}"
    )
    scores = Scores(title, [f"{count or 'all'} lights" for count in counts], rows)
    if output:
        write_result(
            output, pictures, {"title": title, "trials": trials, "columns": scores.columns, "rows": rows}
        )
    return scores


def draw_lights(lights: np.ndarray, count: int | None, trials: int, source: str) -> list[np.ndarray | slice]:
    """The lights of each trial: `default_rng(seed).choice(K, count, replace=False)` for seeds 0, 1, ...

    A seed whose lights lie in one plane, which happens with three or four, is passed over.
    """
    if count is None or count == len(lights):
        return [slice(None)]
    if not 3 <= count <= len(lights):
        raise InputError(f"{source}: can be scored at 3 to {len(lights)} lights, not at {count}")
    draws = (
        np.random.default_rng(seed).choice(len(lights), count, replace=False) for seed in range(100 * trials)
    )
    usable: list[np.ndarray | slice] = list(
        islice((draw for draw in draws if spans_space(lights[draw])), trials)
    )
    if len(usable) < trials:
        raise InputError(f"{source}: nearly every draw of {count} lights lies in one plane")
    return usable


def _objects(folder: Path) -> list[Path]:
    if list_folder(folder).file(TRUTH_FILE):
        return [folder]
    return sorted(
        child for child in folder.iterdir() if child.is_dir() and list_folder(child).file(TRUTH_FILE)
    )


def _read_truth(folder: Path, capture: Capture) -> np.ndarray:
    from scipy.io import loadmat

    file = list_folder(folder).file(TRUTH_FILE) or folder / TRUTH_FILE
    with reading(file, "MATLAB file with a variable Normal_gt"):
        truth = np.nan_to_num(loadmat(file)["Normal_gt"].astype(np.float32))
    if truth.shape != (*capture.mask.shape, 3):
        raise InputError(
            f"{file}: has the shape {truth.shape}, but the images need {(*capture.mask.shape, 3)}"
        )
    if not truth[capture.mask].any():
        raise InputError(f"{file}: holds no normal inside the mask")
    return truth


def _error_map(normals: np.ndarray, truth: np.ndarray, mask: np.ndarray) -> np.ndarray:
    window = preview_window(mask)
    normals, truth, mask = normals[window], truth[window], mask[window]
    return contact_sheet(
        {
            "true normals": picture_of_normals(truth),
            "estimate": picture_of_normals(normals),
            **error_panel("error", angular_error(normals, truth), mask),
        }
    )
