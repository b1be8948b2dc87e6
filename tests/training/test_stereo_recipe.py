import subprocess
import sys

import pytest
import torch

import fastps
from fastps.stereo.networks.observations import observe
from fastps.synth.random import Random
from fastps.synth.stereo.generator import generate
from fastps.training.stereo import StereoRecipe
from fastps.weights import load_weights

TRAIN = """
import sys
from fastps.cli.app import main
from fastps.training.loop import Run
Run.__init__.__defaults__ = (*Run.__init__.__defaults__[:-1], 0)  # a checkpoint after every step
main()
"""


def test_the_command_resumes_after_a_kill_and_its_weights_reconstruct(tmp_path, matte):
    arguments = ["train", "mosaic", "-o", "w.safetensors", "--steps", "12", "--batch", "1", "--device", "cpu"]
    command = [sys.executable, "-c", TRAIN, *arguments]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as first:
        assert "step 1 " in first.stdout.readline()
        first.kill()
    second = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "step 1 " not in second
    assert "step 12 " in second

    _, record = load_weights(tmp_path / "w.safetensors", "mosaic")
    assert record.commands == (" ".join(["fastps", *arguments]),)
    result = fastps.reconstruct(
        matte.images, matte.lights, method="mosaic", weights=tmp_path / "w.safetensors"
    )
    assert (result.normals * matte.normals).sum(2).mean() > 0.95


@pytest.mark.parametrize("network", ["mosaic", "refine"])
def test_every_parameter_gets_a_finite_gradient(network):
    recipe = StereoRecipe(network, "compact")
    recipe.score(generate(Random(0), 3, 7, 8, dense_lights=4))["loss"].backward()
    for name, parameter in recipe.model.named_parameters():
        assert parameter.grad is not None, name
        assert parameter.grad.isfinite().all(), name


@pytest.mark.parametrize(("quarters", "mirrored"), [(1, False), (0, True), (3, True)])
def test_a_turned_batch_stays_consistent(quarters, mirrored):
    def agreement(batch):
        fitted = observe(batch.images.flatten(3), torch.ones(2, 9), batch.lights).normals
        return (fitted * batch.normals.flatten(2)).sum(1).sum()

    def divergence(batch):
        x, y, _ = batch.normals.unbind(1)
        return (x[:, 1:-1, 2:] - x[:, 1:-1, :-2] + y[:, :-2, 1:-1] - y[:, 2:, 1:-1]).sum()

    batch = generate(Random(5), 2, 9, 12)
    turned = batch.turned(quarters, mirrored)
    assert not torch.equal(turned.images, batch.images)
    torch.testing.assert_close(agreement(turned), agreement(batch), atol=0.01, rtol=0)
    torch.testing.assert_close(divergence(turned), divergence(batch), atol=0.001, rtol=0)
