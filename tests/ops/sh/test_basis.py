import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.integrate import lebedev_rule
from scipy.special import sph_harm_y

from fastps.ops.sh import CONVOLUTION, LAMBERT, RADIANCE, sh_basis, sh_shade

DEGREES = [(n, m) for n in range(3) for m in range(-n, n + 1)]


def scipy_basis(directions):
    """Real harmonics from scipy's complex ones, without the Condon-Shortley sign: (..., 3) -> (..., 9)."""
    x, y, z = directions.numpy().T
    functions = []
    for n, m in DEGREES:
        value = sph_harm_y(n, abs(m), np.arccos(z), np.arctan2(y, x)) * (-1) ** m * (2**0.5 if m else 1)
        functions.append(value.imag if m < 0 else value.real)
    return torch.from_numpy(np.stack(functions).T)


@pytest.fixture
def directions():
    torch.manual_seed(0)
    return F.normalize(torch.randn(2, 6, 20, 3, dtype=torch.float64), dim=-1)


def test_basis_matches_scipy(directions):
    torch.testing.assert_close(sh_basis(directions), scipy_basis(directions))
    torch.testing.assert_close(
        sh_basis(directions.movedim(-1, 1), dim=1), scipy_basis(directions).movedim(-1, 1)
    )


def test_basis_refuses_other_lengths():
    with pytest.raises(ValueError, match="length 3"):
        sh_basis(torch.ones(3, 4))


@pytest.mark.parametrize(
    ("bands", "weight"),
    [
        (LAMBERT, lambda n: (np.pi, 2 * np.pi / 3, np.pi / 4)[n]),
        (CONVOLUTION, lambda n: np.sqrt(4 * np.pi / (2 * n + 1))),
        (RADIANCE, lambda n: 1.0),
    ],
)
def test_shading_matches_scipy(directions, bands, weight, device):
    light = torch.randn(2, 3, 9, dtype=torch.float64)
    weights = torch.tensor([weight(n) for n, _ in DEGREES], dtype=torch.float64)
    expected = torch.einsum("bhwk,bck,k->bchw", scipy_basis(directions), light, weights)
    shading = sh_shade(directions.movedim(-1, 1).to(device), light.flatten(1).to(device), bands=bands)
    torch.testing.assert_close(shading.cpu(), expected)


def test_lambert_bands_integrate_the_clamped_cosine(directions):
    points, areas = (torch.from_numpy(a) for a in lebedev_rule(131))
    light = torch.randn(2, 9, dtype=torch.float64)
    radiance = light @ scipy_basis(points.T).T
    irradiance = torch.einsum("bhwp,bp,p->bhw", (directions @ points).relu(), radiance, areas)
    torch.testing.assert_close(
        sh_shade(directions.movedim(-1, 1), light)[:, 0], irradiance, atol=3e-3, rtol=0
    )
