"""The options that every `train` command takes. They are the fields of `training.settings.Settings`."""

import json
from pathlib import Path
from typing import Annotated

import typer

Output = Annotated[Path, typer.Option("--output", "-o", help="The weights file to write (.safetensors).")]
Steps = Annotated[int | None, typer.Option(help="Stop after this many steps.")]
Minutes = Annotated[float | None, typer.Option(help="Stop after this many minutes; the schedule is fitted to them.")]
BatchSize = Annotated[int, typer.Option(min=1, help="Examples in a step.")]
LearningRate = Annotated[float, typer.Option(help="The highest learning rate of the schedule.")]
Start = Annotated[str, typer.Option(help="The backbone's first weights: imagenet (downloaded), random, or a file.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Seed = Annotated[int, typer.Option(min=0, help="Seeds the first weights, the order of the data and its augmentation.")]
Resume = Annotated[bool, typer.Option("--resume", help="Go on from the checkpoint beside the output.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an existing output or unfinished run.")]


def print_outcome(output: Path, scores: dict[str, float]) -> None:
    """Print a finished run's file and held-out scores as one line of JSON."""
    print(json.dumps({"weights": str(output), **{name: round(value, 3) for name, value in scores.items()}}))
