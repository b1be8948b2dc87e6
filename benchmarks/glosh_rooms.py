"""GLoSH's accuracy on rendered rooms: python -m benchmarks.glosh_rooms [--textures DIR] [--meshes DIR]"""

from itertools import product
from pathlib import Path

import numpy as np
import torch
import typer

import fastps
from benchmarks.retinex import colour_retinex
from fastps.evaluation.intrinsic_metrics import lmse, local_error
from fastps.evaluation.metrics import angular_error
from fastps.intrinsic.arrays import channels_last, planar
from fastps.ops.sh import sh_shade
from fastps.synth.intrinsic.assets import Assets
from fastps.synth.intrinsic.camera import photograph
from fastps.synth.intrinsic.scenes import SceneGenerator
from fastps.synth.random import Random

SEED = 2**62  # no training run reaches it
GREY_THRESHOLDS = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, np.inf)
COLOUR_THRESHOLDS = (0.01, 0.02, 0.04, 0.08, 0.16, 0.32)


def render(count, size, assets):
    """Rooms as (reflectance, shading, normals, mask) arrays."""
    random = Random(SEED)
    generator = SceneGenerator(random, assets)
    for _ in range(count):
        room = photograph(random, generator.rooms(random, 1, size))
        *maps, mask = (channels_last(values).numpy() for values in vars(room).values())
        yield *maps, mask[..., 0] > 0


def scaled_error(estimate, truth):
    """The share of the squared truth that the best multiple of the estimate misses."""
    return 1 - np.vdot(estimate, truth) ** 2 / (np.vdot(estimate, estimate) * np.vdot(truth, truth))


def glosh_scores(room, weights):
    reflectance, shading, normals, mask = room
    parts = fastps.decompose(reflectance * shading, weights=weights)
    global_only = channels_last(sh_shade(planar(parts.normals), torch.tensor(parts.global_sh)[None])).numpy()
    return {
        "LMSE, GLoSH": lmse((parts.reflectance, parts.shading), (reflectance, shading), mask),
        "Normal error in degrees": angular_error(parts.normals, normals)[mask].mean(),
        "SH shading, squared error, global light": scaled_error(global_only, shading),
        "SH shading, squared error, with local light": scaled_error(parts.sh_shading, shading),
        "SH shading, LMSE, global light": local_error(global_only, shading, mask),
        "SH shading, LMSE, with local light": local_error(parts.sh_shading, shading, mask),
    }


def tuned_retinex(rooms):
    """The lowest mean LMSE, with the thresholds chosen on these very rooms."""

    def score(thresholds):
        return np.mean([lmse(colour_retinex(r * s, *thresholds), (r, s), mask) for r, s, _, mask in rooms])

    return min((score(pair), pair) for pair in product(GREY_THRESHOLDS, COLOUR_THRESHOLDS))


def main(
    textures: Path | None = None,
    meshes: Path | None = None,
    weights: Path | None = None,
    count: int = 48,
    size: int = 256,
):
    rooms = list(render(count, size, Assets.load(textures, meshes=meshes)))
    best, thresholds = tuned_retinex(rooms)
    print(f"LMSE, colour Retinex at thresholds {thresholds}: {best:.4f}")
    scores = [glosh_scores(room, weights) for room in rooms]
    for name in scores[0]:
        print(f"{name}: {np.mean([score[name] for score in scores]):.4f}")


if __name__ == "__main__":
    typer.run(main)
