import math

import pytest
import torch

from fastps.ops.sh import project_environment, sh_basis, sh_shade


def panorama_directions(height, width):
    polar = (torch.arange(height, dtype=torch.float64)[:, None] + 0.5) / height * math.pi
    azimuth = ((torch.arange(width, dtype=torch.float64) + 0.5) / width - 0.5) * 2 * math.pi
    axes = polar.sin() * azimuth.sin(), polar.cos().expand(-1, width), -polar.sin() * azimuth.cos()
    return torch.stack(axes)


def test_each_basis_function_projects_to_one_coefficient():
    light = project_environment(sh_basis(panorama_directions(128, 256), dim=0)[None])
    torch.testing.assert_close(light.view(9, 9), torch.eye(9, dtype=torch.float64), atol=5e-4, rtol=0)


def test_texels_are_integrated_exactly():
    torch.manual_seed(0)
    coarse = torch.rand(2, 3, 3, 5, dtype=torch.float64)
    fine = coarse.repeat_interleave(7, 2).repeat_interleave(4, 3)
    torch.testing.assert_close(project_environment(coarse), project_environment(fine))


def test_white_sky_gives_an_irradiance_of_pi():
    normals = panorama_directions(4, 8)[None].float()
    shading = sh_shade(normals, project_environment(torch.ones(1, 1, 1, 1)))
    torch.testing.assert_close(shading, torch.full((1, 1, 4, 8), math.pi))


@pytest.mark.parametrize(
    ("row", "column", "direction"),
    [(0, 5, (0, 1, 0)), (32, 64, (0, 0, -1)), (32, 96, (1, 0, 0)), (32, 0, (0, 0, 1))],
)
def test_orientation(row, column, direction):
    radiance = torch.zeros(1, 1, 64, 128)
    radiance[..., row, column] = 1
    xyz = project_environment(radiance)[0, [3, 1, 2]]
    assert (xyz / xyz.norm()).tolist() == pytest.approx(direction, abs=0.05)


def test_a_sun_survives_half_precision_autocast():
    radiance = torch.ones(1, 3, 16, 32)
    radiance[..., 4, 4] = 1e6
    expected = project_environment(radiance)
    with torch.autocast("cpu", torch.float16):
        assert torch.equal(project_environment(radiance), expected)


@pytest.mark.parametrize("shape", [(3, 4, 8), (1, 3, 0, 8)])
def test_wrong_shapes_are_refused(shape):
    with pytest.raises(ValueError, match=r"\(B, C, H, W\)"):
        project_environment(torch.ones(shape))
