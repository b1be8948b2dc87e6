"""`stitch_tiles` in the contract matrix."""

import torch

from cases import Case
from fastps.ops import stitch_tiles
from fastps.ops.tiles import reference
from fastps.ops.tiles.grid import fit_tiles
from fastps.ops.tiles.windows import make_window


def case(name, channels, tile, stride, window):
    """The last input is there for its shape, which is the image's."""

    def inputs(batch, height, width):
        rows, columns = fit_tiles(height, width, tile, stride)
        tiles = torch.randn(batch, rows.tiles * columns.tiles, channels, rows.tile, columns.tile)
        weights = [torch.rand(rows.tile, columns.tile) + 0.1] * (window is None)
        return [tensor.double() for tensor in (tiles, *weights, torch.zeros(height, width))]

    def op(tiles, *rest):
        return stitch_tiles(tiles, rest[-1].shape, stride, window=window or rest[0])

    def twin(tiles, *rest):
        rows, columns = fit_tiles(*rest[-1].shape, tile, stride)
        weights = make_window(window or rest[0], rows, columns, tiles)
        return reference.stitch_tiles(tiles, weights, rows.size, columns.size, rows.stride, columns.stride)

    return Case(name, op, twin, inputs, constant=(1,) if window else (2,), exact=(1,))


CASES = [
    case("stitch-odd-hann", 2, (3, 4), (2, 3), "hann"),
    case("stitch-16-uniform", 3, 16, 8, "uniform"),
    case("stitch-wide-learned-window", 1, (2, 20), (1, 12), None),
]

TILES = torch.zeros(1, 9, 2, 4, 4)
BAD_CALLS = [
    (lambda: stitch_tiles(TILES[0], (8, 8), 2), ValueError, "expected tiles of shape"),
    (lambda: stitch_tiles(TILES.int(), (8, 8), 2), TypeError, "expected tiles to be float32"),
    (lambda: stitch_tiles(TILES, (8, 9), 2), ValueError, "expected 3 x 4 tiles .* got 9"),
    (lambda: stitch_tiles(TILES, (3, 8), 2), ValueError, "expected tiles no larger than"),
    (lambda: stitch_tiles(TILES, (14, 14), 5), ValueError, "expected stride <= tile"),
    (lambda: stitch_tiles(TILES, (8, 8), 2, window="hamming"), ValueError, "expected window to be 'uniform'"),
    (lambda: stitch_tiles(TILES, (8, 8), 2, window=torch.ones(4)), ValueError, r"window of shape \(4, 4\)"),
    (lambda: stitch_tiles(TILES, (8, 8), 2, window=torch.ones(4, 4, device="meta")), ValueError, "on cpu"),
    (lambda: torch.ops.fastps.stitch_tiles(TILES, torch.ones(2, 2), 8, 8, 2, 2), ValueError, "window"),
]


def huge(device):
    values = torch.randn(1, 91 * 91, 1, 1, 512, device=device).half()
    image = stitch_tiles(values.expand(-1, -1, -1, 512, -1), 91 * 512, 512)
    assert image.numel() > 2**31
    assert torch.equal(image[0, 0, -1], values[0, -91:].flatten())
