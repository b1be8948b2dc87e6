"""A small capture with a known answer, as arrays and as a folder."""

from types import SimpleNamespace

import numpy as np
import pytest

from fastps.io.images import quantize, write_image


@pytest.fixture
def matte():
    """A tinted Lambertian cap, 31 x 24, that all six lights reach everywhere: least squares is exact."""
    y, x = np.meshgrid(np.linspace(0.4, -0.3, 24), np.linspace(-0.4, 0.4, 31), indexing="ij")
    normals = np.dstack([x, y, np.sqrt(1 - x * x - y * y)])
    albedo = (0.6 + 0.3 * x)[..., None] * [0.9, 0.7, 0.5]
    tilt, slant = np.radians([[0, 70, 130, 190, 245, 310], [40, 30, 45, 35, 42, 25]])
    lights = np.stack([np.cos(tilt) * np.sin(slant), np.sin(tilt) * np.sin(slant), np.cos(slant)], axis=1)
    return SimpleNamespace(
        images=np.einsum("kn,hwn,hwc->khwc", lights, normals, albedo),
        lights=lights,
        intensities=np.linspace(0.6, 1.4, 18).reshape(
            6, 3
        ),  # not in `images`; only the folder's files have them
        mask=np.hypot(x, y) < 0.35,
        normals=normals,
        albedo=albedo,
    )


@pytest.fixture
def capture_folder(matte, tmp_path):
    """`matte` in the DiLiGenT layout, with 16-bit frames 7.png to 12.png."""
    from scipy.io import savemat

    pytest.importorskip("imagecodecs")
    folder = tmp_path / "captures" / "pot"
    folder.mkdir(parents=True)
    names = [f"{number}.png" for number in range(7, 13)]
    for name, image, intensity in zip(names, matte.images, matte.intensities, strict=True):
        write_image(folder / name, quantize(image * intensity, np.uint16))
    write_image(folder / "mask.png", quantize(matte.mask))
    (folder / "filenames.txt").write_text("\n".join(names))
    np.savetxt(folder / "light_directions.txt", matte.lights)
    np.savetxt(folder / "light_intensities.txt", matte.intensities)
    savemat(folder / "Normal_gt.mat", {"Normal_gt": matte.normals})
    return folder
