"""What stages are shown of a frame when they are asked to explain it, and what they answer."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from trackweave.core.data.detections import INDEX
from trackweave.core.data.frame import Frame


@dataclass(frozen=True)
class Candidate:
    """A track and a detection that a round might have matched."""

    track: int | None
    """Its id; None for a track that has none."""
    detection: int
    """Its index among the frame's detections, from 0."""
    score: float
    terms: dict[str, float | None]
    """Each cost before its weight; None where it had no opinion."""
    total: float | None
    """None if the pair was refused outright."""
    matched: bool
    outcome: str
    setting: str | None
    """The setting that decided, as `--set` takes it."""


@dataclass(frozen=True)
class Decision:
    """What one stage did about the track."""

    stage: str
    text: str
    setting: str | None = None
    candidates: list[Candidate] = field(default_factory=list)


class Moment(NamedTuple):
    """The core's record of every track, its prediction, and every detection's fate."""

    tracks: np.ndarray
    predicted: np.ndarray
    fates: np.ndarray

    @classmethod
    def of(cls, frame: Frame) -> "Moment":
        fates = frame.detections.fates.copy() if hasattr(frame, "detections") else np.empty(0, np.int8)
        return cls(frame.tracks.rows.copy(), frame.tracks.predicted.copy(), fates)


class Turn(NamedTuple):
    """One stage's call. Rows keep their places within a frame, and births are appended."""

    stage: Any
    call: str
    """`run` or `observe`."""
    before: Moment
    after: Moment
    noted: Any
    """What the stage's `take_notes` returned."""


@dataclass
class Notes:
    """All that happened in the frame. A stage is asked later, with its `state` put back as the frame left it."""

    frame: Frame
    turns: list[Turn] = field(default_factory=list)
    shown: frozenset[int] = frozenset()
    """The serials of the tracks that the tracker reported."""
    ids: dict[int, int] = field(default_factory=dict)
    """The id that each serial has in the result."""
    born: dict[int, int] = field(default_factory=dict)
    """The frame in which each serial was born."""

    @property
    def tracks(self) -> np.ndarray:
        return self.turns[-1].after.tracks

    def id_of(self, row: int) -> int | None:
        return self.ids.get(int(self.tracks[row]["serial"]))

    def name_of(self, row: int) -> str:
        return f"track {self.id_of(row)}" if self.id_of(row) else "a track with no id"

    def index_of(self, detection: int) -> int:
        return int(self.frame.detections.rows[detection, INDEX])


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
