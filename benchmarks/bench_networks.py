"""The learned methods through `fastps.reconstruct`, beside the bare layers of PS-FCN and CNN-PS."""

from functools import partial

import numpy as np
import torch
from torch import nn

import fastps
from benchmarks.harness.cases import FeatureCase, feature_benchmark
from fastps.stereo.networks.mosaic_paper import normal_estimator
from fastps.synth.demo import demo_capture


def tiled_scene(lights, side):
    scene = demo_capture(64, lights)
    patch = (scene.images.clip(0, 1) * 65535).astype(np.uint16)
    return np.tile(patch, (1, side // 64, side // 64, 1)), scene.lights


def reconstruction(method, lights, side, device):
    return partial(fastps.reconstruct, *tiled_scene(lights, side), method=method, device=device), side**2


def varied(vary, device, size=(389, 411)):
    """The default method under 12 lights. `vary` gives keywords; only a mask's pixels count as work."""
    images, lights = tiled_scene(12, 448)
    options = {"images": images[:, : size[0], : size[1]], "lights": lights} | vary(size, lights)
    pixels = options.get("mask", np.ones(size)).sum().item()
    return partial(fastps.reconstruct, **options, device=device), pixels


def ring(inner, size, lights):
    radius = np.hypot(*(np.indices(size) - min(size) / 2)) / (min(size) / 2)
    return {"mask": (inner <= radius) & (radius < 1)}


VARIATIONS = {
    "fastps": lambda size, lights: {},
    "Near lights": lambda size, lights: {"lights": fastps.NearLights(2 * lights, 1 / 1000)},
    "flat=True": lambda size, lights: {"flat": True},
    "Masked to a disc": partial(ring, 0),
    "Masked to a thin ring": partial(ring, 0.95),
}


def thumbnails(together, device, count=16, side=64):
    images, lights = tiled_scene(10, side)
    solve, captures = fastps.Reconstructor(lights, device=device), [images] * count
    return partial(
        solve.together if together else lambda each: list(map(solve, each)), captures
    ), count * side**2


def leaky(*layers):
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.LeakyReLU(0.1, inplace=True))))


class PsFcn(nn.Module):
    def __init__(self):
        super().__init__()
        conv, up = (
            partial(nn.Conv2d, kernel_size=3, padding=1),
            partial(nn.ConvTranspose2d, stride=2, padding=1),
        )
        self.extract = leaky(
            *(conv(6, 64), conv(64, 128, stride=2), conv(128, 128)),
            *(conv(128, 256, stride=2), conv(256, 256), up(256, 128, 4), conv(128, 128)),
        )
        self.regress = nn.Sequential(leaky(conv(128, 128), conv(128, 128), up(128, 64, 4)), conv(64, 3))

    def forward(self, images):
        return self.regress(self.extract(images).amax(0, keepdim=True))


def layers(network, shape, dtype, device):
    """A peer with random weights, on the size of input at which it runs fastest, with no data handling."""
    layout = {"device": device, "dtype": dtype, "memory_format": torch.channels_last}
    return partial(torch.inference_mode()(network.to(**layout)), torch.rand(shape).to(**layout))


def ps_fcn(dtype, device, lights=10):
    side = (128 if device.type == "cpu" else 1024) // (1 if lights <= 10 else 2)
    return layers(PsFcn(), (lights, 6, side, side), dtype, device), side**2


def cnn_ps(dtype, device):
    pixels = 128 if device.type == "cpu" else 16384
    return layers(normal_estimator(1), (pixels, 1, 32, 32), dtype, device), pixels


def case(method, lights, side, peer_name, peer):
    implementations = {"fastps": partial(reconstruction, method, lights, side)}
    for dtype in ("bfloat16", "float32"):
        implementations[f"{peer_name}, {dtype}"] = partial(peer, getattr(torch, dtype))
    return FeatureCase(f"reconstruct, {method}", f"{side}², {lights} lights", implementations)


test_networks = feature_benchmark(
    *(case(method, 10, 1024, "PS-FCN", ps_fcn) for method in ("mosaic", "refine")),
    *(case(method, 96, 512, "CNN-PS", cnn_ps) for method in ("mosaic", "refine")),
    case("refine", 300, 128, "CNN-PS", cnn_ps),
    FeatureCase(
        "reconstruct, refine",
        "389 x 411, 12 lights",
        {name: partial(varied, vary) for name, vary in VARIATIONS.items()},
    ),
    FeatureCase(
        "reconstruct, refine",
        "16 captures of 64², 10 lights",
        {"fastps": partial(thumbnails, True), "One capture at a time": partial(thumbnails, False)},
    ),
)
