import numpy as np
import pytest
import torch

from fastps.arrays.frames import Frames, share
from fastps.io.curves import SRGB

DTYPES = ["uint8", "uint16", "int16", "uint32", "float16", "float32", "float64", ">u2"]
LAYOUTS = {
    "packed": lambda a: a,
    "planar": lambda a: a.transpose(0, 3, 1, 2).copy().transpose(0, 2, 3, 1),
    "frames last": lambda a: a.transpose(1, 2, 3, 0).copy().transpose(3, 0, 1, 2),
    "cropped": lambda a: np.pad(a, ((0, 0), (1, 1), (2, 3), (0, 0)))[:, 1:-1, 2:-3],
    "reversed": lambda a: a[..., ::-1, ::-1].copy()[..., ::-1, ::-1],
}


def random_frames(dtype, channels, size=(7, 45)):
    """Stored frames, and the light that they stand for."""
    values = np.random.default_rng(0).random((5, *size, channels))
    full = 1 if np.dtype(dtype).kind == "f" else np.iinfo(dtype).max
    stored = (values * full).astype(dtype)
    return stored, stored.astype(np.float64) / full


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("dtype", DTYPES)
def test_regions_and_pixels_are_linear_light_in_any_layout(dtype, channels, device):
    stored, light = random_frames(dtype, channels)
    intensities = torch.linspace(0.5, 2, 5 * channels).view(5, channels)
    gains = torch.linspace(0.8, 1.2, 5)
    expected = torch.tensor(light).permute(0, 3, 1, 2) / (intensities * gains[:, None])[..., None, None]
    expected = expected.float().to(device)
    rows, columns = places = torch.tensor([[0, 6, 3], [44, 0, 17]])
    for layout in LAYOUTS.values():
        frames = Frames(layout(stored), intensities, device=device).divided_by(gains)
        for window in [np.s_[:, :], np.s_[2:5, 3:40], np.s_[5:99, 41:99], np.s_[::2, ::2]]:
            torch.testing.assert_close(frames.region(*window), expected[:, :, window[0], window[1]])
        torch.testing.assert_close(frames.pixels(places), expected[:, :, rows, columns].cpu())


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_a_transfer_curve_is_undone(dtype, device):
    stored, encoded = random_frames(dtype, 3)
    expected = torch.tensor(SRGB.decode(encoded)).permute(0, 3, 1, 2).float().to(device)
    frames = Frames(stored, curve=SRGB, device=device)
    torch.testing.assert_close(frames.region(slice(None), slice(None)), expected)
    torch.testing.assert_close(frames.pixels(torch.tensor([[2], [3]])), expected[:, :, 2, 3:4].cpu())


def test_values_that_are_not_finite_read_as_zero_and_the_input_is_untouched(device):
    stored = np.array([np.nan, np.inf, -np.inf, 1e300, -0.5] * 8).reshape(1, 1, 40, 1)
    before = stored.copy()
    frames = Frames(stored, device=device)
    assert frames.region(slice(None), slice(None)).flatten().tolist() == [0, 0, 0, 0, -0.5] * 8
    columns = torch.arange(5)
    assert frames.pixels(torch.stack([columns * 0, columns])).flatten().tolist() == [0, 0, 0, 0, -0.5]
    np.testing.assert_array_equal(stored, before)


@pytest.mark.filterwarnings("error")
def test_read_only_frames_are_shared():
    stored = np.zeros((3, 4, 5, 3), np.uint16)
    stored.flags.writeable = False
    assert share(stored).data_ptr() == stored.ctypes.data


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("cells", [(1, 2, 2), (3, 3, 7), (1, 7, 45)])
def test_dark_frames_fields_and_selections_apply_everywhere(cells, device):
    stored, light = random_frames("uint16", 3)
    field = torch.rand(5, *cells, generator=torch.Generator().manual_seed(0)) + 0.5
    dark = Frames(light[:1, ..., :1], device=device)
    frames = Frames(stored, dark=dark, device=device).times(field).select([4, 2, 1, 0]).select([0, 2])
    whole = frames.crop(slice(None)).reference().cpu()
    factors = torch.nn.functional.interpolate(field, (7, 45), mode="bilinear")
    expected = (torch.tensor(light - light[:1, ..., :1]).permute(0, 3, 1, 2) * factors)[[4, 1]].float()
    torch.testing.assert_close(whole[..., 2:5, 11:34], expected[..., 2:5, 11:34])  # torch's edges are level
    for rows, columns in [np.s_[:, :], np.s_[2:5, 3:40], np.s_[5:99, 41:99]]:
        torch.testing.assert_close(frames.region(rows, columns).cpu(), whole[:, :, rows, columns])
    places = torch.tensor([[0, 6, 3], [44, 0, 17]])
    torch.testing.assert_close(frames.pixels(places), whole[:, :, places[0], places[1]])
