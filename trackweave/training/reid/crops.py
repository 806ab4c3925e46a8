"""Labelled crops, read from Market-style folders or cut from labelled sequences and photos."""

import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trackweave.core.errors import InputError
from trackweave.io import sources
from trackweave.io.boxes import read_boxes
from trackweave.io.frames import opencv
from trackweave.io.images import IMAGE_SUFFIXES, list_folder, read_image
from trackweave.models.centernet.targets import IGNORED
from trackweave.models.reid.crops import cut_crops
from trackweave.training.detection.labels import read_photos
from trackweave.training.detracker.reading import masks_at, open_masks

CROPS_PER_SECOND = 6  # of a track; neighbouring frames are nearly the same
LEAST_VISIBILITY = 0.5
LEAST_SIDE = 24  # of an object in a photo, in pixels
PHOTO_SIZE = 512
MARKET_NAME = re.compile(r"(-?\d+)_c(\d+)", re.IGNORECASE)


class Crop(NamedTuple):
    pixels: np.ndarray
    mask: np.ndarray | None
    identity: Hashable
    camera: Hashable
    view: Hashable  # finding an identity again within one view is too easy to count


@dataclass(frozen=True)
class Crops:
    """RGBA crops of one size, each with the numbers of its identity, camera, view and source.

    The fourth channel is the object's mask, or 255 all over where there is none.
    """

    pixels: np.ndarray
    identities: np.ndarray
    cameras: np.ndarray
    views: np.ndarray
    sources: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Crops":
        return Crops(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def __str__(self) -> str:
        return f"{len(self.pixels)} crops of {len(np.unique(self.identities))} identities"


def read_crops(
    folders: Sequence[Path], size: tuple[int, int], held_out: float, photos: Sequence[Path] = ()
) -> tuple[Crops, Crops]:
    """Return the crops to train on, and those of a share of the first source's identities, which are kept back."""
    found = [list(_read_source(source, size)) for source in folders]
    for source, crops in zip(folders, found, strict=True):
        if not crops:
            raise InputError(f"{source} holds neither labelled sequences nor images of identities.")
    found += [list(_read_photos(source, size)) for source in photos]
    labels = [[(number, label) for label in (*crop[2:], None)] for number, crops in enumerate(found) for crop in crops]
    unmasked = np.full(size, 255, np.uint8)
    pixels = [
        np.dstack([crop.pixels, unmasked if crop.mask is None else crop.mask]) for crops in found for crop in crops
    ]
    everything = Crops(np.stack(pixels), *map(_numbered, zip(*labels, strict=True)))
    first = everything[np.arange(len(found[0]))]
    identity_of_view = np.unique(np.stack([first.identities, first.views]), axis=1)[0]
    testable = np.flatnonzero(np.bincount(identity_of_view) > 1)
    count = max(2, round(held_out * len(testable)))
    if len(testable) < count or everything.identities.max() + 1 < count + 2:
        raise InputError(f"{folders[0]} has too few identities: 4 are needed, each seen more than once.")
    # The same identities are kept back whatever the run's seed, so that runs can be compared.
    kept_back = np.isin(everything.identities, np.random.default_rng(0).permutation(testable)[:count])
    return everything[~kept_back], everything[kept_back]


def _numbered(labels: Sequence[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels])


def _read_source(source: Path, size: tuple[int, int]) -> Iterator[Crop]:
    if not source.is_dir():
        raise InputError(f"{source} is not a folder.")
    if not any((folder / "gt" / "gt.txt").is_file() for folder in (source, *list_folder(source))):
        return _read_images(source, size)
    return (crop for sequence in sources.open_source(source) for crop in _read_sequence(sequence, size))


def _read_sequence(sequence: sources.Clip, size: tuple[int, int]) -> Iterator[Crop]:
    """Cut out the labels that count and are mostly in sight. The two halves of a track are its two views."""
    if sequence.truth is None or sequence.footage is None:
        raise InputError(f"{sequence.origin} needs both gt/gt.txt and its video or images.")
    labels = read_boxes(sequence.truth, image_size=sequence.size)
    usable = labels.flags & (labels.ids >= 0) & (labels.boxes[:, 2:] > labels.boxes[:, :2]).all(axis=1)
    if labels.visibility is not None:  # a negative one means unknown
        usable &= (labels.visibility >= LEAST_VISIBILITY) | (labels.visibility < 0)
    labels = labels.select(usable & ((labels.frames - 1) % max(1, round(sequence.fps / CROPS_PER_SECOND)) == 0))
    middles = {identity: np.median(labels.frames[labels.ids == identity]) for identity in set(labels.ids.tolist())}
    with ExitStack() as stack:
        archive = open_masks(sequence, stack)
        for frame in sequence.frames():
            assert frame.image is not None
            rows = labels.rows_at(frame.number)
            boxes, ids = labels.boxes[rows], labels.ids[rows].tolist()
            masks = dict(masks_at(archive, frame.number, frame.image)) if ids else {}
            for pixels, box, identity in zip(cut_crops(frame.image, boxes, size), boxes, ids, strict=True):
                mask = _cut_mask(masks[identity], box, size) if identity in masks else None
                yield Crop(pixels, mask, (sequence.name, identity), sequence.name, frame.number > middles[identity])


def _cut_mask(mask: np.ndarray, box: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cut_crops(np.dstack([mask * np.uint8(255)] * 3), box[None], size)[0, ..., 0]


def _read_photos(path: Path, size: tuple[int, int]) -> Iterator[Crop]:
    """Each labelled object is an identity that is seen once."""
    for number, example in enumerate(read_photos(path).examples):
        image, (boxes, classes) = example.read(PHOTO_SIZE)
        usable = (classes != IGNORED) & ((boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= LEAST_SIDE)
        for index, pixels in enumerate(cut_crops(image, boxes[usable], size)):
            yield Crop(pixels, None, (number, index), number, None)


def _read_images(folder: Path, size: tuple[int, int]) -> Iterator[Crop]:
    """A name such as `0002_c1s1_000451_03.jpg` gives identity and camera. Otherwise the folder is the identity."""
    if (folder / "bounding_box_train").is_dir():  # the whole Market-1501 download: leave its test people alone
        folder /= "bounding_box_train"
    cv2 = opencv()
    for path in sorted(folder.rglob("*")):
        if path.suffix.lower() not in IMAGE_SUFFIXES or path.name.startswith("."):
            continue
        named = MARKET_NAME.match(path.name)
        if named and int(named[1]) < 0:  # Market's label for junk
            continue
        pixels = cv2.cvtColor(cv2.resize(read_image(path), size[::-1], interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2RGB)
        if named:
            yield Crop(pixels, None, int(named[1]), int(named[2]), int(named[2]))
        else:
            yield Crop(pixels, None, path.parent.name, None, path)
