"""Labelled images, as training holds them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trackweave.core.errors import InputError
from trackweave.io import sources
from trackweave.io.frames import opencv
from trackweave.io.images import read_image
from trackweave.models.placement import resize

SPARE_RESOLUTION = 1.75  # how far augmentation zooms in


class ImageLabels(NamedTuple):
    boxes: np.ndarray
    """(N, 4) corners."""
    classes: np.ndarray
    """(N,) class numbers, or `IGNORED`."""


@dataclass(frozen=True, eq=False)
class Example:
    """An image with its objects. Pixels stay on disk or compressed, so that large sets fit in memory."""

    picture: Path | bytes
    truth: ImageLabels
    in_pixels: bool = True
    """Otherwise the boxes are shares of the image's width and height."""

    @classmethod
    def of_frame(cls, image: np.ndarray, truth: ImageLabels, size: int) -> "Example":
        encoded = opencv().imencode(".jpg", _shrink(image, size))[1].tobytes()
        return cls(encoded, ImageLabels(truth.boxes / extent(image), truth.classes), in_pixels=False)

    def read(self, size: int) -> tuple[np.ndarray, ImageLabels]:
        """Return the image, with no more detail than a network of input `size` can use, and the boxes in its pixels."""
        if isinstance(self.picture, Path):
            image = read_image(self.picture)
        else:
            image = opencv().imdecode(np.frombuffer(self.picture, np.uint8), opencv().IMREAD_COLOR)
        shares = self.truth.boxes / extent(image) if self.in_pixels else self.truth.boxes
        image = _shrink(image, size)
        return image, ImageLabels(shares.clip(0, 1) * extent(image), self.truth.classes)


@dataclass(frozen=True)
class Collection:
    """The examples of one clip, in order, or of one set of photos, with its own numbering of classes."""

    origin: str
    examples: Sequence[Example]
    class_names: Mapping[int, str]
    is_clip: bool = False


def spread_frames(clip: sources.Clip, count: int) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the numbers and images of at most `count` frames, evenly spread over a clip."""
    if clip.footage is None or clip.live:
        raise InputError(f"{clip.origin} has no recorded video or images to train on.")
    length = clip.length or sum(1 for _ in clip.frames(pixels=False))
    chosen = set(np.linspace(1, length, min(count, length)).round().astype(int).tolist())
    return (
        (frame.number, frame.image) for frame in clip.frames() if frame.image is not None and frame.number in chosen
    )


def extent(image: np.ndarray) -> np.ndarray:
    """Width, height, width, height."""
    return np.tile(image.shape[1::-1], 2)


def _shrink(image: np.ndarray, size: int) -> np.ndarray:
    height, width = image.shape[:2]
    ratio = SPARE_RESOLUTION * size / np.sqrt(width * height)
    return resize(image, (max(1, round(width * ratio)), max(1, round(height * ratio)))) if ratio < 0.99 else image
