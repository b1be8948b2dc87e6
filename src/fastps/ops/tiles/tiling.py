"""`extract_tiles` and its inverse, `stitch_tiles`."""

from torch import Tensor

from fastps.ops.checks import check_float
from fastps.ops.tiles import operators
from fastps.ops.tiles.grid import Pair, as_pair, fit_axis, fit_tiles
from fastps.ops.tiles.windows import make_window


def extract_tiles(image: Tensor, tile: Pair, stride: Pair) -> Tensor:
    """Cut an image into overlapping tiles.

    The last tile of a row or column shifts inward, so nothing is padded. A tile larger than the image shrinks
    to it.

    Args:
        image: (B, C, H, W).
        tile: The tiles' height and width, or one number for both.
        stride: The step from tile to tile, at most `tile`.

    Returns:
        (B, N, C, tile height, tile width), in row-major order.

    Example:
        >>> extract_tiles(torch.rand(1, 3, 32, 40), tile=16, stride=8).shape
        torch.Size([1, 12, 3, 16, 16])
    """
    check_float("image", image)
    if image.ndim != 4:
        raise ValueError(f"expected image of shape (B, C, H, W), got {tuple(image.shape)}")
    rows, columns = fit_tiles(image.shape[2], image.shape[3], tile, stride)
    return operators.extract(image, None, rows.tile, columns.tile, rows.stride, columns.stride)


def stitch_tiles(tiles: Tensor, size: Pair, stride: Pair, *, window: str | Tensor = "uniform") -> Tensor:
    """Put tiles back where `extract_tiles` took them from, with their weighted mean where they overlap.

    Args:
        tiles: (B, N, C, tile height, tile width), in row-major order.
        size: The image's (H, W).
        stride: The step from tile to tile.
        window: The weight of each pixel of a tile: "uniform", "hann", "gaussian", or a tensor of the tiles'
            height and width. A pixel whose weights sum to zero is zero; built-in weights are all positive.

    Returns:
        (B, C, H, W).

    Example:
        >>> image = torch.rand(1, 3, 32, 40)
        >>> torch.allclose(stitch_tiles(extract_tiles(image, 16, 8), (32, 40), 8, window="hann"), image)
        True
    """
    check_float("tiles", tiles)
    if tiles.ndim != 5:
        raise ValueError(f"expected tiles of shape (B, N, C, height, width), got {tuple(tiles.shape)}")
    (height, width), (stride_y, stride_x) = as_pair("size", size, least=0), as_pair("stride", stride)
    _, _, _, tile_height, tile_width = tiles.shape
    if tile_height > height or tile_width > width:
        raise ValueError(f"expected tiles no larger than size {size}, got {(tile_height, tile_width)}")
    rows, columns = fit_axis(height, tile_height, stride_y), fit_axis(width, tile_width, stride_x)
    if rows.stride > tile_height < height or columns.stride > tile_width < width:
        tile = (tile_height, tile_width)
        raise ValueError(f"expected stride <= tile, so that tiles cover the image; got {stride} and {tile}")
    weights = make_window(window, rows, columns, tiles)
    return operators.stitch(tiles, weights, height, width, rows.stride, columns.stride)
