"""`trackweave train reid`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trackweave.cli.train import options

if TYPE_CHECKING:
    import torch

DEFAULT_STEPS = 8000


def reid(
    data: Annotated[list[Path], typer.Argument(help="Folders of identities' crops, or of labelled sequences.")],
    output: options.Output,
    steps: options.Steps = None,
    minutes: options.Minutes = None,
    batch_size: options.BatchSize = 64,
    learning_rate: options.LearningRate = 1e-3,
    backbone: Annotated[str, typer.Option(help="One of timm's ResNets.")] = "resnet18.tv_in1k",
    stages: Annotated[int, typer.Option(min=1, max=4, help="How many of its stages to keep.")] = 3,
    height: Annotated[int, typer.Option(min=32, max=512, help="Of a crop, in pixels.")] = 96,
    width: Annotated[int, typer.Option(min=32, max=512, help="Of a crop, in pixels.")] = 48,
    held_out: Annotated[
        float, typer.Option(min=0, max=0.9, help="The share of the first folder's identities kept back for scoring.")
    ] = 0.15,
    start: options.Start = "imagenet",
    device: options.Device = "auto",
    seed: options.Seed = 0,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a re-identification network, for 8000 steps unless told otherwise."""
    from trackweave.models import require_models
    from trackweave.training.settings import TrainingSettings

    if steps is None and minutes is None:
        steps = DEFAULT_STEPS
    settings = TrainingSettings(
        output, steps, minutes, learning_rate, device=device, seed=seed, resume=resume, overwrite=overwrite
    )
    require_models("Training")
    from trackweave.models.reid.network import SmallNetwork
    from trackweave.training.loop import train
    from trackweave.training.reid.crops import read_crops
    from trackweave.training.reid.task import ReidTask

    def make_task(chosen: "torch.device") -> ReidTask:
        network = SmallNetwork(backbone, stages, (height, width))
        training, kept_back = read_crops(data, network.size, held_out)
        typer.echo(f"training on {training}; holding out {kept_back}", err=True)
        network.trunk.start_from("random" if resume else start)
        return ReidTask(network, training, kept_back, batch_size, chosen)

    options.print_outcome(output, train(make_task, settings))
