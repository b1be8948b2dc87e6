"""Measures docs/lighting.md: python -m benchmarks.lighting [--object FOLDER] [--floor FOLDER]"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.io import loadmat

import fastps
from benchmarks.accuracy import show
from fastps.evaluation.diligent import TRUTH_FILE, draw_lights
from fastps.evaluation.metrics import angular_error
from fastps.stereo.methods import METHODS
from fastps.synth.card import render_card

SIZE = (256, 256)
FLOOR_RIG = {"slants": [39.4, 40.5, 39.5, 38.4], "tilts": [84.0, 173.7, 262.9, -8.2]}


def errors(truth, *given, inside=..., **options):
    results = (fastps.reconstruct(*given, method=method, **options) for method in METHODS)
    return [angular_error(result.normals, truth)[inside].mean() for result in results]


def near_lights():
    cards = {
        "Flat, 4 lights": render_card(4, SIZE, relief=0, distance=2),
        "Rippled, 8 lights": render_card(8, SIZE, distance=2),
        "Rippled and glossy, 8 lights": render_card(8, SIZE, gloss=1, distance=2),
    }
    rows = {name: errors(card.normals, card.images, card.lights) for name, card in cards.items()}
    flat = cards["Flat, 4 lights"]
    return rows | {
        "Flat, its lights taken as distant": errors(flat.normals, flat.images, flat.lights.directions)
    }


def albedo_errors(method):
    card = render_card(12, SIZE, gloss=1, shadows=True)
    result = fastps.reconstruct(card.images, card.lights, method=method)
    shading = np.einsum("kn,hwn->khw", card.lights, result.normals).clip(0)[..., None]
    unweighted = (shading * card.images).sum(0) / np.square(shading).sum(0)
    return [100 * np.abs(albedo / card.albedo - 1).mean() for albedo in (result.albedo, unweighted)]


def faults(folder):
    whole, truth = fastps.load_capture(folder), loadmat(folder / TRUTH_FILE)["Normal_gt"]
    capture = whole.select(draw_lights(whole.lights, 12, 1, str(folder))[0])
    images, middle = capture.stored_images, int(capture.mask.nonzero()[1].mean())
    dark, doubled, swapped, shaded = (images.copy() for _ in range(4))
    dark[3] = 0
    doubled[3] = np.minimum(2.0 * images[3], np.iinfo(images.dtype).max)
    swapped[[3, 4]] = images[[4, 3]]
    shaded[3, :, :middle] //= 10
    spoiled = {
        "A black frame": dark,
        "A doubled one": doubled,
        "Two swapped": swapped,
        "One half shaded": shaded,
    }
    rows = {"No fault": errors(truth, capture, inside=capture.mask)}
    for name, frames in spoiled.items():
        for label, screen in (("kept", False), ("left out", True)):
            faulty = replace(capture, stored_images=frames)
            rows[f"{name}, {label}"] = errors(truth, faulty, inside=capture.mask, screen=screen)
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--object", type=Path, help="one of DiLiGenT's")
    parser.add_argument("--floor", type=Path, help="the four images of HALCON's flooring example")
    arguments = parser.parse_args()
    show("Card", METHODS, near_lights())
    weighted, unweighted = np.transpose([albedo_errors(method) for method in METHODS])
    show("Albedo error, %", METHODS, {"As returned": weighted, "Unweighted, same normals": unweighted})
    if arguments.object:
        show("12 lights", METHODS, faults(arguments.object))
    if arguments.floor:
        floor = fastps.load_capture(arguments.floor, **FLOOR_RIG)
        level = np.broadcast_to([0.0, 0.0, 1.0], (*floor.mask.shape, 3))
        show(
            "Floor",
            METHODS,
            {"As taken": errors(level, floor), "Declared flat": errors(level, floor, flat=True)},
        )


if __name__ == "__main__":
    main()
