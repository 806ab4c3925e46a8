"""What the readers of JSON and XML share: parsing, naming what is malformed, and collecting boxes one at a time."""

import json
import math
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from trackweave.core.errors import InputError
from trackweave.io.box_table import BoxTable
from trackweave.io.formats.classes import number_names
from trackweave.io.formats.text import open_text

MAX_INTERPOLATED = 10_000_000  # boxes in a video, which a few key frames can ask for
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OverflowError)


def load_json(path: Path) -> Any:
    with open_text(path) as file:
        text = file.read()
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None


def load_xml(path: Path) -> ElementTree.Element:
    try:
        return ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not valid XML: {error}") from None


@contextmanager
def naming_faults(place: str) -> Iterator[None]:
    """Turn a missing key or a value of the wrong form into a message that starts with `place`."""
    try:
        yield
    except InputError:
        raise
    except MALFORMED as error:
        raise InputError(f"{place}: {fault(error)}.") from None


def fault(error: Exception) -> str:
    return f"the key {error} is missing" if isinstance(error, KeyError) else f"a value has the wrong form ({error})"


class Collector:
    """The boxes of one video, whose ids may be text and whose classes are names."""

    def __init__(self, source: Path, line_name: str) -> None:
        self._source, self._line_name = str(source), line_name
        self._rows = array("d")
        self._tracks: dict[str, int] = {}
        self._labels: dict[str, int] = {}
        self._interpolated = 0

    def add(self, line: int, frame: float, track: object, box: Sequence[float], score: float, label: str) -> None:
        track_index = -1 if track is None else self._tracks.setdefault(str(track), len(self._tracks))
        x1, y1, x2, y2 = box
        label_index = self._labels.setdefault(label, len(self._labels))
        self._rows.extend((line, frame, track_index, x1, y1, x2, y2, score, label_index))

    def between(self, frames: range, start: Sequence[float], end: Sequence[float]) -> Iterator[tuple[int, list[float]]]:
        """The frames after a key frame at `frames.start`, on the way to one at `frames.stop`, with their shapes.

        A shape is four numbers and an angle in degrees, which turns the shorter way.
        """
        self._interpolated += len(frames)
        if self._interpolated > MAX_INTERPOLATED:
            raise InputError(f"{self._source}: its key frames span more than the limit of {MAX_INTERPOLATED:,} boxes.")
        changes = [after - before for before, after in zip(start, end, strict=True)]
        changes[4] = (changes[4] + 180) % 360 - 180
        for frame in frames[1:]:
            share = (frame - frames.start) / (frames.stop - frames.start)
            yield frame, [value + share * change for value, change in zip(start, changes, strict=True)]

    @property
    def labels(self) -> list[str]:
        return list(self._labels)

    def table(self, first_frame: int, known: Mapping[int, str], **rest: Any) -> BoxTable:
        """Ids that are all whole numbers stay as they are. Others are numbered from 1, as they first appear."""
        rows = np.frombuffer(self._rows).reshape(-1, 9)
        numeric = all(track.isdecimal() and len(track) < 16 for track in self._tracks)
        ids = [int(track) for track in self._tracks] if numeric else []
        if len(set(ids)) < len(self._tracks):
            ids = list(range(1, len(self._tracks) + 1))
        classes, names = number_names(self.labels, known)
        return BoxTable.from_columns(
            rows[:, 1],
            np.array([*ids, -1])[rows[:, 2].astype(np.intp)],
            np.column_stack([rows[:, 3:8], classes[rows[:, 8].astype(np.intp)]]),
            rows[:, 0].astype(np.int64),
            first_frame,
            class_names=names,
            source=self._source,
            line_name=self._line_name,
            **rest,
        )


def upright(box: Sequence[float], degrees: float, pivot: tuple[float, float]) -> Sequence[float]:
    """The upright box around one that is turned clockwise about a point."""
    if not degrees % 360:
        return box
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    corners = [(x - pivot[0], y - pivot[1]) for x in (box[0], box[2]) for y in (box[1], box[3])]
    xs = [pivot[0] + x * cos - y * sin for x, y in corners]
    ys = [pivot[1] + x * sin + y * cos for x, y in corners]
    return min(xs), min(ys), max(xs), max(ys)
