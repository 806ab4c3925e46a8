"""Costs from where a detection lies, compared with where the track was going."""

from typing import Any

import numpy as np
from numpy import ndarray

from trackweave.core.data.detections import SCORE
from trackweave.core.data.frame import Frame, Reach
from trackweave.core.data.geometry import box_at, centre
from trackweave.core.data.pairs import Pairs
from trackweave.core.data.table import RECENT, SEEN_AT
from trackweave.core.runtime.compiled import FrameKernel, helper
from trackweave.core.runtime.kinds import Cost
from trackweave.core.runtime.parameters import Duration, param
from trackweave.plugins.costs.compiled import CompiledCost

_ROUNDING = 1e-6  # in the boxes' units


class Distance(CompiledCost):
    """The distance between centres, from 0 to 1. It matches small, fast objects whose boxes do not overlap."""

    apart = 1.0

    within: float = param(4.0, "The distance, in box sizes, at which the cost reaches 1.", gt=0, search=(1.0, 8.0))

    def reach(self) -> Reach:
        return Reach(max(self.within - 1, 0.0) / 2)

    def settings(self) -> tuple[float, ...]:
        return (self.within,)

    @FrameKernel
    @staticmethod
    def loop(index: ndarray, boxes: ndarray, detections: ndarray, tracks: ndarray, settings: ndarray, clock: float,
             costs: ndarray) -> None:  # fmt: skip
        for pair in range(len(index)):
            a, b = box_at(boxes, index[pair, 0]), box_at(detections, index[pair, 1])
            (ax, ay), (bx, by) = centre(a), centre(b)
            width, height = (max(a[2] - a[0], 0) + b[2] - b[0]) / 2, (max(a[3] - a[1], 0) + b[3] - b[1]) / 2
            costs[pair] = min(1.0, np.sqrt(((ax - bx) / width) ** 2 + ((ay - by) / height) ** 2) / settings[0])


class Footing(CompiledCost):
    """How far apart the boxes' bottom edges are, in box heights. On flat ground that is a difference in depth."""

    @FrameKernel
    @staticmethod
    def loop(index: ndarray, boxes: ndarray, detections: ndarray, tracks: ndarray, settings: ndarray, clock: float,
             costs: ndarray) -> None:  # fmt: skip
        for pair in range(len(index)):
            a, b = box_at(boxes, index[pair, 0]), box_at(detections, index[pair, 1])
            costs[pair] = abs(a[3] - b[3]) / max(a[3] - a[1], b[3] - b[1])


class Mahalanobis(Cost):
    """The squared distance from the prediction in standard deviations. A gate of 9.49 holds 95% of true matches."""

    needs = ("motion",)
    lowest = 0.0

    def cost(self, frame: Frame, pairs: Pairs) -> ndarray:
        motion = self.inputs["motion"]
        expected, found = motion.measure(pairs.track_table), motion.measure(frame.detections.boxes)
        errors = found[pairs.detections] - expected[pairs.tracks]
        return (errors**2 / motion.variance(frame)[pairs.tracks]).sum(axis=1)

    def gate_areas(self, frame: Frame, boxes: ndarray) -> ndarray | None:
        """The centre's error alone must pass the gate. A motion stage that measures no centre gives no such area."""
        if type(self).cost is not Mahalanobis.cost:  # a subclass's own formula
            return None
        motion, both = self.inputs["motion"], np.vstack([boxes, frame.detections.boxes])
        middles = (both[:, :2] + both[:, 2:]) / 2
        radii = np.sqrt(max(self.gate or 0.0, 0.0) * motion.variance(frame)[:, :2]) + 4 * _ROUNDING
        if (
            not np.abs(motion.measure(both)[:, :2] - middles).max(initial=0) <= _ROUNDING
            or not np.isfinite(radii).all()
        ):
            return None
        return np.hstack([middles[: len(boxes)] - radii, middles[: len(boxes)] + radii])


class Absence(CompiledCost):
    """How long the track has been missed, from 0 towards 1, so that a round prefers the tracks seen last."""

    half: Duration = param("0.3s", "The absence that costs 0.5.")

    def settings(self) -> tuple[float, ...]:
        return (max(self.context.frames(self.half), 1.0),)

    @FrameKernel
    @staticmethod
    def loop(index: ndarray, boxes: ndarray, detections: ndarray, tracks: ndarray, settings: ndarray, clock: float,
             costs: ndarray) -> None:  # fmt: skip
        for pair in range(len(index)):
            misses = tracks[index[pair, 0]].misses
            costs[pair] = misses / (misses + settings[0])


class Direction(CompiledCost):
    """The angle between a track's heading and the way to the detection, times its score: -0.5 to 0.5 (OC-SORT)."""

    lowest = -0.5

    look_back: int = param(3, "Headings start this many frames back.", ge=1, le=RECENT - 1)

    def settings(self) -> tuple[float, ...]:
        return (self.look_back,)

    @FrameKernel
    @staticmethod
    def loop(index: ndarray, boxes: ndarray, detections: ndarray, tracks: ndarray, settings: ndarray, clock: float,
             costs: ndarray) -> None:  # fmt: skip
        look_back = settings[0]
        for pair in range(len(index)):
            track, row, costs[pair] = tracks[index[pair, 0]], index[pair, 1], 0.0
            if track.hits < 2:
                continue
            heading = _from_anchor(track, 1, track.recent[0, SEEN_AT] - look_back, centre(box_at(track.recent, 0)))
            way = _from_anchor(track, 0, clock - look_back, centre(box_at(detections, row)))
            lengths = np.sqrt((heading[0] ** 2 + heading[1] ** 2) * (way[0] ** 2 + way[1] ** 2))
            if lengths > 0:
                cosine = min(1.0, max(-1.0, (heading[0] * way[0] + heading[1] * way[1]) / lengths))
                costs[pair] = -min(1.0, max(0.0, detections[row, SCORE])) * np.arcsin(cosine) / np.pi


@helper
def _from_anchor(track: Any, newest: int, since: float, point: tuple[float, float]) -> tuple[float, float]:
    """The step to a point from the oldest observation made since then, or else from the one at position `newest`."""
    age = newest
    while age + 1 < min(track.hits, RECENT) and track.recent[age + 1, SEEN_AT] >= since:
        age += 1
    x, y = centre(box_at(track.recent, age))
    return point[0] - x, point[1] - y
