"""Everything that is known about the frame being tracked."""

from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np

from trackweave.core.data.bookkeeping import carry_observations, start_tracks
from trackweave.core.data.detections import Detections
from trackweave.core.data.pairs import Pairs, overlapping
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


class Frame:
    """The one argument that stages share. A new one is made for each frame."""

    __slots__ = (
        "clock", "detected", "detections", "embeddings", "image", "memo", "min_score", "number", "observations",
        "running", "steps", "tracks", "waiting", "warp",
    )  # fmt: skip

    tracks: TrackTable
    detections: Detections

    def __init__(self, number: int = 1, image: np.ndarray | None = None) -> None:
        self.number = number
        """Counts frames from 1."""
        self.image = image
        """(H, W, 3) BGR uint8, if the caller passed one. Never write to it."""
        self.embeddings: np.ndarray | None = None
        """The caller's (N, D) embeddings, one for each row of `detections`."""
        self.warp: np.ndarray | None = None
        """The (2, 3) affine warp from the last frame's pixels to this one's, if there is one."""
        self.detected = True
        """False when the detector did not run, which is no evidence that an object has gone."""
        self.steps = 1.0
        """Time since the last frame, in frames at the nominal rate."""
        self.clock = 0.0
        """The sum of all `steps` so far."""
        self.observations: tuple[Any, ...] = ()
        """The `Observations` that rounds have returned, for stages that want more than the table keeps."""
        self.waiting = 0b111
        """A bit for each `State` that may still have an unmatched track, so that a round can return early."""
        self.min_score = -np.inf
        """The lowest score that any round takes."""
        self.running: Container[str] = ()
        """Names of the stages that run in this frame."""
        self.memo: dict[Any, Any] = {}
        """Results that stages share within this frame."""

    def track_boxes(self, last_seen: bool = False) -> np.ndarray:
        return np.ascontiguousarray(self.tracks.last_boxes) if last_seen else self.tracks.predicted

    def close_pairs(self, reach: Reach = TOUCHING) -> Pairs:
        """All (track, detection) pairs within reach of each other, found once a frame, from `min_score` up."""
        pairs = self.memo.get(reach)
        if pairs is None:
            share, margin, last_seen = reach
            boxes, detections = self.track_boxes(last_seen), self.detections.rows
            index = overlapping(boxes, detections, share, margin, self.min_score)
            pairs = self.memo[reach] = Pairs(index, boxes, detections)
        return pairs

    def any_close_pairs(self) -> Pairs:
        """At least the pairs whose detection touches the prediction, from a search already made if there is one."""
        for key in self.memo:
            if type(key) is Reach and not key.last_seen:
                return self.memo[key]
        return self.close_pairs()

    def move_camera(self, warp: np.ndarray) -> None:
        """Set `warp`, and carry the tracks' remembered boxes into this frame's pixels."""
        self.warp = warp = np.ascontiguousarray(warp, np.float64)
        carry_observations.call(self.tracks.rows, warp)

    def start_tracks(self, count: int) -> None:
        """Add a track for each of the `count` detections that the lifecycle marked."""
        tracks, detections, first = self.tracks, self.detections, self.tracks.size
        if not isinstance(count, int | np.integer) or not 0 < count <= len(detections.rows):
            raise ContractError(f"the number of births must be returned, not {count!r}")
        tracks.grow(count)
        started = start_tracks.call(
            tracks.rows, tracks.predicted, detections.rows, detections.fates, first, tracks.births, self.clock
        )
        tracks.births += count
        if started != count:
            tracks.states[first:] = State.ENDED
            raise ContractError(f"{count} births were announced, but {started} detections were marked")
