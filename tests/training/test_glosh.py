import numpy as np
import pytest
import torch

import fastps
from fastps.cli.app import main
from fastps.io.writers.encoding import write_image
from fastps.synth.intrinsic.pool import ScenePool
from fastps.synth.random import Random
from fastps.training.glosh import GLoSHRecipe, Settings
from fastps.weights import load_weights, shipped_weights


@pytest.fixture
def one_batch(monkeypatch):
    """Every step sees the first batch again."""
    draw, batches = ScenePool.draw, []

    def first(*arguments):
        batches[:] = batches or [draw(*arguments)]
        return batches[0]

    monkeypatch.setattr(ScenePool, "draw", first)


@pytest.mark.parametrize("configuration", ["paper", "compact"])
def test_it_learns(configuration, one_batch):
    torch.manual_seed(0)
    recipe = GLoSHRecipe(Settings(configuration, batch=2, size=32))
    optimizer = torch.optim.Adam(recipe.model.parameters(), 2e-3, fused=True)
    history = []
    for _ in range(20):
        optimizer.zero_grad()
        loss = recipe.losses(Random(0), 0.5)["loss"]
        loss.backward()
        optimizer.step()
        history.append(loss.item())
    assert history[-1] < 0.75 * history[0]


def test_scale_by_scale_changes_one_scale_at_a_time(one_batch):
    recipe = GLoSHRecipe(Settings(scale_by_scale=True, batch=2, size=32))
    for active, progress in enumerate((0.1, 0.5, 0.9)):
        recipe.model.zero_grad()
        before = [[buffer.clone() for buffer in scale.buffers()] for scale in recipe.model.scales]
        recipe.losses(Random(0), progress)["loss"].backward()
        for index, scale in enumerate(recipe.model.scales):
            assert all((p.grad is not None) == (index == active) for p in scale.parameters())
            assert all(map(torch.equal, scale.buffers(), before[index])) == (index != active)


def test_fine_tuning_learns_from_the_photos_and_its_weights_decompose(tmp_path):
    def fine_tune(name, seed):
        (tmp_path / name).mkdir()
        write_image(
            tmp_path / name / "a.jpg",
            np.random.default_rng(seed).integers(256, size=(50, 70, 3), dtype=np.uint8),
        )
        output = tmp_path / f"{name}.safetensors"
        options = f"--photos {tmp_path / name} -o {output} --steps 2 --size 32 --batch 2 --device cpu"
        with pytest.raises(SystemExit, match="0"):
            main(["train", "glosh", *options.split()])
        return output

    ours, theirs = fine_tune("ours", 0), fine_tune("theirs", 1)
    heads = [
        load_weights(path, "glosh")[0]["scales.2.head.weight"].float()
        for path in (ours, theirs, shipped_weights("glosh"))
    ]
    assert not torch.equal(heads[0], heads[1])
    torch.testing.assert_close(heads[0], heads[2], atol=1e-3, rtol=0)
    assert np.isfinite(fastps.decompose(np.ones((8, 8, 3)), weights=ours).normals).all()
