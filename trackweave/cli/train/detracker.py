"""`trackweave train detracker`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trackweave.cli.train import options

if TYPE_CHECKING:
    import torch

DEFAULT_STEPS = 4000


def detracker(
    data: Annotated[
        list[Path], typer.Argument(help="Labelled sequences, folders of them, and sets of labelled photos.")
    ],
    output: options.Output,
    steps: options.Steps = None,
    minutes: options.Minutes = None,
    batch_size: Annotated[int, typer.Option(min=3, help="Clips of three frames in a step.")] = 8,
    learning_rate: options.LearningRate = 1e-3,
    detector: Annotated[str, typer.Option(help="The CenterNet weights whose backbone the heads read.")] = "person",
    freeze_backbone: Annotated[
        bool, typer.Option(help="Leave that CenterNet as it is, or train it too and write it to OUTPUT-centernet.")
    ] = True,
    start: Annotated[
        str, typer.Option(help="The heads' first weights: untrained, detracker, or a file.")
    ] = "untrained",
    device: options.Device = "auto",
    seed: options.Seed = 0,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Train DETracker's flow, patch and memory networks, for 4000 steps unless told otherwise."""
    from trackweave.core.errors import InputError
    from trackweave.models import require_models
    from trackweave.training.settings import TrainingSettings

    if steps is None and minutes is None:
        steps = DEFAULT_STEPS
    settings = TrainingSettings(
        output,
        steps,
        minutes,
        learning_rate,
        weight_decay=0.01,
        max_gradient_norm=2.0,
        device=device,
        seed=seed,
        resume=resume,
        overwrite=overwrite,
    )
    require_models("Training")
    from trackweave.models.centernet.weights import load_centernet
    from trackweave.training.detracker.reading import read_material
    from trackweave.training.detracker.task import DETrackerTask, detector_path, first_heads
    from trackweave.training.loop import train

    if not freeze_backbone and not (overwrite or resume) and detector_path(output).exists():
        raise InputError(f"{detector_path(output)} exists. Choose another name, or add --overwrite.")

    def make_task(chosen: "torch.device") -> DETrackerTask:
        network = load_centernet(detector)
        heads = first_heads(start, network)
        material = read_material(data, network.class_names)
        typer.echo(f"training on {material}", err=True)
        return DETrackerTask(heads, network, material, chosen, batch_size, joint=not freeze_backbone)

    options.print_outcome(output, train(make_task, settings))
