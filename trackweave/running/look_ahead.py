"""Holds a file's rows back a little, so that those between two detections can learn from the later one."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from trackweave.core.data.corrections import corrected
from trackweave.core.data.frame import Frame
from trackweave.core.data.table import SEEN_AT, State
from trackweave.core.data.tracks import DETAILS, FIELD_BLOCK, FIELD_ROW, LIVING_ID, VELOCITY, Change, Event, Tracks
from trackweave.core.runtime.tracker import Tracker
from trackweave.io.frames import SourceFrame
from trackweave.running.held_rows import ROW, correct, fill, hide_vanished, rows_of

MOST_PIXELS = 200_000_000  # of the frames held: 96 at 1080p, 24 at 4K


class _Held(NamedTuple):
    source: SourceFrame
    frame: Frame
    tracks: Tracks


class LookAhead:
    """Takes each frame as it is tracked, and gives it back `frames` later. Events and analysis follow the final rows.

    With `images`, the frames keep their pixels.
    """

    def __init__(self, tracker: Tracker, frames: float, images: bool) -> None:
        tracker.analyses_in_step = False
        self._tracker, self._frames, self._images = tracker, int(frames), images
        self._follower: Any = next(iter(tracker.assembly.of_kind("follower")), None)
        self._held: deque[_Held] = deque()
        self._rows = np.empty(0, ROW)
        self._pictures: deque[Any] = deque(maxlen=self._frames + 1)  # since the last detection
        self._detected_at = 0.0
        self._scene_start = 0  # the count of the first frame after the last cut
        self._present: set[int] = set()
        self._lost: set[int] = set()
        self._late: list[Event] = []
        self._last = 0, 0.0  # the number and time of the last frame given back

    def take(self, source: SourceFrame, frame: Frame, tracks: Tracks) -> None:
        follower = self._follower if frame.image is not None else None
        if follower and follower.is_cut(frame):
            self._scene_start = frame.count
            self._pictures.clear()
        if frame.image is not None:
            self._frames = min(self._frames, MOST_PIXELS // (frame.image.size // 3))
        if follower:
            self._pictures.append((frame.count, frame.clock, follower.picture(frame)))
        if tracks.corrections:
            self._correct_ids(frame, tracks.corrections)
        now = rows_of(frame, tracks, follower)
        if frame.detected:
            self._revise(frame, now)
        self._rows = np.concatenate([self._rows, now])
        frame.memo, frame.image = {}, source.image if self._images else None
        source.image = frame.image
        self._held.append(_Held(source, frame, tracks))

    def _correct_ids(self, frame: Frame, events: Sequence[Event]) -> None:
        """Held rows take the right ids. The events are only for rows that have been given back, and go out next."""
        numbers = np.array([held.frame.number for held in self._held] + [frame.number])
        oldest = frame.count - len(self._held)
        self._rows["id"], kept = corrected(numbers[self._rows["count"] - oldest], self._rows["id"], events)
        self._rows = self._rows[kept]
        known = self._present | self._lost
        self._late += [
            event for event in events if event.details["since"] < numbers[0] and event.details["was"] in known
        ]

    def _revise(self, frame: Frame, now: np.ndarray) -> None:
        table, midway = frame.tracks, (self._detected_at + frame.clock) / 2
        born = now[(table.hits == 1) & (table.recent[:, 0, SEEN_AT] == frame.clock)]
        rows = self._rows[self._rows["count"].searchsorted(self._scene_start) :]
        correct(rows, now, frame, self._tracker.context.fps)
        fill(rows, now, frame, midway, self._frames)
        hide_vanished(rows, now, midway)
        earlier = np.concatenate([self._rows, *self._traced_back(born, midway)])
        self._rows, self._detected_at = earlier[earlier["count"].argsort(kind="stable")], frame.clock
        while len(self._pictures) > 1:
            self._pictures.popleft()

    def _traced_back(self, born: np.ndarray, midway: float) -> Iterator[np.ndarray]:
        """Rows for new tracks before their first detection. For all we know, they appeared midway since the last."""
        oldest = self._held[0].frame.count if self._held else np.inf
        recent = [entry for entry in self._pictures if entry[1] > midway and entry[0] >= oldest]
        if not (len(born) and recent):
            return
        path = self._follower.carry(born["box"].copy(), [picture for *_, picture in recent], backwards=True)
        for (count, clock, _), (boxes, in_view) in zip(recent[-2::-1], path, strict=True):
            rows = born.copy()
            rows["count"], rows["clock"], rows["box"], rows["filtered"] = count, clock, boxes, boxes
            rows["detection"] = -1
            yield rows[in_view]

    def ready(self) -> Iterator[tuple[SourceFrame, Tracks]]:
        """The frames that have waited long enough. The newest always stays, as it may be the last."""
        while len(self._held) > max(self._frames, 1):
            yield self._release()

    def rest(self) -> Iterator[tuple[SourceFrame, Tracks]]:
        """All that are left. The last one ends the tracks."""
        while self._held:
            source, tracks = self._release()
            if not self._held:
                tracks.add_events(self.close())
            yield source, tracks

    def close(self) -> list[Event]:
        """End the tracks of the frames that were given back. Returns their events, and what analysis makes of them."""
        endings = [Event("ended", track) for track in sorted(self._present | self._lost)]
        self._present, self._lost = set(), set()
        return self._tracker.analyses.close(endings, *self._last)

    def _release(self) -> tuple[SourceFrame, Tracks]:
        source, frame, first = self._held[0]
        rows, self._rows = np.split(self._rows, [self._rows["count"].searchsorted(frame.count, side="right")])
        rows = rows[rows["shown"]]
        changes = self._changes(rows["id"][rows["state"] != State.LOST], first.changes)
        details = np.zeros((max(len(rows), len(changes)), DETAILS))
        details[: len(changes), LIVING_ID:] = changes

        own, unit = details[: len(rows)], np.ones(4) if frame.detections.unit is None else frame.detections.unit
        own[:, :4], own[:, VELOCITY : VELOCITY + 2] = rows["filtered"] / unit, rows["velocity"] / unit[:2]
        is_detected = rows["detection"] >= 0
        own[:, FIELD_BLOCK] = np.where(is_detected, 0, rows["shown_in"])
        own[:, FIELD_ROW] = np.where(is_detected, rows["detection"], rows["shown_as"])
        blocks: dict[int, Any] = {0: frame.given_fields}
        blocks |= {count: self._held[count - frame.count].tracks.fields for count in set(rows["shown_in"].tolist())}

        table = np.column_stack([rows["box"] / unit, *(rows[name] for name in ("id", "score", "label", "detection"))])
        tracks = Tracks(table, details, frame.detections, first.number, first.time, blocks, first.class_names)
        tracks.add_events(self._late)
        self._late = []
        self._held.popleft()
        self._last = tracks.number, tracks.time
        self._tracker.analyses.analyse(frame, tracks)
        return source, tracks

    def _changes(self, ids: np.ndarray, first_changes: np.ndarray) -> np.ndarray:
        """Tracks start, are lost and are found as the final rows come and go. They end when the tracker said."""
        present, ended = set(ids.tolist()), set(first_changes[first_changes[:, 1] == Change.ENDED, 0].tolist())
        ended = (ended & (self._present | self._lost)) - present  # corrected rows may drop an id, or prolong it
        changes = {track: Change.FOUND if track in self._lost else Change.STARTED for track in present - self._present}
        changes |= dict.fromkeys(self._present - present, Change.LOST) | dict.fromkeys(ended, Change.ENDED)
        self._present, self._lost = present, (self._lost | self._present) - present - ended
        return np.reshape(list(changes.items()), (-1, 2))
