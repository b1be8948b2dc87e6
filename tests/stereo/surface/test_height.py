import numpy as np
import pytest
import torch
from scipy import ndimage

import fastps
from fastps import InputError, height_map


def plane(height, width):
    """Normals and heights of z = 0.5 x + 0.25 y."""
    rows, columns = np.mgrid[:height, :width]
    return np.tile(np.float32([-0.5, -0.25, 1]), (height, width, 1)), 0.5 * columns - 0.25 * rows


@pytest.mark.parametrize("name", ["hills with a hole", "ball"])
def test_a_smooth_surface_is_recovered(surfaces, instruction_set, name):
    normals, truth, mask = surfaces.render(surfaces.SMOOTH[name], 101)
    heights = height_map(normals)
    assert surfaces.relative_error(heights, truth, mask) < 0.001
    assert heights[mask].min() == 0
    assert not heights[~mask].any()


@pytest.mark.parametrize(("turn", "noise"), [(0, 0), (2.0, 0.02)])
def test_depth_steps_are_kept(surfaces, turn, noise):
    for name, layers in surfaces.STEPPED.items():
        normals, truth, mask = surfaces.render(layers, 150, turn=turn, noise=noise)
        ours, plain = (
            surfaces.relative_error(solve(normals, mask), truth, mask)
            for solve in (height_map, surfaces.poisson)
        )
        assert ours < plain / 4, name


def test_normals_that_are_wrong_all_around_open_no_cracks():
    errors = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(150, 150, 3)), (2, 2, 0))
    normals = 0.3 * errors / errors.std() * [1, 1, 0] + [0, 0, 1]
    assert len(fastps.mesh(normals).faces) == 2 * 149**2


@pytest.mark.parametrize("size", [(1, 1), (1, 300), (301, 1), (2, 2), (67, 130)])
@pytest.mark.parametrize("kind", ["full", "specks", "maze"])
def test_each_island_of_any_mask_stands_on_zero(instruction_set, size, kind):
    normals, truth = plane(*size)
    rows, columns = np.indices(size)
    mask = {
        "full": rows >= 0,
        "specks": (np.random.default_rng(0).random(size) < 0.62) | (rows + columns == 0),
        "maze": (rows % 4 != 3) | (columns == np.where(rows % 8 == 3, 0, size[1] - 1)),
    }[kind]
    labels, count = ndimage.label(mask)
    lowest = np.array([0, *ndimage.minimum(truth, labels, range(1, count + 1))])
    expected = 0.1 * (truth - lowest[labels]) * mask
    np.testing.assert_allclose(height_map(normals, mask, pixel_size=0.1), expected, atol=5e-3)


def test_wild_normals_give_bounded_heights():
    rng = np.random.default_rng(0)
    normals = rng.normal(size=(60, 70, 3)) * rng.choice([1, 0], (60, 70, 3), p=[0.8, 0.2])
    normals[rng.random(normals.shape) < 0.02] = np.nan
    normals[5, 5] = np.inf
    heights = height_map(normals)
    assert 0 <= heights.min() < heights.max() < 2000
    assert not heights[~np.isfinite(normals).all(axis=2)].any()
    assert not height_map(np.zeros((5, 6, 3))).any()
    assert not height_map(np.tile([0.0, 0, 1], (5, 6, 1))).any()


def test_one_grazing_pixel_leaves_the_rest_alone():
    normals, truth = plane(40, 40)
    normals[20, 20] = 1, 0, -0.01
    errors = np.delete((height_map(normals) - truth).ravel(), 20 * 40 + 20)
    assert np.ptp(errors) < 0.1


def test_the_thread_count_changes_nothing(surfaces):
    normals = surfaces.render(surfaces.STEPPED["tent"], 300, noise=0.02)[0]
    before, results = torch.get_num_threads(), []
    try:
        for threads in 1, 3:
            torch.set_num_threads(threads)
            results.append(height_map(normals))
    finally:
        torch.set_num_threads(before)
    np.testing.assert_array_equal(*results)


def test_a_tensor_gives_a_tensor(device):
    normals = plane(9, 7)[0]
    heights = height_map(torch.tensor(normals, dtype=torch.float64, device=device, requires_grad=True))
    torch.testing.assert_close(heights, torch.from_numpy(height_map(normals)).to(device))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"normals": np.ones((3, 4, 5))}, r"normals: expected the shape \(H, W, 3\)"),
        ({"normals": np.ones((4, 5, 3), np.uint16)}, "normals: expected floats"),
        ({"mask": np.ones((5, 4))}, "mask: has the shape"),
        ({"pixel_size": 0}, "pixel size"),
        ({"pixel_size": np.nan}, "pixel size"),
        ({"normals": np.broadcast_to(np.float32(1), (20_000, 20_000, 3))}, "past the limit"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        height_map(**{"normals": np.ones((4, 5, 3))} | arguments)
