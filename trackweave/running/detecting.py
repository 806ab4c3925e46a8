"""Where a run's detections come from: a file, or a detector that works outside the tracker, in batches."""

import glob
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from trackweave.core.errors import InputError, PluginError, TrackweaveError
from trackweave.core.recipe.resolve import Recipe
from trackweave.core.runtime.kinds import Detector
from trackweave.io.boxes import BoxTable, detect_format, read_boxes
from trackweave.io.frames import SourceFrame
from trackweave.io.images import Images, list_folder
from trackweave.io.sources import Clip, holds_boxes
from trackweave.running.settings import Settings

BATCH_SIZE = 4  # for a detector that states no `batch_size`

Found = tuple[SourceFrame, np.ndarray | None, bool]
"""A frame, its detections if they are known yet, and whether it is one to detect in."""


def with_detections(sequence: Clip, settings: Settings) -> Clip:
    """The sequence with the file of detections that these settings choose for it, or none."""
    detector = settings.recipe.of_kind("detector")[0]
    reads_file = detector.use == "file"
    if path := settings.detections or (reads_file and detector.parameters["path"]):
        found = _locate(Path(path).expanduser(), sequence)
        if found.is_dir() and not settings.detections_format and _holds_other_boxes(found):
            raise InputError(f"{found} holds neither {sequence.name}.txt, for {sequence.origin}, nor YOLO labels")
        return replace(sequence, detections=found)
    return replace(sequence, detections=None) if settings.own_detector and not reads_file else sequence


def _locate(path: Path, sequence: Clip) -> Path:
    files = sorted(filter(holds_boxes, path.glob(f"{glob.escape(sequence.name)}.*")))
    named = [*(file for file in files if file.stem == sequence.name), path / sequence.name]
    inside = [sequence.folder / path] if sequence.folder else []
    if found := next(filter(Path.exists, [*named, path, *inside]), None):
        return found
    raise InputError(f"there are no detections at {' or '.join(map(str, dict.fromkeys([path, *inside])))}")


def _holds_other_boxes(folder: Path) -> bool:
    """Whether a folder that would be read as YOLO labels has only files of another format."""
    files = (file for file in list_folder(folder) if holds_boxes(file) and file.name != "classes.txt")
    formats = (detect_format(file) for file in files if file.stat().st_size)
    return next(formats, "yolo") != "yolo" and "yolo" not in formats


def doubts(table: BoxTable, settings: Settings) -> Iterator[str]:
    """Say why a run on a file of detections may not have given what was asked for."""
    detector = settings.recipe.of_kind("detector")[0]
    if settings.detector_changes and detector.use != "file":
        yield (
            f"{', '.join(settings.detector_changes)} had no effect, because the detections came from a file. "
            f"To run the detector instead, pass --detector {detector.use}."
        )
    present = {number: table.class_names.get(number, str(number)) for number in np.unique(table.classes).tolist()}
    wanted = [str(name).strip().lower() for name in detector.parameters["classes"]]
    if not present:
        yield f"{table.source} holds no detections"
    elif wanted and not any(n < 0 or str(n) in wanted or name.lower() in wanted for n, name in present.items()):
        yield f"{table.source} has no {' or '.join(wanted)}. Its classes are {', '.join(present.values())[:200]}."


def read_detections(path: Path, sequence: Clip, settings: Settings) -> BoxTable:
    images = sequence.footage.files if isinstance(sequence.footage, Images) else ()
    return read_boxes(
        path,
        settings.detections_format,
        first_frame=settings.first_frame,
        image_size=sequence.size,
        image_names={number: image.name for number, image in enumerate(images, 1)},
        sequence=sequence.name,
    )


def stands_alone(recipe: Recipe) -> bool:
    """Whether the detector needs nothing but the image, so that it can serve several trackers."""
    spec = recipe.of_kind("detector")[0]
    return spec.plugin.needs == ("image",) and not spec.inputs and spec.plugin.observe is Detector.observe


def batches(recipe: Recipe) -> bool:
    """Whether the detector has a batched call of its own, which also says that it keeps nothing between frames."""
    return stands_alone(recipe) and recipe.of_kind("detector")[0].plugin.detect_batch is not Detector.detect_batch


def batch_size(detector: Detector) -> int:
    return getattr(detector, "batch_size", None) or BATCH_SIZE


def detect_in_batches(detector: Detector, frames: Iterator[Found]) -> Iterator[list[Found]]:
    while batch := list(islice(frames, batch_size(detector))):
        yield detect_together(detector, batch)


def detect_together(detector: Detector, batch: list[Found]) -> list[Found]:
    images: list[Any] = [frame.image for frame, _, detect in batch if detect]
    try:
        results = list(detector.detect_batch(images)) if images else []
        if len(results) != len(images):
            raise ValueError(f"{len(images)} images gave {len(results)} results")
    except TrackweaveError:
        raise
    except Exception as error:
        where = f"stage '{detector.name}' ({type(detector).__module__})"
        raise PluginError(f"{where} failed on frame {batch[0][0].number}: {type(error).__name__}: {error}") from error
    return [(frame, results.pop(0) if detect else None, detect) for frame, _, detect in batch]
