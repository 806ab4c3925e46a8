"""Costs from detection scores."""

import numpy as np

from trackweave.core.compiled import FrameKernel
from trackweave.core.detections import SCORE
from trackweave.core.frame import Frame
from trackweave.core.kinds import Cost
from trackweave.core.pairs import Pairs
from trackweave.core.parameters import param
from trackweave.core.table import RECENT, SEEN_SCORE


class ScoreChange(Cost):
    """How far the detection's score is from the track's. Scores change slowly, and tell hidden from visible."""

    lowest = 0.0

    over: int = param(3, "A track's score is the mean of this many observations.", ge=1, le=RECENT)

    def cost(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        return pairs.apply(_score_changes.call, frame.tracks.rows, self.over)


class Weakness(Cost):
    """One minus the detection's score, so that a round prefers confident detections."""

    lowest = 0.0

    def cost(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        return np.maximum(1 - frame.detections.scores, 0).take(pairs.detections)


@FrameKernel
def _score_changes(
    index: np.ndarray, boxes: np.ndarray, detections: np.ndarray, costs: np.ndarray, tracks: np.ndarray, over: int
) -> None:
    for pair in range(len(index)):
        track, total = tracks[index[pair, 0]], 0.0
        count = min(over, track.hits)
        for age in range(count):
            total += track.recent[age, SEEN_SCORE]
        costs[pair] = abs(total / count - detections[index[pair, 1], SCORE])
