import pytest
import torch
import torch.nn.functional as F

from fastps.stereo.networks.observations import observe
from fastps.synth.random import Random
from fastps.synth.stereo import rigs, transport
from fastps.synth.stereo.generator import generate
from fastps.synth.stereo.shapes import BODIES, GRID, Shape
from fastps.training.stereo import angle


@pytest.fixture(scope="module")
def batch():
    return generate(Random(0), 32, 12, 24)


def test_a_seed_fixes_the_batch():
    first, again, other = (generate(Random(seed), 2, 5, 8, dense_lights=3) for seed in (1, 1, 2))
    assert all(torch.equal(tensor, getattr(again, name)) for name, tensor in vars(first).items())
    assert not torch.equal(first.images, other.images)


def test_values_are_usable(batch):
    assert all(tensor.isfinite().all() for tensor in vars(batch).values())
    assert batch.images.min() >= 0
    assert not batch.images.movedim(0, 2)[:, :, ~batch.mask].any()
    torch.testing.assert_close(batch.normals.norm(dim=1), torch.ones_like(batch.normals[:, 0]))


def test_images_agree_with_their_normals_but_not_with_lambert_alone(batch):
    seen = observe(batch.images.flatten(3), batch.log_gains.exp(), batch.lights)
    errors = angle(seen.normals, batch.normals.flatten(2))[batch.mask.flatten(1)]
    assert errors.quantile(0.1).rad2deg() < 2
    assert errors.median().rad2deg() < 12
    assert errors.quantile(0.9).rad2deg() > 15


def test_normals_belong_to_a_surface_with_y_up(batch):
    x, y = (batch.normals[:, :2] / batch.normals[:, 2:]).unbind(1)
    x_upward = (x[:, :-2, 1:-1] - x[:, 2:, 1:-1])[batch.mask[:, 1:-1, 1:-1]]
    y_rightward = (y[:, 1:-1, 2:] - y[:, 1:-1, :-2])[batch.mask[:, 1:-1, 1:-1]]
    assert (x_upward - y_rightward).abs().median() < 0.3 * (x_upward + y_rightward).abs().median()


def test_rigs_run_from_narrow_cones_to_raking_domes():
    lights = rigs.random_rigs(Random(0), 300, 24)
    off_axis = lights[..., 2].acos().rad2deg()
    assert off_axis.amax(1).min() < 15
    assert 80 < off_axis.max() < 90
    assert (off_axis.std(1) < 0.1).any()  # a ring


def test_a_step_casts_its_shadow_away_from_the_light():
    relief = torch.zeros(1, 3, GRID, GRID)
    relief[:, 0, :, GRID // 2 :] = 0.3
    no_bodies = torch.full((1, BODIES * 3, GRID, GRID), -1.0)
    yes = torch.ones(1, 1, 1, dtype=torch.bool)
    shape = Shape(no_bodies, torch.zeros(1, BODIES, 1), relief, has_ground=yes, is_near_flat=~yes)
    points = torch.tensor([[[-0.15, -0.6, 0.3], [0, 0, 0]]])
    horizon = transport.trace_horizon(shape, points, shape.at(points))
    lights = F.normalize(torch.tensor([[[1.0, 0, 1], [-1, 0, 1]]]), dim=2)
    visible = transport.visibility(horizon, lights, torch.tensor(200.0))
    assert visible.round().tolist() == [[[0, 1, 1], [1, 1, 1]]]

    bounced = transport.diffuse_bounce(
        horizon, points, shape.at(points), torch.ones(1, 1, 8, 8), torch.ones(1)
    )
    near, far, on_top = bounced.flatten().tolist()
    assert 0.5 > near > 2 * far > on_top == pytest.approx(0, abs=1e-6)
