"""Decomposition beside the least it could cost, and beside colour Retinex."""

import math
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

import fastps
from benchmarks.harness.cases import FeatureCase, feature_benchmark
from benchmarks.harness.commands import run_fastps
from benchmarks.retinex import colour_retinex
from fastps.intrinsic.inference import load_network
from fastps.io.curves import encode_srgb
from fastps.io.writers.encoding import quantize, write_image
from fastps.synth.intrinsic.scenes import SceneGenerator
from fastps.synth.random import Random


def room(height, width):
    random = Random(0)
    tile = SceneGenerator(random, variety=2).rooms(random, 1, 256).image[0].permute(1, 2, 0).numpy()
    return np.pad(tile, ((0, height - 256), (0, width - 256), (0, 0)), "symmetric")


def function(size, device):
    return partial(fastps.decompose, room(*size), device=device), math.prod(size)


def convolutions(size, device):
    """The network's convolutions, each on the input that it really gets."""
    calls = []
    layers = [
        layer
        for layer in load_network(None, torch.empty(0, device=device).device).modules()
        if isinstance(layer, nn.Conv2d)
    ]
    hooks = [
        layer.register_forward_pre_hook(lambda layer, inputs: calls.append((layer, inputs[0])))
        for layer in layers
    ]
    function(size, device)[0]()
    for hook in hooks:
        hook.remove()
    assert len(calls) == len(layers)

    @torch.inference_mode()
    def run():
        for layer, features in calls:
            layer(features)

    return run, math.prod(size)


def retinex(size, device):
    return partial(colour_retinex, room(*size), 0.4, 0.04), math.prod(size)


def command(size, device):
    """From starting Python to the last file written."""
    scratch = tempfile.TemporaryDirectory()
    write_image(Path(scratch.name, "room.jpg"), quantize(encode_srgb(room(*size))))

    def run():
        with tempfile.TemporaryDirectory() as output:
            return run_fastps("decompose", Path(scratch.name, "room.jpg"), "-o", output, f"--device={device}")

    return run, math.prod(size)


SMALL, LARGE = (256, 256), (3000, 4000)

test_decompose = feature_benchmark(
    FeatureCase(
        "decompose",
        "256²",
        {"fastps": partial(function, SMALL), "convolutions alone": partial(convolutions, SMALL)},
    ),
    FeatureCase(
        "decompose",
        "12 MP",
        {"fastps": partial(function, LARGE), "colour Retinex": partial(retinex, (1500, 2000))},
    ),
    FeatureCase("fastps decompose", "12 MP JPEG", {"fastps": partial(command, LARGE)}),
)
