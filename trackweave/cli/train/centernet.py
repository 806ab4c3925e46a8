"""`trackweave train centernet`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trackweave.cli.train import options
from trackweave.core.errors import InputError

if TYPE_CHECKING:
    import torch

DEFAULT_MINUTES = 10.0
LABELLED_FRAMES, TEACHER_FRAMES = 1000, 100


def centernet(
    data: Annotated[
        list[Path], typer.Argument(help="COCO JSON, YOLO folders or sequence folders; with --teacher, any footage.")
    ],
    output: options.Output,
    classes: Annotated[str, typer.Option(help="The classes to learn, such as person,dog. Default: all.")] = "",
    names: Annotated[str, typer.Option(help="Class names in order, or 'coco', for labels that bring none.")] = "",
    teacher: Annotated[str | None, typer.Option(help="A detector that labels the footage, such as hub.")] = None,
    teacher_set: Annotated[
        list[str] | None, typer.Option(help="One of the teacher's parameters, such as model=NAME. May be repeated.")
    ] = None,
    teacher_score: Annotated[float, typer.Option(min=0.01, max=1, help="The score that makes a label.")] = 0.5,
    frames: Annotated[
        int | None,
        typer.Option(min=2, help=f"Frames taken from each clip: {LABELLED_FRAMES}, or {TEACHER_FRAMES} for a teacher."),
    ] = None,
    paste: Annotated[Path | None, typer.Option(help="Folders of transparent cut-outs, each named for a class.")] = None,
    held_out: Annotated[float, typer.Option(min=0.001, max=0.9, help="The share kept back for scoring.")] = 0.15,
    start: Annotated[
        str, typer.Option(help="First weights: person (shipped), a CenterNet file, imagenet (downloaded) or random.")
    ] = "person",
    backbone: Annotated[
        str | None, typer.Option(help="With imagenet or random: resnet18-short, dla34 or one of timm's ResNets.")
    ] = None,
    size: Annotated[
        int | None, typer.Option(min=32, max=2048, help="Images are scaled to about size² pixels. Default: 384.")
    ] = None,
    frozen_stages: Annotated[int, typer.Option(min=0, max=4, help="Pretrained backbone stages left as they are.")] = 2,
    steps: options.Steps = None,
    minutes: options.Minutes = None,
    batch_size: options.BatchSize = 8,
    learning_rate: options.LearningRate = 1e-3,
    workers: Annotated[
        int | None, typer.Option(min=0, help="Processes that prepare images. Default: none on a CPU, else up to 12.")
    ] = None,
    device: options.Device = "auto",
    seed: options.Seed = 0,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a CenterNet detector from labels or from a teacher, for 10 minutes unless told otherwise."""
    from trackweave.models import require_models
    from trackweave.training.settings import TrainingSettings

    if steps is None and minutes is None:
        minutes = DEFAULT_MINUTES
    if teacher_set and not teacher:
        raise InputError("--teacher-set needs a teacher. Add --teacher hub.")
    settings = TrainingSettings(
        output, steps, minutes, learning_rate, device=device, seed=seed, resume=resume, overwrite=overwrite
    )
    require_models("Training")
    from trackweave.io.sources import open_source
    from trackweave.models.coco_classes import COCO_CLASSES
    from trackweave.training.detection.cutouts import read_cutouts
    from trackweave.training.detection.labels import read_labelled
    from trackweave.training.detection.lessons import plan_lessons
    from trackweave.training.detection.task import CenterNetTask, first_network
    from trackweave.training.loop import train

    def make_task(chosen: "torch.device") -> CenterNetTask:
        network = first_network(start, backbone, size)
        if teacher:
            from trackweave.training.detection.teacher import Teacher, make_detector

            footage = [open_source(path) for path in data]
            detector = make_detector(teacher, teacher_set or [], str(chosen))
            labeller = Teacher(detector, _listed(classes), teacher_score, output.with_suffix(".labels.jsonl"))
            sets = [
                [labeller.label(clip, network.backbone.size, frames or TEACHER_FRAMES) for clip in clips]
                for clips in footage
            ]
        else:
            known = COCO_CLASSES if names.strip().lower() == "coco" else _listed(names)
            sets = [read_labelled(path, network.backbone.size, frames or LABELLED_FRAMES, known) for path in data]
        lessons = plan_lessons(sets, _listed(classes), held_out)
        typer.echo(lessons, err=True)
        spare_cores = 0 if chosen.type == "cpu" else min(12, (os.cpu_count() or 1) - 1)
        return CenterNetTask(
            network.with_classes(lessons.class_names),
            lessons,
            chosen,
            cutouts=read_cutouts(paste, lessons.class_names) if paste else (),
            batch_size=batch_size,
            workers=spare_cores if workers is None else workers,
            frozen_stages=frozen_stages,
            pretrained=start != "random",
        )

    options.print_outcome(output, train(make_task, settings))


def _listed(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
