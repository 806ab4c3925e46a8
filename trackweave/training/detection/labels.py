"""Reading labelled data: COCO JSON, YOLO text and sequence folders."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from trackweave.core.errors import InputError
from trackweave.io import sources
from trackweave.io.boxes import BoxTable, read_boxes
from trackweave.io.formats.classes import find_class_names
from trackweave.io.images import IMAGE_SUFFIXES, list_folder
from trackweave.models.centernet.targets import IGNORED
from trackweave.training.detection.examples import Collection, Example, ImageLabels, spread_frames

LEAST_VISIBLE = 0.25
MOT_OCCLUDERS = (9, 10, 11)  # pillars and the like, which MOTChallenge labels only to work out visibility
NOTHING = ImageLabels(np.zeros((0, 4)), np.zeros(0, int))


def read_labelled(path: Path, size: int, frames: int, names: Sequence[str] = ()) -> list[Collection]:
    """Read a COCO file, a folder of photos or any sequence folders. `names` are for labels that bring none."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir() and any((folder / "gt" / "gt.txt").is_file() for folder in [path, *list_folder(path)]):
        return [read_clip(clip, size, frames, names) for clip in sources.open_source(path)]
    return [read_photos(path, names)]


def read_photos(path: Path, names: Sequence[str] = ()) -> Collection:
    """Read a COCO file, a YOLO data set's folder or its YAML file, or a folder that holds one COCO file."""
    if path.suffix.lower() == ".json":
        return _read_coco(path)
    folder = path.parent if path.suffix.lower() in (".yaml", ".yml") else path
    if folder.is_dir():
        found = (file for file in folder.rglob("*") if file.suffix.lower() in IMAGE_SUFFIXES)
        labels = {image: _yolo_label(image) for image in sorted(found) if not image.name.startswith(".")}
        if any(labels.values()):
            return _read_yolo(path, folder, labels, names)
        if len(files := [*folder.glob("*.json"), *folder.glob("annotations/*.json")]) == 1:
            return _read_coco(files[0])
        if files:
            raise InputError(f"{path} holds several JSON files. Name the one to use, such as {min(files)}.")
    raise InputError(
        f"{path} has no labels: no COCO JSON, no YOLO text and no gt/gt.txt. For unlabelled footage, add --teacher hub."
    )


def read_clip(
    clip: sources.Clip, size: int, frames: int, names: Sequence[str] = (), least_visible: float = LEAST_VISIBLE
) -> Collection:
    if clip.truth is None:
        raise InputError(f"{clip.origin} has no gt/gt.txt.")
    table = read_boxes(clip.truth, image_size=clip.size)
    if not table.class_names:
        table = table.select(table.flags | ~np.isin(table.classes, MOT_OCCLUDERS))
    class_names = table.class_names or dict(enumerate(names or ["person"], start=1))
    counts = table.flags if table.visibility is None else table.flags & ~(np.abs(table.visibility) < least_visible)
    truth = _truth(table, counts, unclassed=min(class_names))
    examples = [
        Example.of_frame(image, _rows(truth, table.rows_at(number)), size)
        for number, image in spread_frames(clip, frames)
        if number <= table.last_frame  # labelling often stops before the video does
    ]
    return Collection(clip.origin, examples, class_names, is_clip=True)


def _read_coco(path: Path) -> Collection:
    table = read_boxes(path, "coco")
    if not table.image_names:
        raise InputError(f"{path} lists no images, so it is not a COCO file of labels.")
    split = path.stem.removeprefix("instances_")
    folders = [root / inner for root in (path.parent, path.parent / "..") for inner in ("", "images", split)]
    folders += [folder / split for folder in folders if folder.name == "images"]
    truth, examples = _truth(table, table.flags), []
    for frame, name in table.image_names.items():
        image = next(filter(Path.is_file, (folder / name for folder in folders)), None)
        if image is None:
            raise InputError(f"{path} lists the image {name}, which is not beside it, in images/ or in {split}/.")
        examples.append(Example(image, _rows(truth, table.rows_at(frame))))
    return Collection(str(path), examples, table.class_names)


def _yolo_label(image: Path) -> Path | None:
    """The text file beside an image, or at the same place under `labels/` as the image is under `images/`."""
    parts = image.absolute().with_suffix(".txt").parts
    mirrored = [Path(*parts[:at], "labels", *parts[at + 1 :]) for at, part in enumerate(parts) if part == "images"]
    return next(filter(Path.is_file, [Path(*parts), *reversed(mirrored)]), None)


def _read_yolo(path: Path, folder: Path, labels: Mapping[Path, Path | None], names: Sequence[str]) -> Collection:
    listed = [path] if path.is_file() else sorted(folder.glob("*.y*ml"))
    class_names = (
        next(filter(None, map(_yaml_names, listed)), None)
        or find_class_names(folder)
        or find_class_names(next(filter(None, labels.values())).parent)
        or dict(enumerate(names))
    )
    examples = []
    for image, label in labels.items():  # an image without a label file is background
        table = read_boxes(label, "yolo", class_names=class_names) if label else None
        examples.append(Example(image, NOTHING if table is None else _truth(table, table.flags), in_pixels=False))
    return Collection(str(path), examples, class_names)


def _yaml_names(path: Path) -> dict[int, str]:
    from ruamel.yaml import YAML, YAMLError

    try:
        content = YAML(typ="safe").load(path)
        names = content.get("names", []) if isinstance(content, dict) else []
        return {int(key): str(name) for key, name in (names.items() if isinstance(names, dict) else enumerate(names))}
    except (YAMLError, TypeError, ValueError) as error:
        raise InputError(f"{path}: its `names` cannot be read: {error}") from None


def _truth(table: BoxTable, counts: np.ndarray, unclassed: int = 0) -> ImageLabels:
    if not (finite := np.isfinite(table.boxes).all(axis=1)).all():
        raise InputError(f"{table.place(int(finite.argmin()))}: this box is not made of finite numbers.")
    return ImageLabels(table.boxes, np.where(counts, np.where(table.classes < 0, unclassed, table.classes), IGNORED))


def _rows(truth: ImageLabels, rows: slice) -> ImageLabels:
    return ImageLabels(truth.boxes[rows], truth.classes[rows])
