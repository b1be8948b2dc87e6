"""`extract_tiles` in the contract matrix."""

from functools import partial

import torch

from cases import Case
from fastps.ops import extract_tiles
from fastps.ops.tiles import reference
from fastps.ops.tiles.grid import fit_tiles


def case(name, channels, tile, stride):
    def twin(image):
        rows, columns = fit_tiles(*image.shape[2:], tile, stride)
        return reference.extract_tiles(image, None, rows.tile, columns.tile, rows.stride, columns.stride)

    def inputs(batch, height, width):
        return [torch.randn(batch, channels, height, width, dtype=torch.float64)]

    return Case(name, partial(extract_tiles, tile=tile, stride=stride), twin, inputs)


CASES = [case("extract-odd", 2, (3, 4), (2, 3)), case("extract-16", 3, 16, 8)]

IMAGE = torch.zeros(1, 2, 8, 8)
BAD_CALLS = [
    (lambda: extract_tiles(IMAGE.numpy(), 4, 2), TypeError, "expected image to be a torch.Tensor"),
    (lambda: extract_tiles(IMAGE.long(), 4, 2), TypeError, "expected image to be float32"),
    (lambda: extract_tiles(IMAGE[0], 4, 2), ValueError, r"expected image of shape \(B, C, H, W\)"),
    (lambda: extract_tiles(IMAGE, 4, 5), ValueError, "expected stride <= tile"),
    (lambda: extract_tiles(IMAGE, 4, 0), ValueError, "expected stride to be at least 1"),
    (lambda: extract_tiles(IMAGE, 4.0, 2), TypeError, "expected tile to be an int or a pair"),
    (lambda: extract_tiles(IMAGE, (4, 4, 4), 2), TypeError, "expected tile to be an int or a pair"),
    (lambda: torch.ops.fastps.extract_tiles(IMAGE, None, 9, 4, 2, 2), ValueError, "tile <= size"),
]


def huge(device):
    image = torch.randn(1, 1, 1, 46400, device=device).half().expand(1, 1, 46400, 46400)
    tiles = extract_tiles(image, 512, 512)
    assert tiles.numel() > 2**31
    assert torch.equal(tiles[0, -1], image[0, :, -512:, -512:])
    assert torch.equal(tiles[0, -91], image[0, :, -512:, :512])
