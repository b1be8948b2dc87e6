"""What every `fastps train` command shares: its options, and running the loop with a progress display."""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from fastps.training.loop import Recipe
    from fastps.weights import Record

DEFAULT_STEPS = 30_000

Output = Annotated[
    Path, typer.Option("--output", "-o", help="Weights file. Run the same command again to resume.")
]
Steps = Annotated[
    int | None, typer.Option(min=1, help="Length of the run in steps.", show_default=str(DEFAULT_STEPS))
]
Minutes = Annotated[float | None, typer.Option(min=0.001, help="Length of the run in minutes of training.")]
LearningRate = Annotated[float, typer.Option(min=0.0, help="Peak learning rate.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32, help="Seeds the first weights and every batch.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda, cuda:1, ...", show_default="a GPU if present")]
StartFrom = Annotated[Path | None, typer.Option(help="Weights to fine-tune.")]


def run_training(
    make_recipe: Callable[[], "Recipe"],
    output: Path,
    steps: int | None,
    minutes: float | None,
    learning_rate: float,
    seed: int,
    device: str | None,
    start_from: Path | None,
) -> None:
    import torch

    from fastps.devices import choose_device
    from fastps.training.loop import Run, train

    torch.manual_seed(seed)
    torch.set_flush_denormal(True)  # vanishing gradients would slow a CPU severalfold
    run = Run(
        output=output,
        steps=steps or (None if minutes else DEFAULT_STEPS),
        minutes=minutes,
        learning_rate=learning_rate,
        seed=seed,
        device=str(choose_device(device)),
        start_from=start_from,
        command=shlex.join(["fastps", *sys.argv[1:]]),
    )
    record = train(make_recipe(), run, _print_progress)
    typer.echo(f"{output}: trained for {record.steps} steps")


def _print_progress(record: "Record", progress: float, losses: dict[str, float]) -> None:
    figures = "  ".join(f"{name} {value:.4g}" for name, value in losses.items())
    typer.echo(f"{progress:4.0%}  step {record.steps}  {record.seconds:.0f} s  {figures}")
