"""What `Tracker.update` returns."""

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from trackweave.core.data import interop
from trackweave.core.data.detections import Detections, Fate
from trackweave.core.data.fields import Blocks, TrackFields
from trackweave.core.data.shapes import is_shape

COLUMNS = ("x1", "y1", "x2", "y2", "id", "score", "class", "detection")

# Columns of a result's details: a reported row has its filtered box and the next three, a living track the last two.
VELOCITY, FIELD_BLOCK, FIELD_ROW, LIVING_ID, CHANGE = 4, 6, 7, 8, 9
DETAILS = 10
REIDENTIFIED = "reidentified"

_FATE_NAMES = np.array([fate.name.lower() for fate in Fate])


class Change(IntEnum):
    NONE = 0
    STARTED = 1
    LOST = 2
    FOUND = 3
    ENDED = 4


class _KindAndId(NamedTuple):
    kind: str
    id: int


class Event(_KindAndId):
    """Something that happened to a track: it `started`, was `lost`, was `found` or `ended`, or what analysis saw.

    It is the pair `(kind, id)`. Whatever else was given, as in `Event("crossed", 7, direction="in")`, is in `details`.
    """

    details: dict[str, Any]

    def __new__(cls, kind: str, id: int, **details: Any) -> "Event":
        event = super().__new__(cls, kind, int(id))
        event.details = details
        return event

    def __repr__(self) -> str:
        more = "".join(f", {name}={value!r}" for name, value in self.details.items())
        return f"Event(kind={self.kind!r}, id={self.id}{more})"


class Tracks:
    """The tracks reported for one frame. As an array it is (M, 8), with `COLUMNS`. Later frames never change it."""

    __slots__ = ("_added", "_blocks", "_details", "_detections", "_fields", "_names", "_rows", "number", "time")

    def __init__(
        self,
        rows: np.ndarray,
        details: np.ndarray | None = None,
        detections: Detections | None = None,
        number: int = 0,
        time: float = 0.0,
        blocks: Blocks | None = None,
        class_names: dict[int, str] | None = None,
    ) -> None:
        self._rows, self._details, self._detections, self._blocks = rows, details, detections, blocks
        self._names = class_names
        self.number = number
        """The frame's number."""
        self.time = time
        """Seconds since the first frame."""
        self._fields: TrackFields | None = None
        self._added: tuple[Event, ...] = ()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self._rows if dtype is None and not copy else np.asarray(self._rows, dtype, copy=copy)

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
    def class_names(self) -> dict[int, str]:
        """Names by class number, as far as the tracker knows them."""
        return self._names or {}

    @property
    def detection_indices(self) -> np.ndarray:
        """For each track, its row in the detections that were passed, or -1."""
        return self._rows[:, 7].astype(np.int64)

    @property
    def filtered_boxes(self) -> np.ndarray:
        """(M, 4): the motion stage's estimates."""
        return self.boxes if self._details is None else self._details[: len(self), :4]

    @property
    def velocities(self) -> np.ndarray:
        """(M, 2): the smoothed motion of each centre in a second, less the camera's where that is followed."""
        return self._detail(slice(VELOCITY, VELOCITY + 2))

    @property
    def fields(self) -> TrackFields:
        """Each field with a row for each track: that of its last detection, or what an analysis stage added."""
        if self._fields is None:
            keys, rows = self._detail(slice(FIELD_BLOCK, FIELD_ROW + 1)).astype(np.int64).T
            self._fields = TrackFields(self._blocks or {}, keys, rows)
            if "oriented" in self._fields and is_shape("oriented", self._fields["oriented"]):
                self._fields["oriented"] = self._carried(self._fields["oriented"].astype(np.float64))
        return self._fields

    def _carried(self, oriented: np.ndarray) -> np.ndarray:
        """A rotated box is the track's box, so without a detection it moves on as the upright one does."""
        unseen = (self._rows[:, 7] < 0) & np.isfinite(oriented[:, 0])
        unit = 1.0 if self._detections is None or self._detections.unit is None else self._detections.unit[:2]
        oriented[unseen, :2] = (self.boxes[unseen, :2] + self.boxes[unseen, 2:]) / 2 * unit
        return oriented

    def _detail(self, columns: slice) -> np.ndarray:
        return (np.zeros((len(self), DETAILS)) if self._details is None else self._details)[: len(self), columns]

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
    def changes(self) -> np.ndarray:
        """(K, 2): the tracks' own `events` for kernels, as an id and a `Change`, which is `NONE` for most rows."""
        return np.empty((0, 2)) if self._details is None else self._details[:, LIVING_ID:]

    @property
    def events(self) -> list[Event]:
        """The tracks that started, were lost, were found again or ended in this frame, by id; then other events."""
        if self._details is None:
            return list(self._added)
        changes = self._details[self._details[:, CHANGE] > 0, LIVING_ID:].astype(np.int64).tolist()
        return [*(Event(Change(change).name.lower(), track) for track, change in sorted(changes)), *self._added]

    @property
    def corrections(self) -> Sequence[Event]:
        """Its `reidentified` events: the track that `was` one id has been the object `id`, `since` that frame."""
        return self._added and [event for event in self._added if event.kind == REIDENTIFIED]

    def add_events(self, events: Iterable[Event]) -> None:
        self._added += tuple(events)

    def to_pandas(self) -> Any:
        """A `pandas.DataFrame` with `COLUMNS`."""
        import pandas

        return pandas.DataFrame(self._rows, columns=COLUMNS).astype({"id": int, "class": int, "detection": int})

    def to_supervision(self) -> Any:
        """A `supervision.Detections` with `tracker_id`, masks, and in its `data` class names and all other fields."""
        return interop.to_supervision(self)

    def to_ultralytics(self, image: Any = None) -> Any:
        """Ultralytics' `Results` with ids and shapes. `plot()` draws on `image`, an array or a result; or on black."""
        return interop.to_ultralytics(self, image)
