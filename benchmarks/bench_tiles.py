"""The tile ops against PyTorch, kornia and MONAI."""

from functools import partial

import torch
import torch.nn.functional as F

from benchmarks.harness.cases import OpCase, Peer, op_benchmark
from fastps.ops import extract_tiles, sliding_window, stitch_tiles

TILE, STRIDE = 16, 8
TILES_PER_CALL = 256
LARGE = 4096 if torch.cuda.is_available() else 1024  # it takes more to keep a GPU busy


def image(side):
    return (torch.rand(1, 3, side, side, requires_grad=True),)


def tiles(side):
    return (torch.rand(1, ((side - TILE) // STRIDE + 1) ** 2, 3, TILE, TILE, requires_grad=True),)


def unfold(image, tile=TILE, stride=STRIDE):
    return (
        image.unfold(2, tile, stride)
        .unfold(3, tile, stride)
        .permute(0, 2, 3, 1, 4, 5)
        .flatten(1, 2)
        .contiguous()
    )


def fold(tiles, side, stride=STRIDE):
    def add(tiles):
        return F.fold(tiles.flatten(2).mT, (side, side), tiles.shape[-1], stride=stride)

    return add(tiles) / add(torch.ones_like(tiles[:, :, :1]))


def shifted_quarters(tiles, side):
    """For a stride of half a tile, stitching is a sum of four padded views, which compiles to one loop."""
    count = side // STRIDE - 1
    quarters = tiles.view(1, count, count, 3, 2, STRIDE, 2, STRIDE).permute(4, 6, 0, 3, 1, 5, 2, 7)
    sums = sum(F.pad(quarters[i, j], (0, 0, j, 1 - j, 0, 0, i, 1 - i)) for i in (0, 1) for j in (0, 1))
    block = torch.arange(count + 1, device=tiles.device)
    cover = (1 + ((block > 0) & (block < count)))[:, None]
    return (sums / (cover[:, :, None, None] * cover)).reshape(1, 3, side, side)


def best_stitch(tiles, side):
    """The quarters compile best going forward, and F.fold with backward."""
    return (fold if tiles.requires_grad else shifted_quarters)(tiles, side)


def unfold_and_fold(image, tile):
    return fold(unfold(image, tile, tile // 2), image.shape[-1], tile // 2)


def kornia_extract(image):
    from kornia.contrib import extract_tensor_patches

    return extract_tensor_patches(image, TILE, STRIDE)


def kornia_stitch(tiles, side):
    from kornia.contrib import combine_tensor_patches

    return combine_tensor_patches(tiles, side, TILE, STRIDE)


def monai_window(image, tile):
    from monai.inferers import sliding_window_inference

    return sliding_window_inference(image, (tile, tile), TILES_PER_CALL, lambda tiles: tiles, overlap=0.5)


def extract_case(side):
    ours = partial(extract_tiles, tile=TILE, stride=STRIDE)
    peers = {"kornia": Peer("kornia", kornia_extract)}
    return OpCase(
        "Extract",
        f"3 x {side}²",
        partial(image, side),
        ours,
        unfold,
        peers=peers,
        small=side < LARGE,
        linear=True,
    )


def stitch_case(side, name="Stitch", **options):
    ours = partial(stitch_tiles, size=side, stride=STRIDE)
    return OpCase(
        name,
        f"3 x {side}²",
        partial(tiles, side),
        ours,
        partial(fold, side=side),
        partial(best_stitch, side=side),
        small=side < LARGE,
        linear=True,
        **options,
    )


def window_case(tile):
    """With an identity model, so all of the time is overhead."""
    return OpCase(
        f"Sliding window, tile {tile}",
        "3 x 1024²",
        partial(image, 1024),
        lambda image: sliding_window(lambda tiles: tiles, image, tile, tile // 2, batch_size=TILES_PER_CALL),
        partial(unfold_and_fold, tile=tile),
        peers={"MONAI": Peer("monai", partial(monai_window, tile=tile), backward=False)},
        small=True,
        eager_only=True,
    )


test_tiles = op_benchmark(
    stitch_case(TILE, "Stitch, fixed cost", eager_only=True),
    *[extract_case(side) for side in (128, LARGE)],
    *[
        stitch_case(side, peers={"kornia": Peer("kornia", partial(kornia_stitch, side=side))})
        for side in (128, LARGE)
    ],
    *[window_case(tile) for tile in (16, 64)],
)
