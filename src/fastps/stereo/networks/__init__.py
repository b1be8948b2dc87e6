"""The stereo networks, by name."""

from collections.abc import Callable
from pathlib import Path

import torch

from fastps.errors import InputError
from fastps.stereo.networks.base import StereoNet
from fastps.stereo.networks.mosaic import MosaicNet
from fastps.stereo.networks.mosaic_compact import CompactMosaicNet
from fastps.stereo.networks.mosaic_paper import PaperMosaicNet
from fastps.stereo.networks.refine import RefineNet
from fastps.weights import load_weights, shipped_weights

__all__ = ["MosaicNet", "RefineNet", "StereoNet", "build_network", "load_network"]

_NETWORKS: dict[tuple[str, str], Callable[[], StereoNet]] = {
    ("mosaic", "compact"): CompactMosaicNet,
    ("mosaic", "paper"): PaperMosaicNet,
    ("refine", "compact"): RefineNet,
}


def build_network(name: str, configuration: str = "compact") -> StereoNet:
    """An untrained network."""
    if (name, configuration) not in _NETWORKS:
        raise InputError(f"there is no {name} network in the configuration {configuration!r}")
    return _NETWORKS[name, configuration]()


def load_network(name: str, weights: Path | None = None) -> StereoNet:
    """A trained network on the CPU, with the shipped weights unless others are given."""
    tensors, record = load_weights(weights or shipped_weights(name), name)
    with torch.random.fork_rng(devices=[]):  # leaves the caller's random numbers as they were
        network = build_network(name, record.config["configuration"]).float()
    network.load_state_dict(tensors)
    return network.eval().requires_grad_(False)
