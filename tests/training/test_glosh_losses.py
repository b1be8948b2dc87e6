import math

import pytest
import torch

from fastps.evaluation.intrinsic_metrics import local_error
from fastps.intrinsic.network import Estimate, Level
from fastps.synth.intrinsic.scenes import Scenes
from fastps.training import glosh_losses as losses


def scenes(seed):
    generator = torch.Generator().manual_seed(seed)
    reflectance, shading, normals = torch.rand(3, 2, 3, 40, 40, generator=generator) + 0.1
    mask = torch.ones(2, 1, 40, 40)
    mask[..., 30:] = 0
    return Scenes(reflectance, shading, normals / normals.norm(dim=1, keepdim=True), mask)


def estimate_of(scenes):
    return Estimate(
        scenes.reflectance, scenes.normals, torch.zeros(2, 27), None, scenes.shading, scenes.shading.log()
    )


@pytest.mark.parametrize("name", [*losses.SUPERVISED, "reconstruction"])
def test_each_loss_is_least_at_the_truth_and_blind_outside_the_mask(name):
    truth, wrong = scenes(0), scenes(1)
    pairs = zip(vars(truth).values(), vars(wrong).values(), strict=True)
    wrong_outside = Scenes(*(right.where(truth.mask > 0, other) for right, other in pairs))

    def loss(scenes):
        if name in losses.SUPERVISED:
            return losses.SUPERVISED[name](estimate_of(scenes), truth)
        return losses.reconstruction(estimate_of(scenes), Level(truth.image, truth.mask))

    assert loss(wrong_outside) == pytest.approx(0, abs=0.011)
    assert loss(wrong) > 0.05


def test_negative_light_integrates_over_the_whole_sphere():
    light = torch.zeros(1, 3, 9)
    light[..., 2] = math.sqrt(4 * math.pi / 3)  # radiance z: negative only behind the scene
    assert losses.negative_light(light.flatten(1), None) == pytest.approx(1 / 6, rel=0.01)
    lift = torch.zeros(1, 3, 9, 5, 5)
    lift[:, :, 0] = math.sqrt(4 * math.pi)
    assert losses.negative_light(light.flatten(1), lift.flatten(1, 2)) == 0


def test_the_window_loss_is_about_the_root_of_the_benchmarks_measure():
    truth, wrong = scenes(0), scenes(1)
    maps = (values[0].permute(1, 2, 0).numpy() for values in (wrong.shading, truth.shading))
    expected = local_error(*maps, truth.mask[0, 0].numpy()) ** 0.5
    assert losses.local_error(7 * wrong.shading, truth.shading, truth.mask) == pytest.approx(
        expected, rel=0.05
    )
