"""Everything that is known about the frame being tracked."""

from collections.abc import Callable, Collection
from math import inf
from operator import attrgetter, call
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from trackweave.core.data.bookkeeping import carry_observations, start_tracks
from trackweave.core.data.corrections import Correction
from trackweave.core.data.detections import Detections
from trackweave.core.data.fields import Arrays, DetectionFields
from trackweave.core.data.pairs import Pairs
from trackweave.core.data.table import State, TrackTable
from trackweave.core.errors import ContractError


class Reach(NamedTuple):
    """Which pairs count as close: those whose boxes overlap once every side has moved outwards."""

    share: float = 0.0
    """How far, as a share of the box's size."""
    margin: float = 0.0
    """How far beyond that, in the boxes' units."""
    last_seen: bool = False
    """Whether a track stands at its last observed box instead of its prediction."""


TOUCHING = Reach()
_WHOLE = int | np.integer


class Frame:
    """One frame's input, which stages fill in and share. A new one is made for each frame."""

    __slots__ = (
        "_detections", "_warp", "clock", "corrections", "count", "detected", "given_fields", "image", "memo",
        "min_score", "number", "observations", "plan", "running", "search_areas", "steps", "timestamp", "tracks",
        "waiting",
    )  # fmt: skip

    tracks: TrackTable
    """Absent while the frame is being perceived ahead of the tracker."""
    _detections: Detections
    if TYPE_CHECKING:
        detections: Detections
    else:  # kernels rely on their shape, so only the validator sets them. To leave one out, set its fate.
        detections = property(attrgetter("_detections"))
    plan: Any
    """The calls that are still to be made for this frame."""
    compute: Callable[..., Any] = call
    """`compute(function, *arguments)` calls the function. A `recordable` stage does all work on the frame's data so."""

    def __init__(self, number: int = 1, image: np.ndarray | None = None, timestamp: float | None = None) -> None:
        self.number = number
        """The source's number for it, from 1. Numbers skip where frames were dropped."""
        self.count = number
        """How many frames the tracker has stepped through, this one included."""
        self.timestamp = timestamp
        """The source's time for it in seconds, if there is one."""
        self.image = image
        """(H, W, 3) BGR uint8, if the caller passed one. Never write to it."""
        self.given_fields: Arrays = {}
        """`fields` before any rows were left out."""
        self._warp: np.ndarray | None = None
        self.detected = True
        """False when the detector did not run, which is no evidence that an object has gone."""
        self.steps = 1.0
        """Time since the last frame, in frames at the nominal rate."""
        self.clock = 0.0
        """The sum of all `steps` so far."""
        self.observations: tuple[Any, ...] = ()
        """The `Observations` that rounds have returned, for stages that want more than the table keeps."""
        self.corrections: tuple[Correction, ...] = ()
        self.waiting = 0b111
        """A bit for each `State` that may still have an unmatched track, so that a round can return early."""
        self.min_score = -inf
        """The lowest working score that any round takes."""
        self.search_areas: np.ndarray | None = None
        """(N, 4): where each track may be, if the motion stage says that it is more than the predicted box."""
        self.running: Collection[str] = ()
        """Names of the stages that run in this frame."""
        self.memo: dict[Any, Any] = {}
        """Results that stages share within this frame."""

    @property
    def fields(self) -> DetectionFields:
        """Named arrays with a row for each of `detections`. A stage may add one; it then reaches the result too."""
        detections = self.detections
        rows = None if detections.given_fates is None else detections.indices
        return DetectionFields(self.given_fields, detections.given, rows)

    @property
    def embeddings(self) -> np.ndarray | None:
        """The (N, D) field `embeddings`, if there is one."""
        return self.fields["embeddings"] if "embeddings" in self.given_fields else None

    def _set_warp(self, warp: np.ndarray | None) -> None:
        self._warp = None if warp is None else checked(warp, (2, 3), "the warp")

    warp = property(attrgetter("_warp"), _set_warp)
    """The (2, 3) affine warp from the last frame's pixels to this one's, if there is one."""

    def track_boxes(self, last_seen: bool = False) -> np.ndarray:
        return np.ascontiguousarray(self.tracks.last_boxes) if last_seen else self.tracks.predicted

    def close_pairs(self, reach: Reach = TOUCHING) -> Pairs:
        """All (track, detection) pairs within reach of each other, found once a frame, from `min_score` up."""
        pairs = self.memo.get(reach)
        if pairs is None:
            boxes = self.track_boxes(reach.last_seen)
            areas = boxes if reach.last_seen or self.search_areas is None else self.search_areas
            pairs = self.memo[reach] = self._search(boxes, areas, reach)
        return pairs

    def _search(self, boxes: np.ndarray, areas: np.ndarray, reach: Reach) -> Pairs:
        return Pairs.touching(boxes, areas, self._detections.rows, reach.share, reach.margin, self.min_score)

    def any_close_pairs(self) -> Pairs:
        """At least the pairs whose detection touches the prediction, from a search already made if there is one."""
        for key in self.memo:
            if type(key) is Reach and not key.last_seen:
                return self.memo[key]
        return self.close_pairs()

    def is_waiting(self, states: int) -> bool:
        """Whether a track in one of these states, each a bit, may still be unmatched."""
        return self.waiting & states != 0

    def move_camera(self, warp: np.ndarray) -> None:
        """Set `warp`, and carry the tracks' remembered boxes into this frame's pixels."""
        self.warp = warp
        if hasattr(self, "tracks"):  # else the tracker does so when the frame's turn comes
            carry_observations.call(self.tracks.rows, self._warp)

    def reidentify(self, row: int, id: int, since: int) -> None:
        """Say that an active track has been the object with this id, or with 0 a new one, since that frame's number.

        Call it after the lifecycle's turn. Ids move when the frame is reported. A track that has the id then ends,
        unless it is given another.
        """
        if self.tracks.states[row] != State.ACTIVE:
            raise ContractError("only an active track can be reidentified")
        self.corrections += (Correction(int(row), int(id), int(since)),)

    def start_tracks(self, count: int) -> None:
        """Add a track for each of the `count` detections that the lifecycle marked."""
        if count == 0:
            return
        self.search_areas = None  # the new tracks have none
        tracks, detections, first = self.tracks, self.detections, self.tracks.size
        if not isinstance(count, _WHOLE) or not 0 < count <= len(detections.rows):
            raise ContractError(f"the number of births must be returned, not {count!r}")
        serial = tracks.grow(count)
        started = start_tracks.call(
            tracks.rows, tracks.predicted, detections.rows, detections.fates, first, serial, self.clock
        )
        if started != count:
            tracks.states[first:] = State.ENDED
            raise ContractError(f"{count} births were announced, but {started} detections were marked")


def checked(values: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
    """A stage's output as a finite float64 array of the right shape."""
    array = np.ascontiguousarray(values, np.float64)
    if array.shape != shape:
        raise ContractError(f"{what} must have shape {shape}, not {array.shape}")
    if not np.isfinite(array).all():
        raise ContractError(f"{what} must be finite")
    return array
