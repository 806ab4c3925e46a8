"""Close-ups of the moments at which two variants part ways. Boxes are drawn by the page, over the pixels if any."""

import base64
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from trackweave.core.errors import TrackweaveError, TrackweaveWarning
from trackweave.evaluation.comparison import Row
from trackweave.io.box_table import BoxTable
from trackweave.io.frames import opencv
from trackweave.io.images import Images, read_image
from trackweave.io.sources import Clip
from trackweave.report.identities import Parting

SIDE = 200  # pixels
ZOOM_OUT = 1.7
MOST_BOXES = 20
JPEG_QUALITY = 80


class Mark(NamedTuple):
    """A track's box, in the close-up's pixels."""

    id: int
    x: float
    y: float
    width: float
    height: float


@dataclass
class CloseUp:
    frame: int
    window: np.ndarray
    """Left, top and side of a square, in the boxes' units."""
    marks: tuple[list[Mark], list[Mark]]
    """The baseline's tracks and the variant's. The object in question comes last, to be drawn on top."""
    jpeg: str | None = None
    """In base 64."""


@dataclass(frozen=True)
class Card:
    parting: Parting
    close_ups: list[CloseUp]

    @classmethod
    def of(cls, parting: Parting, baseline: Row, variant: Row) -> "Card":
        tables = [row.outcomes[parting.sequence.name].tracks for row in (baseline, variant)]
        close_ups = []
        for frame, *ids in zip(parting.frames, parting.baseline_ids, parting.variant_ids, strict=True):
            old, new = (table.select(table.rows_at(frame)) for table in tables)
            box = old.boxes[old.ids == ids[0]][0]
            side = ZOOM_OUT * max(box[2:] - box[:2])
            window = np.array([*(box[:2] + box[2:] - side) / 2, side])
            close_ups.append(CloseUp(frame, window, (_marks(old, ids[0], window), _marks(new, ids[1], window))))
        return cls(parting, close_ups)


def _marks(tracks: BoxTable, subject: int, window: np.ndarray) -> list[Mark]:
    boxes = (tracks.boxes - np.tile(window[:2], 2)) * (SIDE / window[2])
    remoteness = np.where(tracks.ids == subject, -1, np.abs(boxes - SIDE / 2).sum(axis=1))
    visible = np.flatnonzero((boxes[:, :2] < SIDE).all(axis=1) & (boxes[:, 2:] > 0).all(axis=1))
    rows = visible[remoteness[visible].argsort()][:MOST_BOXES][::-1]
    boxes[:, 2:] -= boxes[:, :2]
    return [Mark(int(tracks.ids[row]), *boxes[row].round(1).tolist()) for row in rows]


def add_pixels(cards: list[Card]) -> None:
    """Fill in the close-ups of every sequence that has footage, reading each once."""
    for name, sequence in {card.parting.sequence.name: card.parting.sequence for card in cards}.items():
        wanted = defaultdict(list)
        for close_up in (one for card in cards if card.parting.sequence.name == name for one in card.close_ups):
            wanted[close_up.frame].append(close_up)
        try:
            for number, image in _images(sequence, sorted(wanted)):
                for close_up in wanted[number]:
                    close_up.jpeg = _cut(image, close_up.window)
        except (TrackweaveError, OSError) as error:  # the comparison may never have needed the pixels
            warnings.warn(f"the report shows {name} without pixels: {error}", TrackweaveWarning, stacklevel=2)


def _images(sequence: Clip, numbers: list[int]) -> Iterator[tuple[int, np.ndarray]]:
    if isinstance(sequence.footage, Images):
        yield from ((number, read_image(sequence.footage.files[number - 1])) for number in numbers)
    elif sequence.footage is not None:
        for frame in islice(sequence.frames(), numbers[-1]):
            if frame.number in numbers and frame.image is not None:
                yield frame.number, frame.image


def _cut(image: np.ndarray, window: np.ndarray) -> str:
    cv2, (left, top, side) = opencv(), window
    are_fractions = side <= ZOOM_OUT and max(left, top) <= 1
    unit_x, unit_y = image.shape[1::-1] if are_fractions else (1, 1)
    # Warping samples without averaging, so it works at twice the size and is then shrunk.
    scale = 2 * SIDE / side
    warp = np.array([[scale / unit_x, 0, -scale * left], [0, scale / unit_y, -scale * top]])
    large = cv2.warpAffine(image, warp, (2 * SIDE, 2 * SIDE), borderValue=(46, 38, 32))
    small = cv2.resize(large, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    return base64.b64encode(cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]).decode()
