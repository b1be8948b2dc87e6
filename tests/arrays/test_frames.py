import numpy as np
import pytest
import torch

from fastps.arrays.frames import Frames, share
from fastps.io.curves import SRGB
from fastps.stereo.lambertian import LambertianFit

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
    rows, columns = torch.tensor([[0, 6, 3], [44, 0, 17]], device=device)
    for layout in LAYOUTS.values():
        frames = Frames(layout(stored), intensities, device=device).divided_by(gains)
        for window in [np.s_[:, :], np.s_[2:5, 3:40], np.s_[5:99, 41:99], np.s_[::2, ::2]]:
            torch.testing.assert_close(frames.region(*window), expected[:, :, window[0], window[1]])
        torch.testing.assert_close(frames.pixels(rows, columns), expected[:, :, rows, columns])


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_a_transfer_curve_is_undone(dtype, device):
    stored, encoded = random_frames(dtype, 3)
    expected = torch.tensor(SRGB.decode(encoded)).permute(0, 3, 1, 2).float().to(device)
    frames = Frames(stored, curve=SRGB, device=device)
    torch.testing.assert_close(frames.region(slice(None), slice(None)), expected)
    index = torch.tensor([2], device=device)
    torch.testing.assert_close(frames.pixels(index, index), expected[:, :, index, index])


def test_values_that_are_not_finite_read_as_zero_and_the_input_is_untouched(device):
    stored = np.array([np.nan, np.inf, -np.inf, 1e300, -0.5] * 8).reshape(1, 1, 40, 1)
    before = stored.copy()
    frames = Frames(stored, device=device)
    assert frames.region(slice(None), slice(None)).flatten().tolist() == [0, 0, 0, 0, -0.5] * 8
    columns = torch.arange(5, device=device)
    assert frames.pixels(columns * 0, columns).flatten().tolist() == [0, 0, 0, 0, -0.5]
    np.testing.assert_array_equal(stored, before)


@pytest.mark.filterwarnings("error")
def test_read_only_frames_are_shared():
    stored = np.zeros((3, 4, 5, 3), np.uint16)
    stored.flags.writeable = False
    assert share(stored).data_ptr() == stored.ctypes.data


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("size", [(1, 1), (9, 5), (23, 131)])
def test_the_lambertian_kernel_equals_its_reference(size, channels, given, device, monkeypatch):
    monkeypatch.setattr("fastps.stereo.lambertian._BAND_VALUES", 5000)
    rng = np.random.default_rng(1)
    stored, _ = random_frames("float32", channels, size)
    stored[:, 7:8] = 0
    stored[1, 8:9, ::3] = np.nan
    mask = torch.tensor(rng.random(size) < 0.8)
    mask[0, 0], mask[2:5] = True, False
    normals = torch.tensor(rng.normal(size=(3, *size))).float() if given else None
    if given:
        normals[:, 5:6], normals[:, 6:7] = torch.nan, 0
    fit = LambertianFit(np.array([[0.6, 0, 0.8], [0, 0.6, 0.8], [-0.6, 0, 0.8], [0, -0.6, 0.8], [0, 0, 1]]))
    on_device = (Frames(stored, device=device), mask.to(device), normals.to(device) if given else None)
    expected = [output.cpu() for output in fit.reference(*on_device)]
    for layout in LAYOUTS.values():
        outputs = fit(Frames(layout(stored)), mask, normals)
        torch.testing.assert_close(list(outputs), expected, atol=1e-4, rtol=1e-4)
