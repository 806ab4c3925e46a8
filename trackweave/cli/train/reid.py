"""`trackweave train reid`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trackweave.cli.train import options

if TYPE_CHECKING:
    import torch

DEFAULT_STEPS = 8000
COLOUR = 0.6
WITH_COLOUR, WITHOUT_COLOUR = (64, 32, 128), (96, 48, 256)  # height, width and dimensions
DETAIL = 2  # crops are held at this multiple of their size, so that moving them does not blur them


def reid(
    data: Annotated[list[Path], typer.Argument(help="Folders of identities' crops, or of labelled sequences.")],
    output: options.Output,
    photos: Annotated[
        list[Path] | None, typer.Option(help="Photos with COCO or YOLO labels, whose objects are learnt too.")
    ] = None,
    teacher: Annotated[
        str | None, typer.Option(help="A model to learn from as well, such as facebook/dinov2-small.")
    ] = None,
    identity_weight: Annotated[float, typer.Option(min=0, help="At 0, only the teacher is learnt from.")] = 1.0,
    steps: options.Steps = None,
    minutes: options.Minutes = None,
    batch_size: options.BatchSize = 64,
    learning_rate: options.LearningRate = 1e-3,
    backbone: Annotated[str, typer.Option(help="One of timm's ResNets.")] = "resnet18.tv_in1k",
    stages: Annotated[int, typer.Option(min=1, max=4, help="How many of its stages to keep.")] = 3,
    height: Annotated[int | None, typer.Option(min=32, max=512, help="Of a crop: 64, or 96 without colour.")] = None,
    width: Annotated[int | None, typer.Option(min=32, max=512, help="Of a crop: 32, or 48 without colour.")] = None,
    dimensions: Annotated[
        int | None, typer.Option(min=8, max=2048, help="How many values are learnt: 128, or 256 without colour.")
    ] = None,
    colour: Annotated[
        float | None,
        typer.Option(min=0, max=0.95, help="The share of a colour histogram, of 125 more values, in a cosine: 0.6."),
    ] = None,
    held_out: Annotated[
        float, typer.Option(min=0, max=0.9, help="The share of the first folder's identities kept back for scoring.")
    ] = 0.15,
    start: Annotated[
        str, typer.Option(help="The first weights: imagenet (downloaded), random, re-id weights or a ResNet's file.")
    ] = "imagenet",
    device: options.Device = "auto",
    seed: options.Seed = 0,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a re-identification network, for 8000 steps unless told otherwise."""
    from trackweave.core.errors import InputError
    from trackweave.models import require_models
    from trackweave.training.settings import TrainingSettings

    if not identity_weight and not teacher:
        raise InputError("With --identity-weight 0 there is nothing to learn from. Add a --teacher.")
    if steps is None and minutes is None:
        steps = DEFAULT_STEPS
    settings = TrainingSettings(
        output, steps, minutes, learning_rate, device=device, seed=seed, resume=resume, overwrite=overwrite
    )
    require_models("Training")
    from trackweave.models.reid.network import SmallNetwork, start_from
    from trackweave.training.checkpoints import has_part
    from trackweave.training.loop import train
    from trackweave.training.reid.crops import read_crops
    from trackweave.training.reid.task import ReidTask
    from trackweave.training.reid.teacher import teacher_vectors

    if colour is None:
        colour = 0.0 if resume and not has_part(settings.checkpoint, ReidTask.kind, "network.segment") else COLOUR
    usual_height, usual_width, usual_dimensions = WITH_COLOUR if colour else WITHOUT_COLOUR
    size = height or usual_height, width or usual_width

    def make_task(chosen: "torch.device") -> ReidTask:
        network = SmallNetwork(backbone, stages, size, dimensions or usual_dimensions, colour)
        training, kept_back = read_crops(data, (DETAIL * size[0], DETAIL * size[1]), held_out, photos or [])
        typer.echo(f"training on {training}; holding out {kept_back}", err=True)
        start_from(network, "random" if resume else start)
        if start != "random" and (
            colour or teacher
        ):  # a trained stem has little left to learn, and its gradient is dear
            network.trunk.conv1.requires_grad_(False)
            network.trunk.bn1.requires_grad_(False)
        taught = teacher_vectors(teacher, training.pixels, device, output) if teacher else None
        return ReidTask(network, training, kept_back, batch_size, chosen, taught, identity_weight)

    options.print_outcome(output, train(make_task, settings))
