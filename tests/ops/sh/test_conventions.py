"""Each source's shading formula is written out here from its published constants."""

import pytest
import torch
import torch.nn.functional as F

from fastps.ops.sh import RADIANCE, convert_sh, sh_shade

C0, C1, C2, C20 = 0.886227, 1.023327, 0.858086, 0.247708  # the basis constants times the Lambertian bands


def dpr(x, y, z):
    return C0 + 0 * x, C1 * y, C1 * z, C1 * x, C2 * x * y, C2 * y * z, zonal(z), C2 * x * z, sectoral(x, y)


def sfsnet(x, y, z):
    return C0 + 0 * x, C1 * z, C1 * x, C1 * y, zonal(z), C2 * x * z, C2 * y * z, sectoral(x, y), C2 * x * y


def deca(x, y, z):
    return (
        0.282095 + 0 * x,
        C1 * x,
        C1 * y,
        C1 * z,
        C2 * x * y,
        C2 * x * z,
        C2 * y * z,
        sectoral(x, y),
        zonal(z),
    )


def gsplat(x, y, z):
    a, b = 0.488603, 1.092548
    low = 0.282095 + 0 * x, -a * y, a * z, -a * x
    return *low, b * x * y, -b * y * z, 0.946175 * z * z - 0.315392, -b * x * z, b / 2 * (x * x - y * y)


def zonal(z):
    return C20 * (3 * z * z - 1)


def sectoral(x, y):
    return C2 / 2 * (x * x - y * y)


def shade(functions, light):
    """Nine (B, H, W) functions under a (B, C, 9) light."""
    return torch.einsum("kbhw,bck->bchw", torch.stack(functions), light)


@pytest.fixture
def normals():
    torch.manual_seed(0)
    return F.normalize(torch.randn(2, 3, 4, 5), dim=1)


def test_dpr_has_z_up_and_y_into_the_picture(normals):
    light = torch.randn(2, 1, 9)
    x, y, z = normals.unbind(1)
    converted = convert_sh(light.view(2, 9, 1, 1), "dpr")
    torch.testing.assert_close(sh_shade(normals, None, converted), shade(dpr(x, -z, y), light))


@pytest.mark.parametrize("source", ["sfsnet", "glosh"])
def test_sfsnet_and_glosh(normals, source):
    light = torch.randn(2, 3, 9)
    expected = shade(sfsnet(*normals.unbind(1)), light)
    torch.testing.assert_close(sh_shade(normals, convert_sh(light.flatten(1), source)), expected)


def test_deca(normals):
    light = torch.randn(2, 9, 3)
    expected = shade(deca(*normals.unbind(1)), light.mT)
    torch.testing.assert_close(sh_shade(normals, convert_sh(light, "deca")), expected)


@pytest.mark.parametrize("count", [1, 4, 9, 16])
def test_gsplat_of_any_degree(normals, count):
    light = torch.randn(2, count, 3)
    expected = shade(gsplat(*normals.unbind(1)), F.pad(light.mT, (0, 9 - count)))
    torch.testing.assert_close(sh_shade(normals, convert_sh(light, "gsplat"), bands=RADIANCE), expected)


def test_axes_can_be_named(normals):
    light = torch.randn(2, 3, 9)
    x, y, z = normals.unbind(1)
    converted = convert_sh(light.flatten(1), "sfsnet", axes=("-y", "x", "z"))
    torch.testing.assert_close(sh_shade(normals, converted), shade(sfsnet(-y, x, z), light))


@pytest.mark.parametrize(
    ("shape", "source", "axes", "message"),
    [
        ((1, 27), "blender", None, "one of dpr"),
        ((9,), "dpr", None, r"\(B, 9C\)"),
        ((1, 3, 9), "deca", None, r"\(B, K, C\)"),
        ((1, 27), "glosh", ("x", "-x", "z"), "once each"),
    ],
)
def test_mistakes_are_named(shape, source, axes, message):
    with pytest.raises(ValueError, match=message):
        convert_sh(torch.ones(shape), source, axes=axes)
