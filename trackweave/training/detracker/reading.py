"""Reads labelled sequences, their masks and labelled stills into memory."""

import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from trackweave.core.errors import InputError
from trackweave.io import sources
from trackweave.io.boxes import read_boxes
from trackweave.io.formats.classes import name_key
from trackweave.io.frames import opencv
from trackweave.models.centernet.targets import IGNORED
from trackweave.models.placement import resize
from trackweave.training.detection.examples import extent
from trackweave.training.detection.labels import read_labelled

PICTURE_SIZE = (768, 448)
CUTOUT_SIDE = 128
MOST_PICTURES = 12_000  # a megabyte each, on the training device
HELD_OUT = 10  # one still in this many, and that share of the end of each sequence
LEAST_VISIBLE = 0.15


@dataclass(frozen=True, eq=False)
class TrainingShot:
    picture: np.ndarray
    aspect: float
    boxes: np.ndarray  # from −1 to 1 across the picture
    ids: np.ndarray
    classes: np.ndarray

    @classmethod
    def of(cls, image: np.ndarray, shares: np.ndarray, ids: np.ndarray, classes: np.ndarray) -> "TrainingShot":
        """`shares` are boxes as shares of the image's width and height."""
        return cls(resize(image, PICTURE_SIZE), image.shape[1] / image.shape[0], 2 * shares - 1, ids, classes)


@dataclass(frozen=True, eq=False)
class Cutout:
    picture: np.ndarray  # BGRA, stretched to a square
    size: tuple[int, int]

    @classmethod
    def of(cls, image: np.ndarray, mask: np.ndarray) -> "Cutout":
        x, y, width, height = opencv().boundingRect(mask.view(np.uint8))
        crop = np.s_[y : y + height, x : x + width]
        picture = np.dstack([image[crop], mask[crop] * np.uint8(255)])
        return cls(resize(picture, (CUTOUT_SIDE, CUTOUT_SIDE)), (width, height))

    @classmethod
    def blob(cls, seed: int) -> "Cutout":
        x, y = np.meshgrid(*[np.linspace(-1, 1, CUTOUT_SIDE)] * 2)
        lobes = np.random.default_rng(seed).normal(0, 0.08, (2, 5, 1, 1))
        angles = np.arange(2, 7)[:, None, None] * np.arctan2(y, x)
        radius = 0.6 + (lobes[0] * np.cos(angles) + lobes[1] * np.sin(angles)).sum(axis=0)
        return cls.of(np.zeros((*x.shape, 3), np.uint8), np.hypot(x, y) < radius.clip(0.1))

    def outline(self, directions: int = 24) -> np.ndarray:
        """The object's furthest point in each direction, as x + iy from −1 to 1."""
        opacity = self.picture[::2, ::2, 3]
        y, x = (np.argwhere(opacity >= opacity.max() // 2).T + 0.5) * 2 / len(opacity) - 1
        angles = np.linspace(0, 2 * np.pi, directions, endpoint=False)[:, None]
        return (x + 1j * y)[(x * np.cos(angles) + y * np.sin(angles)).argmax(axis=1)].astype(np.complex64)


@dataclass
class Material:
    """A run is a sequence's shots in order, or a lone still."""

    runs: list[list[TrainingShot]] = field(default_factory=list)
    held_out: list[list[TrainingShot]] = field(default_factory=list)
    cutouts: list[list[Cutout]] = field(default_factory=list)

    def __str__(self) -> str:
        stills = sum(len(run) == 1 for run in self.runs)
        frames = sum(map(len, self.runs)) - stills
        return f"{frames} frames of sequences, {stills} stills and {sum(map(len, self.cutouts))} cut-outs"


def read_material(paths: Sequence[Path], class_names: Sequence[str]) -> Material:
    """Read labelled sequences, folders of them, and sets of labelled photos. `class_names` are the detector's."""
    material = Material()
    for path in paths:
        if any(path.glob("gt/gt.txt")) or any(path.glob("*/gt/gt.txt")):
            for sequence in sources.open_source(path):
                _add_sequence(material, sequence, class_names)
        else:
            for index, shot in enumerate(_stills(path, class_names), start=1):
                (material.runs if index % HELD_OUT else material.held_out).append([shot])
                _check_room(material, path)
    if not material.runs or not material.held_out:
        raise InputError(f"Training needs at least {HELD_OUT} stills or frames, since one in {HELD_OUT} is held out.")
    return material


def _stills(path: Path, class_names: Sequence[str]) -> Iterator[TrainingShot]:
    (photos,) = read_labelled(path, PICTURE_SIZE[1], frames=0)
    for example in photos.examples:
        image, (boxes, classes) = example.read(PICTURE_SIZE[1])
        classes = _detector_classes(classes, photos.class_names, class_names)
        yield TrainingShot.of(image, boxes / extent(image), np.arange(len(boxes)), classes)


def _detector_classes(classes: np.ndarray, names: Mapping[int, str], known: Sequence[str]) -> np.ndarray:
    """Renumber classes as the detector does. Objects of other classes are tracked, but not to be detected."""
    numbers = {name_key(name): number for number, name in enumerate(known)}
    return np.array([numbers.get(name_key(names.get(label, "")), IGNORED) for label in classes.tolist()], int)


def _check_room(material: Material, source: object, pending: int = 0) -> None:
    if sum(map(len, material.runs)) + pending > MOST_PICTURES:
        raise InputError(f"{source} takes the data past {MOST_PICTURES:,} pictures, which is all that a run can hold.")


def _add_sequence(material: Material, sequence: sources.Clip, class_names: Sequence[str]) -> None:
    if sequence.truth is None or sequence.footage is None:
        raise InputError(f"{sequence.origin}: a sequence to train on needs both its frames and gt/gt.txt.")
    labels = read_boxes(sequence.truth, image_size=sequence.size)
    labels = labels.select(labels.flags & (True if labels.visibility is None else ~_hidden(labels.visibility)))
    classes = _detector_classes(labels.classes, labels.class_names or {1: "person"}, class_names)
    shots, cutouts = [], defaultdict(list)
    with ExitStack() as stack:
        masks = open_masks(sequence, stack)
        for frame in sequence.frames():
            assert frame.image is not None
            rows = labels.rows_at(frame.number)
            shots.append(
                TrainingShot.of(frame.image, labels.boxes[rows] / extent(frame.image), labels.ids[rows], classes[rows])
            )
            _check_room(material, sequence.origin, len(shots))
            for identity, mask in masks_at(masks, frame.number, frame.image):
                cutouts[identity].append(Cutout.of(frame.image, mask))
    end = len(shots) - len(shots) // HELD_OUT
    material.runs += [shots[:end]] if shots[:end] else []
    material.held_out += [shots[end:]] if shots[end:] else []
    material.cutouts += [run[:end] for run in cutouts.values()]


def _hidden(visibility: np.ndarray) -> np.ndarray:
    return (visibility >= 0) & (visibility < LEAST_VISIBLE)  # −1 stands for unknown


def open_masks(sequence: sources.Clip, stack: ExitStack) -> zipfile.ZipFile | None:
    if sequence.folder is None or not (path := sequence.folder / "masks.zip").is_file():
        return None
    try:
        return stack.enter_context(zipfile.ZipFile(path))
    except zipfile.BadZipFile as error:
        raise InputError(f"{path} is cut off, or is not a zip archive.") from error


def masks_at(masks: zipfile.ZipFile | None, number: int, image: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each object's mask in one frame, from a palette or grey PNG whose values are ids."""
    name = f"{number:06}.png"
    if masks is None or name not in masks.NameToInfo:
        return
    try:
        ids = np.asarray(Image.open(BytesIO(masks.read(name))).getchannel(0))
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"{masks.filename}: {name} is damaged.") from error
    if ids.shape != image.shape[:2]:
        raise InputError(f"{masks.filename}: {name} must hold one id for each pixel of the frame.")
    for identity in np.flatnonzero(np.bincount(ids.ravel())[1:] >= 100) + 1:
        yield int(identity), ids == identity
