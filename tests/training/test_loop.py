from dataclasses import replace

import pytest
import torch
from torch import nn

from fastps.errors import InputError
from fastps.training.loop import Run, train
from fastps.training.muon import Muon
from fastps.weights import Record, load_weights


class Regression:
    def __init__(self, width=16, poisoned=False):
        torch.manual_seed(0)
        layers = nn.Conv2d(8, width, 3, padding=1), nn.ReLU(), nn.Conv2d(width, 2, 3, padding=1)
        self.model = nn.Sequential(*layers).to(memory_format=torch.channels_last)
        self.record = Record("regression", {"width": width})
        self.poisoned = poisoned

    def losses(self, random, progress):
        inputs = random.normal(4, 8, 6, 6)
        loss = (self.model(inputs) - inputs[:, :2]).square().mean()
        return {"loss": loss * torch.nan if self.poisoned and progress == 0.5 else loss}


def weights(run):
    return load_weights(run.output, "regression")[0]


@pytest.fixture
def run(tmp_path):
    return Run(
        tmp_path / "w.safetensors", steps=60, learning_rate=0.02, command="first", checkpoint_seconds=0
    )


def test_training_lowers_the_loss_and_records_its_command(run):
    losses = []
    train(Regression(), run, lambda record, progress, means: losses.append(means["loss"]))
    assert losses[-1] < losses[0] / 5
    _, record = load_weights(run.output, "regression")
    assert (record.steps, record.commands, record.config) == (60, ("first",), {"width": 16})


def test_an_interrupted_run_ends_exactly_as_a_whole_one(run, tmp_path):
    def interrupt(record, progress, means):
        if record.steps == 25:
            raise KeyboardInterrupt

    whole = replace(run, output=tmp_path / "whole.safetensors")
    train(Regression(), whole)
    with pytest.raises(KeyboardInterrupt):
        train(Regression(), run, interrupt)
    steps = []
    train(Regression(), run, lambda record, progress, means: steps.append(record.steps))
    assert steps[0] == 26
    torch.testing.assert_close(weights(run), weights(whole), atol=0, rtol=0)


def test_a_batch_without_a_finite_loss_is_passed_over(run):
    train(Regression(poisoned=True), run)
    assert all(tensor.isfinite().all() for tensor in weights(run).values())


def test_fine_tuning_starts_from_the_weights_and_keeps_their_history(run, tmp_path):
    train(Regression(), run)
    tuning = Run(
        tmp_path / "tuned.safetensors", steps=1, learning_rate=0, start_from=run.output, command="second"
    )
    assert train(Regression(), tuning).commands == ("first", "second")
    torch.testing.assert_close(weights(tuning), weights(run))


def test_a_checkpoint_of_another_configuration_is_refused(run):
    train(Regression(), replace(run, steps=1))
    with pytest.raises(InputError, match="another configuration"):
        train(Regression(width=32), run)


def test_an_existing_file_is_not_overwritten(run):
    run.output.write_text("precious")
    with pytest.raises(InputError, match="exists"):
        train(Regression(), run)
    assert run.output.read_text() == "precious"


def test_batched_muon_equals_torchs():
    torch.manual_seed(0)
    shapes = [(16, 40), (48, 8), (200, 130)]
    ours, theirs = ([nn.Parameter(torch.zeros(shape)) for shape in shapes] for _ in range(2))
    optimizers = Muon(ours, 0.1, 0.1), torch.optim.Muon(theirs, 0.1, 0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for one, other in zip(ours, theirs, strict=True):
        assert (one - other).norm() < 0.03 * other.norm()  # torch's iterates in bfloat16
