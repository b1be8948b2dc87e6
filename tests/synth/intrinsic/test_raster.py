import torch

from fastps.synth.intrinsic.planes import pixel_centres
from fastps.synth.intrinsic.raster import rasterize


def ray_cast(corners, size):
    """Depth by solving for each pixel's intersection with each triangle."""
    column, row = pixel_centres(size, "cpu")
    rays = torch.stack([column, row, torch.ones_like(row)], -1).double()
    weights = torch.einsum("tij,hwj->thwi", corners.double().mT.inverse(), rays)
    return weights.sum(-1).reciprocal().where((weights >= 0).all(-1), torch.inf).min(0)


def test_agrees_with_ray_casting_even_where_triangles_reach_behind_the_eye():
    corners = torch.randn(2, 12, 3, 3, generator=torch.Generator().manual_seed(0)) + torch.tensor([0, 0, 1.5])
    assert (corners[..., 2] < 0).any()
    nearest, depth = rasterize(corners.flatten(0, 1), torch.arange(24) // 12, views=2, size=48)
    for view in range(2):
        true_depth, true_nearest = ray_cast(corners[view], 48)
        hit = true_depth.isfinite()
        assert torch.equal(depth[view] > 0, hit)
        assert torch.equal(nearest[view][hit] - 12 * view, true_nearest[hit])
        torch.testing.assert_close(depth[view][hit], true_depth[hit].float(), rtol=1e-3, atol=0)


def test_a_shared_edge_through_pixel_centres_leaves_no_crack():
    square = torch.tensor([[-2.0, -2, 1], [2, -2, 1], [2, 2, 1], [-2, 2, 1]])
    _, depth = rasterize(square[torch.tensor([[0, 1, 2], [0, 2, 3]])], torch.zeros(2, dtype=int), 1, 33)
    assert (depth == 1).all()


def test_degenerate_triangles_draw_nothing():
    corners = torch.tensor([[[0.0, 0, 0]] * 3, [[0, 0, 1], [0.5, 0.5, 1], [1, 1, 1]]])
    assert not rasterize(corners, torch.zeros(2, dtype=int), 1, 16)[1].any()
