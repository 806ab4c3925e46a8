"""Costs from detection scores."""

from numpy import ndarray

from trackweave.core.data.detections import SCORE
from trackweave.core.data.table import RECENT, SEEN_SCORE
from trackweave.core.runtime.compiled import FrameKernel
from trackweave.core.runtime.parameters import param
from trackweave.plugins.costs.compiled import CompiledCost


class ScoreChange(CompiledCost):
    """How far the detection's score is from the track's. Scores change slowly, and tell hidden from visible."""

    over: int = param(3, "A track's score is the mean of this many observations.", ge=1, le=RECENT)

    def settings(self) -> tuple[float, ...]:
        return (self.over,)

    @FrameKernel
    @staticmethod
    def loop(index: ndarray, boxes: ndarray, detections: ndarray, tracks: ndarray, settings: ndarray, clock: float,
             costs: ndarray) -> None:  # fmt: skip
        for pair in range(len(index)):
            track, total = tracks[index[pair, 0]], 0.0
            count = min(int(settings[0]), track.hits)
            for age in range(count):
                total += track.recent[age, SEEN_SCORE]
            costs[pair] = abs(total / count - detections[index[pair, 1], SCORE])


class Weakness(CompiledCost):
    """One minus the detection's score, so that a round prefers confident detections."""

    @FrameKernel
    @staticmethod
    def loop(index: ndarray, boxes: ndarray, detections: ndarray, tracks: ndarray, settings: ndarray, clock: float,
             costs: ndarray) -> None:  # fmt: skip
        for pair in range(len(index)):
            costs[pair] = max(0.0, 1 - detections[index[pair, 1], SCORE])
