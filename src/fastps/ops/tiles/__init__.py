"""Cut images into overlapping tiles, and blend tiles back into images."""

from fastps.ops.tiles.sliding import sliding_window
from fastps.ops.tiles.tiling import extract_tiles, stitch_tiles

__all__ = ["extract_tiles", "sliding_window", "stitch_tiles"]
