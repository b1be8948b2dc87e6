"""Folders of small captures, each with its own albedo so that a result tells which one it came from."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

import fastps
from fastps.io.writers.encoding import quantize, write_image


@pytest.fixture
def make(matte, tmp_path):
    def make(name, brightness=1.0):
        folder = tmp_path / "captures" / name
        folder.mkdir(parents=True, exist_ok=True)
        for index, image in enumerate(matte.images):
            write_image(folder / f"{index}.png", quantize(image * brightness, np.uint16))
        np.savetxt(folder / "light_directions.txt", matte.lights)
        return folder

    return make


@pytest.fixture
def out(matte, tmp_path):
    """The output folder, with ways to fill and inspect it."""
    path = tmp_path / "out"

    def run(*captures, output=path, **options):
        """Outcomes by their source's path in captures/."""
        options = {"method": "lstsq", "threads": 2, "outputs": "normals,albedo"} | options
        outcomes = list(fastps.reconstruct_many(captures or tmp_path / "captures", output, **options))
        named = {each.source.relative_to(tmp_path / "captures").as_posix(): each for each in outcomes}
        assert len(named) == len(outcomes)
        return named

    return SimpleNamespace(
        path=path,
        run=run,
        statuses=lambda *captures, **options: {
            name: each.status for name, each in run(*captures, **options).items()
        },
        rows=lambda name="summary.jsonl": [
            json.loads(line) for line in (path / name).read_text().splitlines()
        ],
        brightness=lambda outcome: round(float(outcome.read("albedo").mean() / matte.albedo.mean()), 2),
        hidden=lambda: list(path.rglob(".*")),
    )
