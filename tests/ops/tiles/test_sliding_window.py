"""`sliding_window` against the two ops that define it."""

import weakref

import pytest
import torch
import torch.nn.functional as F

from fastps.ops import extract_tiles, sliding_window, stitch_tiles
from fastps.ops.tiles import operators, reference


def centred(tiles):
    """Depends on the whole tile, so overlapping tiles disagree."""
    return tiles - tiles.mean((-2, -1), keepdim=True)


def whole(fn, image, tile, stride, scale=1, **options):
    tiles = extract_tiles(image, tile, stride)
    results = fn(tiles.flatten(0, 1)).unflatten(0, tiles.shape[:2])
    return stitch_tiles(results, [int(s * scale) for s in image.shape[2:]], int(stride * scale), **options)


@pytest.fixture
def image():
    torch.manual_seed(0)
    return torch.randn(2, 3, 22, 36)


@pytest.mark.parametrize(("batch_size", "window"), [(7, "hann"), (None, torch.arange(1.0, 65).view(8, 8))])
def test_equals_extract_then_stitch(image, batch_size, window, backend):
    image, window = image.to(backend), window if isinstance(window, str) else window.to(backend)
    found = sliding_window(centred, image, 8, 4, window=window, batch_size=batch_size)
    torch.testing.assert_close(found, whole(centred, image, 8, 4, window=window))


@pytest.mark.parametrize("scale", [0.5, 2])
def test_fn_changes_channels_and_resolution(image, scale, device):
    def fn(tiles):
        return F.interpolate(centred(tiles)[:, 1:], scale_factor=scale)

    image = image.to(device)
    torch.testing.assert_close(sliding_window(fn, image, 8, 6, batch_size=5), whole(fn, image, 8, 6, scale))


def test_aligned_images_of_any_shape_dtype_and_strides(backend):
    torch.manual_seed(0)
    frames = torch.randint(255, (1, 4, 12, 18, 3), dtype=torch.uint8).to(backend).movedim(-1, 2)
    lights = torch.randn(1, 4, 3, 1, 1, dtype=torch.float64).to(backend).expand(1, 4, 3, 12, 18)
    coarse = torch.randn(1, 6, 9).half().to(backend)

    def fn(frames, lights, coarse):
        return (frames * lights).sum(2) + coarse.repeat_interleave(2, 1).repeat_interleave(2, 2)[:, None]

    found = sliding_window(fn, (frames, lights, coarse), 8, 4, batch_size=3)
    torch.testing.assert_close(found, fn(frames, lights, coarse))


@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize("shrink", [1, 2])
def test_mask_skips_tiles_and_changes_nothing_inside(image, recorded, shrink, backend):
    image = image.to(backend).requires_grad_(recorded)
    mask = torch.zeros(2, 22, 36, dtype=torch.bool, device=backend)
    mask[0, 4:6, 8:10] = mask[1, -2:, -2:] = True
    seen = []
    found = sliding_window(
        lambda tiles: seen.append(len(tiles)) or tiles,
        image,
        8,
        4,
        mask=mask[:, ::shrink, ::shrink],
        batch_size=3,
    )
    assert seen == [3, 2]
    reached = torch.zeros_like(image)
    reached[0, :, :12, 4:16] = reached[1, :, -8:, -8:] = 1
    torch.testing.assert_close(found, image * reached)
    masked = sliding_window(centred, image, 8, 4, window="hann", mask=mask)
    torch.testing.assert_close(
        masked * mask[:, None], whole(centred, image, 8, 4, window="hann") * mask[:, None]
    )


def test_nothing_to_do(image):
    assert torch.equal(
        sliding_window(lambda t: t[:, :1] + 1, image, 8, 4, mask=torch.zeros(22, 36)), 0 * image[:, :1]
    )
    assert sliding_window(centred, image[:0], 8, 4).shape == (0, 3, 22, 36)
    assert sliding_window(centred, image[:, :, :0], 8, 4).shape == (2, 3, 0, 36)


def test_tile_and_window_shrink_to_a_small_image(image):
    torch.testing.assert_close(
        sliding_window(centred, image, 64, 48, window=torch.rand(64, 64) + 1), centred(image)
    )


def test_holds_one_batch_at_a_time(image):
    alive = []

    def fn(tiles):
        assert sum(ref() is not None for ref in alive) <= 2  # the previous batch and its result
        result = tiles + 1
        alive.extend([weakref.ref(tiles), weakref.ref(result)])
        return result

    sliding_window(fn, image, 8, 4, batch_size=4)
    assert len(alive) == 40


def test_half_precision_is_summed_in_float32(device):
    image = torch.full((1, 1, 40, 40), 1 + 2**-7, dtype=torch.bfloat16, device=device)
    assert torch.equal(sliding_window(lambda tiles: tiles, image, 20, 1, batch_size=50), image)


def test_gradients_reach_the_image_the_model_and_the_window(device):
    torch.manual_seed(0)
    shapes = (1, 2, 5, 7), (1, 2, 3, 3), (3, 3)
    inputs = [torch.rand(shape, dtype=torch.float64, device=device, requires_grad=True) for shape in shapes]
    mask = torch.eye(5, 7, device=device)

    def run(image, gains, window):
        return sliding_window(
            lambda t: centred(t.mul_(2) * gains), image, 3, 2, window=window, mask=mask, batch_size=2
        )

    assert torch.autograd.gradcheck(run, inputs, fast_mode=True)


def test_traced_and_transformed(image):
    def run(image):
        return sliding_window(centred, image, 8, 4, window="hann", batch_size=50)

    torch.testing.assert_close(torch.compile(run, fullgraph=True, backend="aot_eager")(image), run(image))
    torch.testing.assert_close(torch.vmap(run)(image[:, None])[:, 0], run(image))
    torch.testing.assert_close(torch.func.jvp(run, (image,), (image,))[1], run(image))


def test_reference_of_the_batched_kernels(image, monkeypatch):
    expected = sliding_window(centred, image, 8, 6, mask=image[:, 0] > 2, batch_size=5)
    monkeypatch.setattr(operators.take, "cpu", reference.take_tiles)
    monkeypatch.setattr(operators.add, "cpu", reference.add_tiles)
    torch.testing.assert_close(
        sliding_window(centred, image, 8, 6, mask=image[:, 0] > 2, batch_size=5), expected
    )


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"fn": lambda t: t[..., :3, :3]}, ValueError, "whole pixels"),
        ({"fn": lambda t: t[:1]}, ValueError, "for as many tiles"),
        ({"fn": lambda t: (t, t)}, TypeError, "fn's result to be a torch.Tensor"),
        ({"fn": lambda t: t[:, : len(t) % 3 + 1], "batch_size": 50}, ValueError, "same kind of tiles"),
        ({"image": (torch.zeros(1, 1, 8, 8), torch.zeros(2, 1, 8, 8))}, ValueError, "one batch size"),
        ({"image": (torch.zeros(1, 1, 20, 20), torch.zeros(1, 1, 21, 20))}, ValueError, "every image"),
        ({"mask": torch.ones(2, 3, 22, 36)}, ValueError, "mask of shape"),
        ({"mask": torch.ones(21, 36)}, ValueError, "expected mask at a scale"),
        ({"batch_size": 0}, ValueError, "batch_size"),
    ],
)
def test_mistakes(image, options, error, message):
    with pytest.raises(error, match=message):
        sliding_window(**{"fn": centred, "image": image, "tile": 8, "stride": 4, **options})
