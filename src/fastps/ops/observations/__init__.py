"""Observation maps: each pixel's observations, indexed by light direction."""

from fastps.ops.observations.op import observation_maps

__all__ = ["observation_maps"]
