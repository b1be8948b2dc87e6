import pytest
import torch

from fastps.stereo.networks import build_network, load_network
from fastps.synth.random import Random
from fastps.synth.stereo.generator import generate
from fastps.training.stereo import StereoRecipe


@pytest.mark.parametrize("lights", [3, 10, 300])
def test_folded_inference_equals_the_path_through_the_maps(lights):
    network, batch = load_network("mosaic"), generate(Random(1), 1, lights, 12)
    context = network.survey(batch.samples, batch.lights)
    plain = network(batch.images, batch.mask, batch.lights, context).normals
    folded = network.predict(batch.images, batch.mask, network.prepare_rig(batch.lights), context)
    torch.testing.assert_close(folded, plain, atol=2e-4, rtol=0)


def test_li_net_predicts_lights_that_were_not_observed():
    network, batch = load_network("mosaic"), generate(Random(2), 16, 8, 12, dense_lights=64)
    output = network(batch.images, batch.mask, batch.lights, network.survey(batch.samples, batch.lights))
    scale = output.scale.unflatten(2, (12, 12))
    truth, known = network.true_maps(batch.dense_images / scale, batch.dense_lights)
    unseen = (known > 0) & (output.coverage == 0) & batch.mask.flatten(1)[..., None]
    flat_map_error = (truth[unseen] - truth[unseen].median()).abs().mean()
    assert (output.dense - truth)[unseen].abs().mean() < 0.6 * flat_map_error


@pytest.mark.parametrize("name", ["mosaic", "refine"])
def test_a_pixel_sees_its_neighbours(name):
    network, batch = load_network(name), generate(Random(3), 1, 10, 12)
    context, rig = network.survey(batch.samples, batch.lights), network.prepare_rig(batch.lights)
    changed = batch.images.clone()
    changed[..., 5, 5] = changed[..., 5, 5].flip(1)
    everywhere = torch.ones_like(batch.mask)
    before, after = (network.predict(images, everywhere, rig, context) for images in (batch.images, changed))
    assert (before - after)[..., 5, 7].abs().max() > 1e-5


def test_the_paper_configuration_has_the_published_size():
    network = build_network("mosaic", "paper")
    assert sum(parameter.numel() for parameter in network.parameters()) == pytest.approx(11e6, rel=0.02)
    assert network.tile == 16


def test_both_networks_of_the_paper_configuration_learn():
    torch.manual_seed(0)
    recipe = StereoRecipe("mosaic", "paper")
    batch = generate(Random(4), 1, 10, 2, dense_lights=300)
    optimizer = torch.optim.Adam(recipe.model.parameters(), 2e-4, fused=True)
    history = []
    for _ in range(16):
        losses = recipe.score(batch)
        optimizer.zero_grad()
        losses["loss"].backward()
        optimizer.step()
        history.append((losses["degrees"].item(), (losses["loss"] - losses["degrees"].deg2rad()).item()))
    (first_angle, first_maps), (last_angle, last_maps) = history[0], history[-1]
    assert last_angle < first_angle / 3
    assert last_maps < first_maps * 0.7
