"""A run that takes notes on one of its frames."""

from collections.abc import Callable
from copy import copy, deepcopy
from typing import Any

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.table import State
from trackweave.core.data.tracks import Event
from trackweave.core.runtime.assembly import Call
from trackweave.core.runtime.stage import Phase, Stage
from trackweave.core.runtime.trace import Moment, Notes, Turn
from trackweave.io.frames import SourceFrame
from trackweave.io.sources import Clip
from trackweave.running.run import Run, Tracked
from trackweave.running.settings import Settings

RECENT_SECONDS = 3


class TracedRun(Run):
    """Tracks as `track` does, keeping the notes of one frame and the dates of each track's life."""

    def __init__(
        self, sequence: Clip, settings: Settings, number: int, prepare: Callable[[Run], None] | None = None
    ) -> None:
        super().__init__(sequence, settings, prepare=prepare)
        self.notes: Notes | None = None
        self.ids: dict[int, int] = {}
        self.born: dict[int, int] = {}
        self.ended: dict[int, int] = {}
        """These three are by serial; the last two give frame numbers."""
        self.last_expected: dict[int, np.ndarray] = {}
        """The last predicted box of each track that ended shortly before the chosen frame, by serial."""
        self.corrections: list[tuple[int, Event]] = []
        """Each `reidentified` event with its frame. Those after the chosen frame leave `ids` as they are."""
        self.learned: dict[str, dict[str, Any]] = {}
        self._chosen = number
        self._states: dict[Stage, dict[str, Any]] = {}
        self._serials: dict[int, dict[int, int]] = {}  # by frame and detection, to find tracks after post-processing
        self.tracker.watch(self._wrap)

    def step(self, source: SourceFrame, frame: Frame) -> Tracked:
        source, tracks = super().step(source, frame)
        table = frame.tracks
        named = table.ids > 0
        if not self.offline:
            ids = dict(zip(table.serials[named].tolist(), table.ids[named].tolist(), strict=True))
            self.ids.update(ids if frame.number <= self._chosen else {key: ids[key] for key in ids.keys() - self.ids})
            self.corrections += [(frame.number, event) for event in tracks.corrections]
        if self.notes and frame.number == self._chosen:
            self.notes.shown = frozenset(table.serials[np.isin(table.ids, tracks.ids)].tolist())
            self._states = {turn.stage: deepcopy(turn.stage.state) for turn in self.notes.turns}
            self.learned = self.tracker.learned
        return source, tracks

    def rewind(self) -> None:
        """Put the stages back as the chosen frame left them, so that they can explain it."""
        for stage, state in self._states.items():
            stage.state = state

    def learn_final_ids(self, number: int, rows: Any) -> None:
        """Note which tracks post-processing made these rows from. The frames nearest to the chosen one count."""
        serials = self._serials.get(number, {})
        for final_id, detection in zip(rows.ids.tolist(), rows.detection_indices.tolist(), strict=True):
            if detection in serials and (number <= self._chosen or serials[detection] not in self.ids):
                self.ids[serials[detection]] = final_id

    def _wrap(self, stage: Stage, name: str, call: Call) -> Call:
        def watched(frame: Frame) -> None:
            if frame.number == self._chosen:
                self._take_notes(stage, name, call, frame)
            else:
                call(frame)
            if (stage.phase, name) == (Phase.DECIDE, "run"):
                self._keep_dates(frame)

        return watched

    def _take_notes(self, stage: Stage, name: str, call: Call, frame: Frame) -> None:
        notes = self.notes = self.notes or Notes(frame, ids=self.ids, born=self.born)
        noted, before = stage.take_notes(frame) if name == "run" else None, Moment.of(frame)
        call(frame)
        notes.turns.append(Turn(stage, name, before, Moment.of(frame), noted))
        notes.frame = copy(frame)
        notes.frame.tracks = deepcopy(frame.tracks)  # the table itself goes on changing

    def _keep_dates(self, frame: Frame) -> None:
        table = frame.tracks
        self.born |= dict.fromkeys(table.serials[table.born].tolist(), frame.number)
        ended = table.states == State.ENDED
        self.ended |= dict.fromkeys(table.serials[ended].tolist(), frame.number)
        if 0 < self._chosen - frame.number <= RECENT_SECONDS * self.sequence.fps:
            self.last_expected.update(zip(table.serials[ended].tolist(), table.predicted[ended], strict=True))
        if self.offline:
            found = table.detections >= 0
            indices = frame.detections.indices[table.detections[found]]
            self._serials[frame.number] = dict(zip(indices.tolist(), table.serials[found].tolist(), strict=True))
