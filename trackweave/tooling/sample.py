"""Watches a real run, and counts what the advice rests on."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from trackweave.core.data.detections import SCORE_TOLERANCE, Fate
from trackweave.core.data.frame import Frame
from trackweave.core.data.pairs import Pairs
from trackweave.core.data.table import State
from trackweave.core.runtime.assembly import Step
from trackweave.core.runtime.kinds import Association, Lifecycle
from trackweave.core.runtime.stage import Stage
from trackweave.core.runtime.tracker import Tracker
from trackweave.plugins.association.round import Round
from trackweave.plugins.costs.overlap import overlaps

_BARELY_TOUCHING = 0.2  # IoU
_FURTHEST_STEP = 4.0  # box sizes; beyond it, two boxes are more likely two objects
_SIMILAR_SIZE = 1.5


@dataclass
class Tally:
    """One round's sums over the frames."""

    in_range: int = 0
    """Detections with a score that it takes."""
    free_detections: int = 0
    """Those of them that earlier rounds left, in frames where it had tracks."""
    open_tracks: int = 0
    matches: int = 0


class Sample:
    def __init__(self, tracker: Tracker) -> None:
        self.rounds: dict[str, Tally] = defaultdict(Tally)
        self.steps = 0
        """How often a confident detection had an evident forerunner in the frame before."""
        self.steps_too_fast = 0
        """How many of those barely touched it, and continued no track."""
        self._scores = [np.empty(0)]
        self._last_boxes = np.empty((0, 4))
        tracker.watch(self._wrap)

    @property
    def scores(self) -> np.ndarray:
        return np.concatenate(self._scores)

    def _wrap(self, stage: Stage, phase: str, step: Step) -> Step:
        def watched(frame: Frame) -> None:
            if isinstance(stage, Association):
                self._run_round(stage, step, frame)
                return
            if isinstance(stage, Lifecycle) and frame.detected:
                self._note_detections(frame, stage.birth_score)
            step(frame)

        return watched if phase == "run" else step

    def _run_round(self, stage: Association, step: Step, frame: Frame) -> None:
        tally, tracks, scores = self.rounds[stage.name], frame.tracks, frame.detections.scores + SCORE_TOLERANCE
        in_range = (scores >= (stage.min_score or -np.inf)) & (scores < (stage.max_score or np.inf))
        taken = tracks.open
        if isinstance(stage, Round):
            taken &= np.isin(tracks.states, [State[state.upper()] for state in stage.tracks])
            taken &= tracks.misses >= stage.context.frames(stage.min_misses)
        tally.in_range += int(in_range.sum())
        tally.free_detections += int((in_range & frame.detections.free).sum()) if taken.any() else 0
        tally.open_tracks += int(taken.sum())
        before = int(tracks.observed.sum())
        step(frame)
        tally.matches += int(tracks.observed.sum()) - before

    def _note_detections(self, frame: Frame, birth_score: float) -> None:
        detections = frame.detections
        self._scores.append(detections.scores.copy())
        confident = np.flatnonzero(detections.scores >= birth_score - SCORE_TOLERANCE)
        last, self._last_boxes = self._last_boxes, detections.boxes[confident]
        if len(last) and len(confident):
            before, now = _evident_steps(last, self._last_boxes)
            pairs = Pairs(np.column_stack([before, confident[now]]), last, detections.rows)
            is_lost = detections.fates[pairs.detections] != Fate.MATCHED
            self.steps += len(pairs)
            self.steps_too_fast += int((is_lost & (overlaps(pairs) < _BARELY_TOUCHING)).sum())


def _evident_steps(before: np.ndarray, now: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of boxes in two frames that are each other's nearest, alike in size, and not far apart."""
    (starts, old_sizes), (ends, sizes) = (((b[:, :2] + b[:, 2:]) / 2, b[:, 2:] - b[:, :2]) for b in (before, now))
    nearest, rows = KDTree(starts).query(ends)[1], np.arange(len(now))
    is_mutual = KDTree(ends).query(starts)[1][nearest] == rows
    is_alike = (np.abs(np.log(sizes / old_sizes[nearest])) < np.log(_SIMILAR_SIZE)).all(axis=1)
    is_near = np.linalg.norm((ends - starts[nearest]) / sizes, axis=1) < _FURTHEST_STEP
    evident = is_mutual & is_alike & is_near
    return nearest[evident], rows[evident]
