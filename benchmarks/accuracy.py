"""Measures docs/accuracy.md: python -m benchmarks.accuracy DILIGENT [--dome FOLDER...] [--chart FILE]"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy.io import loadmat

import fastps
from benchmarks.accuracy_chart import draw_chart
from fastps.evaluation.diligent import TRUTH_FILE, draw_lights, evaluate
from fastps.evaluation.metrics import angular_error
from fastps.io.images import read_normals
from fastps.synth.demo import demo_capture

METHODS = ("refine", "mosaic", "robust", "lstsq")


def error(method, capture, truth):
    normals = fastps.reconstruct(capture, method=method).normals
    return angular_error(normals, truth)[capture.mask].mean()


def with_two_lights_too_bright(method, capture, truth):
    errors = []
    for chosen in draw_lights(capture.lights, 10, 10, "DiLiGenT"):
        subset = capture.select(chosen)
        stated = subset.stored_intensities / np.float32([1.3] * 2 + [1] * 8)[:, None]
        errors.append(error(method, replace(subset, stored_intensities=stated), truth))
    return np.mean(errors)


def normals_with(method, capture, **settings):
    solve = fastps.Reconstructor(capture.lights, method=method)
    vars(solve._solver).update(settings)
    return solve(capture).normals


def stability(method, capture, truth):
    """Errors and changes under ten lights, with windows small enough to cross each object many times."""
    capture = capture.select(draw_lights(capture.lights, 10, 1, "DiLiGenT")[0])
    run = partial(normals_with, method, capture)
    whole, overlapped, abutting = run(tile=1024), run(tile=64), run(tile=64, overlap=0)
    exact = run(tile=1024, precision=lambda device: torch.autocast(device.type, enabled=False))
    pairs = {
        "Error, one window": (whole, truth),
        "Error, windows of 64 with overlap": (overlapped, truth),
        "Error, windows of 64 without": (abutting, truth),
        "Change from one window, with overlap": (overlapped, whole),
        "Change from one window, without": (abutting, whole),
        "Change from float32": (whole, exact),
    }
    return {name: angular_error(*pair)[capture.mask].mean() for name, pair in pairs.items()}


def worst_tenth(capture, truth):
    result = fastps.reconstruct(capture, method="refine")
    errors, expected = angular_error(result.normals, truth)[capture.mask], result.uncertainty[capture.mask]
    return errors[expected >= np.quantile(expected, 0.9)].mean() / errors.mean(), expected.mean()


def dome(folder):
    truth = read_normals(folder / "normals.png")
    return fastps.load_capture(folder), truth


def matte(shape, count):
    """A Lambertian sphere or rippled plane, with 0.2% noise, under a ring 40 degrees off axis."""
    y, x = np.mgrid[1:-1:160j, -1:1:160j]
    if shape == "sphere":
        truth, mask = np.dstack([x, y, np.sqrt((1 - x * x - y * y).clip(0))]), x * x + y * y < 1
    else:
        slopes = [0.1 * np.cos(9 * x) * np.sin(7 * y), 0.078 * np.sin(9 * x) * np.cos(7 * y)]
        truth, mask = np.dstack([*slopes, np.ones_like(x)]), np.ones_like(x, bool)
    truth = truth / np.linalg.norm(truth, axis=2, keepdims=True)
    azimuth = np.arange(count) * 2 * np.pi / count + 0.3
    lights = np.stack([0.643 * np.cos(azimuth), 0.643 * np.sin(azimuth), np.full(count, 0.766)], 1)
    images = 0.7 * np.einsum("kn,hwn->khw", lights, truth).clip(0)
    return fastps.Capture(
        lights, mask, images + np.random.default_rng(0).normal(0, 0.002, images.shape)
    ), truth


def show(title, columns, rows):
    print(f"\n| {title} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, values in rows.items():
        print(f"| {name} | {' | '.join(f'{value:.2f}' for value in values)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("diligent", type=Path)
    parser.add_argument("--dome", type=Path, nargs="*", default=[], help="SynthRTI folders, with normals.png")
    parser.add_argument("--chart", type=Path, help="draws error against throughput")
    arguments = parser.parse_args()
    objects = {
        file.parent.name: (fastps.load_capture(file.parent), loadmat(file)["Normal_gt"].astype(np.float32))
        for file in sorted(arguments.diligent.glob(f"*/{TRUTH_FILE}"))
    }

    rows = {}
    for method in METHODS:
        scores = evaluate(arguments.diligent, method=method, light_counts=(96, 10, 4))
        for count, errors in zip((96, 10, 4), np.transpose(list(scores.rows.values())), strict=True):
            rows[f"`{method}`, {count} lights"] = [*errors, errors.mean()]
    show("DiLiGenT", [*objects, "Mean"], rows)

    harder = {
        "96 lights, intensities withheld": [
            np.mean(
                [
                    error(method, replace(each, stored_intensities=None), truth)
                    for each, truth in objects.values()
                ]
            )
            for method in METHODS
        ],
        "10 lights, two of them 30% too bright": [
            np.mean([with_two_lights_too_bright(method, *each) for each in objects.values()])
            for method in METHODS
        ],
    }
    others = {f"Dome, {folder.name}": dome(folder) for folder in arguments.dome}
    others |= {
        f"Matte {shape}, {count} lights": matte(shape, count)
        for shape in ("sphere", "plane")
        for count in (3, 4, 8)
    }
    harder |= {name: [error(method, *each) for method in METHODS] for name, each in others.items()}
    scenes = [
        demo_capture(128, 10, seed) for seed in range(10**12, 10**12 + 20)
    ]  # seeds that no training draws
    harder["20 generated scenes, 10 lights"] = [
        np.mean(
            [
                error(method, fastps.Capture(each.lights, each.mask, each.images), each.normals)
                for each in scenes
            ]
        )
        for method in METHODS
    ]
    show("Capture", METHODS, harder)

    figures = [[stability(method, *each) for each in objects.values()] for method in METHODS[:2]]
    show(
        "Degrees",
        METHODS[:2],
        {name: [np.mean([one[name] for one in each]) for each in figures] for name in figures[0][0]},
    )
    columns = ["Worst tenth's error over the mean", "Mean expected error"]
    show("96 lights", columns, {name: worst_tenth(*each) for name, each in objects.items()})
    if arguments.chart:
        errors = {
            count: {method: rows[f"`{method}`, {count} lights"][-1] for method in METHODS}
            for count in (10, 96)
        }
        draw_chart(errors, arguments.chart)


if __name__ == "__main__":
    main()
