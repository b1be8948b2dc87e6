"""GLoSH (Zhou, Yu and Jacobs, 2019): a global light, and a local one for every pixel, over three scales."""

from fastps.intrinsic.network.estimate import Estimate, Level
from fastps.intrinsic.network.glosh import CONFIGURATIONS, MEAN_LEVEL, GLoSH

__all__ = ["CONFIGURATIONS", "MEAN_LEVEL", "Estimate", "GLoSH", "Level"]
