"""Costs from where a detection lies, compared with where the track was going."""

from typing import Any

import numpy as np

from trackweave.core.compiled import FrameKernel, helper
from trackweave.core.detections import SCORE
from trackweave.core.frame import Frame, Reach
from trackweave.core.geometry import box_at, centre
from trackweave.core.kinds import Cost
from trackweave.core.pairs import Pairs
from trackweave.core.parameters import Duration, param
from trackweave.core.table import RECENT, SEEN_AT


class Distance(Cost):
    """The distance between centres, from 0 to 1. It matches small, fast objects whose boxes do not overlap."""

    apart = 1.0
    lowest = 0.0

    within: float = param(4.0, "The distance, in box sizes, at which the cost reaches 1.", gt=0, search=(1.0, 8.0))

    def reach(self) -> Reach:
        return Reach(max(self.within - 1, 0.0) / 2)

    def cost(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        return pairs.apply(_distance_costs.call, self.within)


class Footing(Cost):
    """How far apart the boxes' bottom edges are, in box heights. On flat ground that is a difference in depth."""

    lowest = 0.0

    def cost(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        return pairs.apply(_footing_costs.call)


class Mahalanobis(Cost):
    """The squared distance from the prediction in standard deviations. A gate of 9.49 holds 95% of true matches."""

    needs = ("motion",)
    lowest = 0.0

    def cost(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        motion = self.inputs["motion"]
        expected, found = motion.measure(pairs.track_table), motion.measure(frame.detections.boxes)
        errors = found[pairs.detections] - expected[pairs.tracks]
        return (errors**2 / motion.variance(frame)[pairs.tracks]).sum(axis=1)


class Direction(Cost):
    """The angle between a track's heading and the way to the detection, times its score: -0.5 to 0.5 (OC-SORT)."""

    lowest = -0.5

    look_back: int = param(3, "Headings start this many frames back.", ge=1, le=RECENT - 1)

    def cost(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        return pairs.apply(_direction_costs.call, frame.tracks.rows, self.look_back, frame.clock)


class Absence(Cost):
    """How long the track has gone unseen, from 0 towards 1, so that a round prefers the tracks seen last."""

    lowest = 0.0

    half: Duration = param("0.3s", "The absence that costs 0.5.")

    def setup(self) -> None:
        self._half = max(self.context.frames(self.half), 1.0)

    def cost(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        return pairs.apply(_absence_costs.call, frame.tracks.rows, self._half)


@FrameKernel
def _absence_costs(
    index: np.ndarray, boxes: np.ndarray, detections: np.ndarray, costs: np.ndarray, tracks: np.ndarray, half: float
) -> None:
    for pair in range(len(index)):
        misses = tracks[index[pair, 0]].misses
        costs[pair] = misses / (misses + half)


@FrameKernel
def _distance_costs(
    index: np.ndarray, tracks: np.ndarray, detections: np.ndarray, costs: np.ndarray, within: float
) -> None:
    for pair in range(len(index)):
        a, b = box_at(tracks, index[pair, 0]), box_at(detections, index[pair, 1])
        (ax, ay), (bx, by) = centre(a), centre(b)
        width, height = (max(a[2] - a[0], 0) + b[2] - b[0]) / 2, (max(a[3] - a[1], 0) + b[3] - b[1]) / 2
        costs[pair] = min(1.0, np.sqrt(((ax - bx) / width) ** 2 + ((ay - by) / height) ** 2) / within)


@FrameKernel
def _footing_costs(index: np.ndarray, tracks: np.ndarray, detections: np.ndarray, costs: np.ndarray) -> None:
    for pair in range(len(index)):
        a, b = box_at(tracks, index[pair, 0]), box_at(detections, index[pair, 1])
        costs[pair] = abs(a[3] - b[3]) / max(a[3] - a[1], b[3] - b[1])


@helper
def _anchor(track: Any, newest: int, since: float) -> tuple[float, float]:
    """The centre of the oldest observation made since then, or else of the one at position `newest`."""
    age = newest
    while age + 1 < min(track.hits, RECENT) and track.recent[age + 1, SEEN_AT] >= since:
        age += 1
    return centre(box_at(track.recent, age))


@FrameKernel
def _direction_costs(
    index: np.ndarray, boxes: np.ndarray, detections: np.ndarray, costs: np.ndarray, tracks: np.ndarray,
    look_back: int, clock: float,
) -> None:  # fmt: skip
    for pair in range(len(index)):
        track, costs[pair] = tracks[index[pair, 0]], 0.0
        if track.hits < 2:
            continue
        (x, y), (from_x, from_y) = (
            centre(box_at(track.recent, 0)),
            _anchor(track, 1, track.recent[0, SEEN_AT] - look_back),
        )
        (to_x, to_y), (start_x, start_y) = (
            centre(box_at(detections, index[pair, 1])),
            _anchor(track, 0, clock - look_back),
        )
        heading, way = (x - from_x, y - from_y), (to_x - start_x, to_y - start_y)
        lengths = np.sqrt((heading[0] ** 2 + heading[1] ** 2) * (way[0] ** 2 + way[1] ** 2))
        if lengths > 0:
            cosine = min(1.0, max(-1.0, (heading[0] * way[0] + heading[1] * way[1]) / lengths))
            costs[pair] = -min(1.0, max(0.0, detections[index[pair, 1], SCORE])) * np.arcsin(cosine) / np.pi
