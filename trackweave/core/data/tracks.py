"""What `Tracker.update` returns."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from trackweave.core.data.detections import Detections, Fate

COLUMNS = ("x1", "y1", "x2", "y2", "id", "score", "class", "detection")

_FATE_NAMES = np.array([fate.name.lower() for fate in Fate])


class Change(IntEnum):
    NONE = 0
    STARTED = 1
    LOST = 2
    FOUND = 3
    ENDED = 4


class Event(NamedTuple):
    kind: str
    """`started`, `lost`, `found` or `ended`."""
    id: int


class Tracks:
    """The tracks reported for one frame. As an array it is (M, 8), with `COLUMNS`. Later frames never change it."""

    __slots__ = ("_details", "_detections", "_rows")

    def __init__(self, rows: np.ndarray, details: np.ndarray | None = None, detections: Detections | None = None):
        """`details` holds the filtered box of each reported row, then the id and `Change` of each living track."""
        self._rows, self._details, self._detections = rows, details, detections

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self._rows, dtype, copy=copy)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter(self._rows)

    def __getitem__(self, key: Any) -> np.ndarray:
        return self._rows[key]

    def __repr__(self) -> str:
        return f"Tracks({', '.join(COLUMNS)}:\n{np.array2string(self._rows, precision=2, suppress_small=True)})"

    @property
    def shape(self) -> tuple[int, ...]:
        return self._rows.shape

    @property
    def boxes(self) -> np.ndarray:
        """(M, 4): the boxes that the recipe reports (`lifecycle.report_box`)."""
        return self._rows[:, :4]

    @property
    def ids(self) -> np.ndarray:
        return self._rows[:, 4].astype(np.int64)

    @property
    def scores(self) -> np.ndarray:
        return self._rows[:, 5]

    @property
    def classes(self) -> np.ndarray:
        return self._rows[:, 6].astype(np.int64)

    @property
    def detection_indices(self) -> np.ndarray:
        """For each track, its row in the detections that were passed, or -1."""
        return self._rows[:, 7].astype(np.int64)

    @property
    def filtered_boxes(self) -> np.ndarray:
        """(M, 4): the motion stage's estimates."""
        return self.boxes if self._details is None else self._details[: len(self), :4]

    @property
    def detected_boxes(self) -> np.ndarray:
        """(M, 4): the detector's own boxes; NaN for a track that has no detection in this frame."""
        boxes = np.full((len(self), 4), np.nan)
        if self._detections is not None:
            indices = self.detection_indices
            rows = np.searchsorted(self._detections.indices, indices[indices >= 0])
            boxes[indices >= 0] = self._detections.boxes[rows]
        return boxes

    @property
    def fates(self) -> np.ndarray:
        """For each detection passed: `matched`, `born`, `tentative`, `too_weak`, `suppressed` or `invalid`."""
        if self._detections is None:
            return _FATE_NAMES[:0]
        fates = self._detections.fates
        if self._detections.given_fates is not None:
            fates = self._detections.given_fates.copy()
            fates[self._detections.indices] = self._detections.fates
        return _FATE_NAMES[fates]

    @property
    def events(self) -> list[Event]:
        """The tracks that started, were lost, were found again or ended in this frame, by id."""
        changes = [] if self._details is None else sorted(self._details[:, 4:].astype(np.int64).tolist())
        return [Event(Change(change).name.lower(), track) for track, change in changes if change]

    def to_pandas(self) -> Any:
        """A `pandas.DataFrame` with `COLUMNS`."""
        import pandas

        return pandas.DataFrame(self._rows, columns=COLUMNS).astype({"id": int, "class": int, "detection": int})

    def to_supervision(self) -> Any:
        """A `supervision.Detections` with `tracker_id`, and `detection_index` in its `data`."""
        import supervision

        return supervision.Detections(
            xyxy=self.boxes.copy(),
            confidence=self.scores.copy(),
            class_id=self.classes,
            tracker_id=self.ids,
            data={"detection_index": self.detection_indices},
        )
