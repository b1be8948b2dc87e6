"""`fastps train`: train a stereo network."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fastps.cli import train_options as options
from fastps.cli.startup import import_torch

app = typer.Typer(help="Train a network, on generated scenes or on a data set.", no_args_is_help=True)


@app.command("mosaic", help="Train the mosaic network.")
@app.command("refine", help="Train the refining network.")
def train_stereo(
    context: typer.Context,
    output: options.Output,
    configuration: Annotated[Literal["compact", "paper"], typer.Option(help="Layer sizes.")] = "compact",
    data: Annotated[
        Path | None,
        typer.Option(help="A CyclesPS or Blobby/Sculpture folder.", show_default="generated scenes"),
    ] = None,
    batch: Annotated[
        int | None, typer.Option(min=1, help="Patches a step.", show_default="by device and configuration")
    ] = None,
    steps: options.Steps = None,
    minutes: options.Minutes = None,
    learning_rate: options.LearningRate = 2e-3,
    seed: options.Seed = 0,
    device: options.Device = None,
    start_from: options.StartFrom = None,
) -> None:
    import_torch()
    from fastps.training.stereo import StereoRecipe

    def make_recipe() -> StereoRecipe:
        return StereoRecipe(str(context.info_name), configuration, data, batch, start_from is not None)

    options.run_training(make_recipe, output, steps, minutes, learning_rate, seed, device, start_from)
