"""Writing a result's maps, beside tifffile and imagecodecs writing the same files with no checksums."""

import itertools
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

import fastps
from benchmarks.harness.cases import FeatureCase, feature_benchmark
from benchmarks.surfaces import SMOOTH, render
from fastps.stereo.outputs.writing import write_reconstruction

LIGHTS = np.float32([[0.6, 0, 0.8], [0, 0.6, 0.8], [-0.6, 0, 0.8], [0, -0.6, 0.8]])


def with_fastps(outputs, folder, capture, result):
    options = fastps.OutputOptions(outputs)
    write_reconstruction(folder, capture, result, options, threads=torch.get_num_threads())


def with_libraries(level, folder, capture, result):
    import imagecodecs
    import tifffile

    folder.mkdir()
    for name in ("normals", "albedo"):
        tifffile.imwrite(folder / f"{name}.tif", getattr(result, name), photometric="rgb")
    encoded = (result.normals * 32767.5 + 32768).astype(np.uint16)
    options = {"filter": imagecodecs.PNG.FILTER.UP if level else imagecodecs.PNG.FILTER.NONE}
    (folder / "normals.png").write_bytes(imagecodecs.png_encode(encoded, level=level, **options))


def setup(write, size, device):
    normals, _, mask = render(SMOOTH["hills with a hole"], size, noise=0.01)
    shading = np.moveaxis((normals @ LIGHTS.T).clip(0, 1) * mask[..., None], 2, 0)
    capture = fastps.Capture(
        LIGHTS, mask, (shading[..., None] * np.float32([240, 200, 160])).astype(np.uint8)
    )
    result = fastps.reconstruct(capture, method="lstsq")
    scratch, counter = tempfile.TemporaryDirectory(), itertools.count()

    def run():
        folder = Path(scratch.name, str(next(counter)))
        write(folder, capture, result)
        for file in folder.iterdir():  # the folder stays: removing one can take longer than all the rest
            file.unlink()

    return run, size * size


def case(label, size):
    writers = {
        "fastps": partial(with_fastps, "normals, albedo"),
        "fastps, with the preview": partial(with_fastps, "normals, albedo, preview"),
        "tifffile and libpng, stored": partial(with_libraries, 0),
        "tifffile and libpng, level 1": partial(with_libraries, 1),
    }
    return FeatureCase(
        "writing", label, {name: partial(setup, write, size) for name, write in writers.items()}
    )


test_writing = feature_benchmark(case("0.3 MP RGB", 548), case("2 MP RGB", 1414))
