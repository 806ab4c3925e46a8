"""A run that takes notes on one of its frames."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from trackweave.core.data.detections import INDEX
from trackweave.core.data.frame import Frame
from trackweave.core.data.table import State
from trackweave.core.runtime.assembly import Step
from trackweave.core.runtime.stage import Stage
from trackweave.explaining.costs import Costs, matches_by_cost, weigh
from trackweave.io import frames
from trackweave.io.sources import Clip
from trackweave.running.run import Run, Tracked
from trackweave.running.settings import Settings

RECENT_SECONDS = 3


class Moment(NamedTuple):
    """The core's record of every track, and every detection's fate."""

    tracks: np.ndarray
    fates: np.ndarray


class Turn(NamedTuple):
    """One stage's call. Rows keep their places within a frame, and births are appended."""

    stage: Any
    phase: str
    before: Moment
    after: Moment
    costs: Costs | None


@dataclass
class Notes:
    """All that happened in the chosen frame."""

    frame: Frame
    turns: list[Turn] = field(default_factory=list)
    predicted: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))
    shown: frozenset[int] = frozenset()
    """The serials of the tracks that the tracker reported."""
    ids: dict[int, int] = field(default_factory=dict)
    """The id that each serial has in the result."""

    @property
    def tracks(self) -> np.ndarray:
        return self.turns[-1].after.tracks

    def id_of(self, row: int) -> int | None:
        return self.ids.get(int(self.tracks[row]["serial"]))

    def name_of(self, row: int) -> str:
        return f"track {self.id_of(row)}" if self.id_of(row) else "a track with no id"

    def index_of(self, detection: int) -> int:
        return int(self.frame.detections.rows[detection, INDEX])


class Witness(Run):
    """Tracks as `track` does, keeping the notes of one frame and the dates of each track's life."""

    def __init__(self, sequence: Clip, settings: Settings, number: int) -> None:
        super().__init__(sequence, settings)
        self.notes: Notes | None = None
        self.ids: dict[int, int] = {}
        self.born: dict[int, int] = {}
        self.ended: dict[int, int] = {}
        """These three are by serial; the last two give frame numbers."""
        self.last_expected: dict[int, np.ndarray] = {}
        """The last predicted box of each track that ended shortly before the chosen frame, by serial."""
        self._chosen, self._current = number, 0
        self._serials: dict[int, dict[int, int]] = {}  # by frame and detection, to find tracks after post-processing
        self.tracker.watch(self._wrap)

    def step(self, frame: frames.SourceFrame, *arguments: Any, **options: Any) -> Tracked:
        self._current = frame.number
        frame, tracks = super().step(frame, *arguments, **options)
        table = self._table
        named = table.ids > 0
        if not self.offline:
            self.ids.update(zip(table.serials[named].tolist(), table.ids[named].tolist(), strict=True))
        if self.notes and frame.number == self._chosen:
            self.notes.shown = frozenset(table.serials[np.isin(table.ids, tracks.ids)].tolist())
        return frame, tracks

    def learn_final_ids(self, number: int, rows: Any) -> None:
        """Note which tracks post-processing made these rows from. The frames nearest to the chosen one count."""
        serials = self._serials.get(number, {})
        for final_id, detection in zip(rows.ids.tolist(), rows.detection_indices.tolist(), strict=True):
            if detection in serials and (number <= self._chosen or serials[detection] not in self.ids):
                self.ids[serials[detection]] = final_id

    def _wrap(self, stage: Stage, phase: str, step: Step) -> Step:
        def watched(frame: Frame) -> None:
            if self._current == self._chosen and stage.kind not in ("detector", "camera"):
                self._take_notes(stage, phase, step, frame)
            else:
                step(frame)
            if (stage.kind, phase) == ("lifecycle", "run"):
                self._keep_dates(frame)

        return watched

    def _take_notes(self, stage: Stage, phase: str, step: Step, frame: Frame) -> None:
        notes = self.notes = self.notes or Notes(frame, ids=self.ids)
        costs = weigh(stage, frame) if phase == "run" and matches_by_cost(stage) else None
        before = deepcopy(Moment(frame.tracks.rows, frame.detections.fates))
        step(frame)
        notes.turns.append(
            Turn(stage, phase, before, deepcopy(Moment(frame.tracks.rows, frame.detections.fates)), costs)
        )
        if (stage.kind, phase) == ("motion", "run"):
            notes.predicted = frame.tracks.predicted.copy()

    def _keep_dates(self, frame: Frame) -> None:
        table = self._table = frame.tracks
        self.born |= dict.fromkeys(table.serials[table.born].tolist(), self._current)
        ended = table.states == State.ENDED
        self.ended |= dict.fromkeys(table.serials[ended].tolist(), self._current)
        if 0 < self._chosen - self._current <= RECENT_SECONDS * self.sequence.fps:
            self.last_expected.update(zip(table.serials[ended].tolist(), table.predicted[ended], strict=True))
        if self.offline:
            found = table.detections >= 0
            indices = frame.detections.indices[table.detections[found]]
            self._serials[self._current] = dict(zip(indices.tolist(), table.serials[found].tolist(), strict=True))
