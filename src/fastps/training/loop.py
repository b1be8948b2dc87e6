"""The training loop of every network: seeded, and resumable after a kill."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor, nn

from fastps.errors import InputError
from fastps.io.files import writing
from fastps.synth.random import Random
from fastps.training.checkpoint import Checkpoint
from fastps.training.muon import Muon
from fastps.weights import Record, load_weights, save_weights

WARM_UP = 0.02  # shares of the run
DECAY = 0.7
WEIGHT_DECAY = 0.02
_SMALLEST_MATRIX = 8  # thinner ones, such as output layers, gain nothing from orthogonal updates


class Recipe(Protocol):
    """A network, its data and its losses."""

    @property
    def model(self) -> nn.Module: ...

    @property
    def record(self) -> Record:
        """The network's name and configuration."""

    def losses(self, random: Random, progress: float) -> dict[str, Tensor]:
        """Draw a batch and score it. "loss" is minimised; the other entries are only reported."""


@dataclass(frozen=True)
class Run:
    """A training run. It ends after `steps` or `minutes`, whichever comes first, counted across resumes."""

    output: Path
    steps: int | None = None
    minutes: float | None = None
    learning_rate: float = 2e-3
    seed: int = 0
    device: str = "cpu"
    start_from: Path | None = None
    command: str = ""
    checkpoint_seconds: float = 15.0

    def progress(self, record: Record) -> float:
        if not (self.steps or self.minutes):
            raise InputError("a training run needs a number of steps or of minutes")
        by_steps = record.steps / self.steps if self.steps else 0.0
        return max(by_steps, record.seconds / (60 * self.minutes) if self.minutes else 0.0)


Report = Callable[[Record, float, dict[str, float]], None]


def train(recipe: Recipe, run: Run, report: Report = lambda record, progress, losses: None) -> Record:
    """Train to the end of the run, from its checkpoint if there is one.

    Each checkpoint also writes the weights to `run.output`, and reports the mean losses since the last.
    """
    model = recipe.model.to(run.device).train()
    optimizers = _optimizers(model, run)
    checkpoint = Checkpoint(run.output, model, optimizers)
    record = checkpoint.resume(recipe.record) or _begin(recipe, run)
    if run.command not in record.commands[-1:]:
        record = replace(record, commands=(*record.commands, run.command))

    history = defaultdict(list)
    saved_at = record.seconds
    while (progress := run.progress(record)) < 1:
        started = time.perf_counter()
        losses = recipe.losses(Random(run.seed << 32 | record.steps, run.device), progress)
        _descend(model, optimizers, losses["loss"], run.learning_rate * _rate(progress))
        for name, loss in losses.items():
            history[name].append(loss.detach())
        seconds = record.seconds + time.perf_counter() - started
        record = replace(record, steps=record.steps + 1, seconds=seconds)
        if seconds - saved_at >= run.checkpoint_seconds or run.progress(record) >= 1:
            checkpoint.save(record)
            save_weights(run.output, model.state_dict(), record)
            means = {name: torch.stack(values).nanmean().item() for name, values in history.items()}
            report(record, min(run.progress(record), 1.0), means)
            history.clear()
            saved_at = seconds
    save_weights(run.output, model.state_dict(), record)
    return record


def _begin(recipe: Recipe, run: Run) -> Record:
    if run.output.exists():
        raise InputError(f"{run.output}: exists, with no checkpoint to resume from; choose another output")
    with writing(run.output):
        run.output.parent.mkdir(parents=True, exist_ok=True)
    if run.start_from is None:
        return recipe.record
    tensors, earlier = load_weights(run.start_from, recipe.record.network)
    if earlier.config != recipe.record.config:
        raise InputError(f"{run.start_from}: holds another configuration, {earlier.config}")
    recipe.model.load_state_dict(tensors)
    return replace(recipe.record, commands=earlier.commands)


def _optimizers(model: nn.Module, run: Run) -> list[torch.optim.Optimizer]:
    matrices: list[Tensor] = []
    others: list[Tensor] = []
    for parameter in model.parameters():
        wide = parameter.ndim > 1 and min(parameter.flatten(1).shape) >= _SMALLEST_MATRIX
        (matrices if wide else others).append(parameter)
    adam = torch.optim.AdamW(others, run.learning_rate, betas=(0.9, 0.99), weight_decay=0.0, fused=True)
    return [Muon(matrices, run.learning_rate, WEIGHT_DECAY), adam] if matrices else [adam]


def _rate(progress: float) -> float:
    return min(0.02 + progress / WARM_UP, 1.0, (1 - progress) / DECAY)


def _descend(model: nn.Module, optimizers: list[torch.optim.Optimizer], loss: Tensor, rate: float) -> None:
    model.zero_grad()
    loss.backward()
    # One degenerate batch must not end a long run.
    if not nn.utils.clip_grad_norm_(model.parameters(), 1.0).isfinite():
        return
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.step()
