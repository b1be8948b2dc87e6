import numpy as np
import pytest
import tifffile

from fastps.io.decompositions import encode_lighting
from fastps.io.images import read_image
from fastps.io.writers.encoding import write_image

imagecodecs = pytest.importorskip("imagecodecs")

LIGHT = np.zeros((3, 9))
LIGHT[:, 0] = np.array([1, 2, 3]) * 2 / np.sqrt(np.pi)  # even, with these shadings


@pytest.fixture
def relight(run, tmp_path, monkeypatch):
    """Runs the command on a reconstruction of two grey pixels, which face left and right."""
    monkeypatch.chdir(tmp_path)
    write_image("normals.tif", np.array([[[-1, 0, 0], [1, 0, 0]]], np.float32))
    write_image("albedo.tif", np.full((1, 2), 0.5, np.float32))

    def relight(options, error=""):
        status, _, printed = run("relight", ".", *options.split())
        assert error in printed
        return status

    return relight


def test_a_direction_gives_a_linear_tiff_or_an_srgb_picture(relight):
    assert relight("--direction -1,0,0 -o a.tif") == relight("--direction -1,0,0 --white 1 -o new/a.png") == 0
    assert tifffile.imread("a.tif")[0, :, 0].tolist() == [0.5, 0]
    assert read_image("new/a.png").pixels[0, :, 0].tolist() == [188, 0]


@pytest.mark.parametrize("table", [LIGHT, LIGHT.T, LIGHT.ravel(), None])
def test_coefficients_in_any_layout(relight, tmp_path, table):
    if table is None:
        (tmp_path / "light.npz").write_bytes(encode_lighting(LIGHT.ravel(), np.ones((1, 1, 27))))
    else:
        np.savetxt("light.csv", table, delimiter=",")
    assert relight(f"--sh light.{'npz' if table is None else 'csv'} -o a.tif") == 0
    np.testing.assert_allclose(tifffile.imread("a.tif")[0], [[0.5, 1, 1.5]] * 2, rtol=1e-5)


@pytest.mark.parametrize(("turn", "expected"), [(0, [0, 0.5]), (180, [0.5, 0])])
def test_an_environment_map_can_be_turned(relight, tmp_path, turn, expected):
    right_half = np.zeros((16, 32, 3), np.float32)
    right_half[:, 16:] = 1
    (tmp_path / "sky.hdr").write_bytes(imagecodecs.rgbe_encode(right_half))
    assert relight(f"--environment sky.hdr --turn {turn} -o a.tif") == 0
    np.testing.assert_allclose(tifffile.imread("a.tif")[0, :, 0], expected, atol=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o a.png", "needs a light"),
        ("--direction 1,2 -o a.png", "three numbers"),
        ("--direction 0,0,1 -o albedo.tif", "--overwrite"),
        ("--environment absent.hdr -o a.png", "absent.hdr"),
    ],
)
def test_mistakes_are_named(relight, options, message):
    assert relight(options, message) == 1
