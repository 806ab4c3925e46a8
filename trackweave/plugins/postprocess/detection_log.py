"""A run's detections, kept so that they can be tracked again, in either direction."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from trackweave.core.data.detections import CLASS, INDEX, OWN_SCORE
from trackweave.core.data.fields import compressed, expanded
from trackweave.core.data.frame import Frame
from trackweave.core.runtime.tracker import Tracker
from trackweave.plugins.postprocess.paths import DETECTION, detection_keys

_COLUMNS = np.array([0, 1, 2, 3, OWN_SCORE, CLASS, INDEX])


class _Moment(NamedTuple):
    number: int
    clock: float
    detected: bool
    warp: np.ndarray | None
    fields: dict[str, Any]


class DetectionLog:
    """Add every frame, and only then read it."""

    def __init__(self) -> None:
        self._moments: list[_Moment] = []
        self._tables: list[np.ndarray] = []

    def add(self, frame: Frame, warp: np.ndarray | None, fields: Collection[str]) -> None:
        kept = compressed({name: frame.fields[name] for name in fields if name in frame.given_fields})
        self._moments.append(_Moment(frame.number, frame.clock, frame.detected, warp, kept))
        self._tables.append(frame.detections.rows.take(_COLUMNS, axis=1))

    @cached_property
    def table(self) -> np.ndarray:
        """(N, 7): the box, score, class and index of every detection, in frame order."""
        return np.concatenate(self._tables)

    @cached_property
    def frames(self) -> np.ndarray:
        return self.for_each_row(np.array([moment.number for moment in self._moments]))

    @property
    def field_names(self) -> tuple[str, ...]:
        return tuple({name for moment in self._moments for name in moment.fields})

    @cached_property
    def _bounds(self) -> np.ndarray:
        return np.cumsum([0, *map(len, self._tables)])

    @cached_property
    def _keys(self) -> np.ndarray:
        return detection_keys(self.frames, self.table[:, -1])

    def find(self, frames: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """The rows of `table` that hold these detections."""
        return self._keys.searchsorted(detection_keys(frames, indices))

    def __len__(self) -> int:
        return len(self._moments)

    def for_each_row(self, of_frames: np.ndarray) -> np.ndarray:
        """Spread a value for each frame over the rows of `table`."""
        return of_frames.repeat(np.diff(self._bounds))

    def track(self, tracker: Tracker, shown: np.ndarray, backwards: bool) -> tuple[np.ndarray, np.ndarray]:
        """Run a new tracker, as if the detector had skipped the frames outside a mask.

        Returns the rows of `table` that it reported, and its own rows for them.
        """
        table, bounds, places = np.ascontiguousarray(self.table[:, :-1]), self._bounds.tolist(), []
        for number, (place, clock, warp) in enumerate(self._in_order(backwards), 1):
            moment, detections, fields = self._moments[place], None, None
            if detect := bool(moment.detected and shown[place]):
                detections = table[bounds[place] : bounds[place + 1]]
                fields = expanded(moment.fields) if moment.fields else None
            tracker.step(tracker.accept(number, clock / tracker.context.fps, None, detections, fields, warp, detect))
            places.append(place)
        tracks = tracker.finish()
        tracks = tracks.select(tracks.rows[:, DETECTION] >= 0)
        return self._bounds[places][tracks.frames - 1] + tracks.rows[:, DETECTION].astype(np.int64), tracks.rows

    def _in_order(self, backwards: bool) -> Iterator[tuple[int, float, np.ndarray | None]]:
        """Each frame's place, its time, and the warp that leads into it."""
        if not backwards:
            yield from ((place, moment.clock, moment.warp) for place, moment in enumerate(self._moments))
            return
        for place in reversed(range(len(self._moments))):
            yield place, self._moments[-1].clock - self._moments[place].clock, self._warps_back.get(place)

    @cached_property
    def _warps_back(self) -> dict[int, np.ndarray]:
        """By place, the warp from the next frame."""
        warps = {place - 1: moment.warp for place, moment in enumerate(self._moments) if moment.warp is not None}
        matrices = np.array(list(warps.values())).reshape(-1, 2, 3)
        linear = np.linalg.pinv(matrices[:, :, :2])
        return dict(zip(warps, np.concatenate([linear, -linear @ matrices[:, :, 2:]], axis=2), strict=True))
