"""Watches a real run, and counts what the advice rests on."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from trackweave.core.data.detections import SCORE_TOLERANCE, Detections, Fate
from trackweave.core.data.frame import Frame
from trackweave.core.data.overlap import iou_matrix
from trackweave.core.data.participation import open_rows
from trackweave.core.runtime.assembly import Call
from trackweave.core.runtime.evidence import Evidence, Tally
from trackweave.core.runtime.kinds import Association, Lifecycle
from trackweave.core.runtime.stage import Stage
from trackweave.core.runtime.tracker import Tracker

_BARELY_TOUCHING = 0.2  # IoU
_FURTHEST_STEP = 4.0  # box sizes; beyond it, two boxes are more likely two objects
_SIMILAR_SIZE = 1.5
_ENOUGH_STEPS = 10


class Sample:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker, tracker.advised = tracker, True  # its own, briefer advice would repeat this
        self._tallies = {spec.name: Tally() for spec in tracker.recipe.of_kind("association")}
        self._steps = 0  # how often a confident detection had an evident forerunner in the frame before
        self._steps_too_fast = 0  # how many of those barely touched it, and continued no track
        self._turns: list[tuple[np.ndarray, np.ndarray]] = []  # the participants of this frame's rounds so far
        self._scores = [np.empty(0)]
        self._last_boxes = np.empty((0, 4))
        tracker.watch(self._wrap, ["run"])

    def evidence(self) -> Evidence:
        too_fast = self._steps_too_fast / self._steps if self._steps >= _ENOUGH_STEPS else 0.0
        scores = np.concatenate(self._scores)
        return replace(self._tracker.evidence(final=True), scores=scores, tallies=self._tallies, too_fast=too_fast)

    def _wrap(self, stage: Stage, name: str, call: Call) -> Call:
        def watched(frame: Frame) -> None:
            if isinstance(stage, Association):
                self._run_round(stage, call, frame)
                return
            if isinstance(stage, Lifecycle):
                self._turns.clear()
                if frame.detected:
                    self._note_detections(frame, stage.birth_rule()[0])
            call(frame)

        return watched

    def _run_round(self, stage: Association, call: Call, frame: Frame) -> None:
        tally, (tracks, detections) = self._tallies[stage.name], stage.participants(frame)
        untouched = Detections(frame.detections.rows, np.zeros_like(frame.detections.fates))
        tally.in_range += int(open_rows(frame.tracks.rows, untouched, stage.rules)[1].sum())
        tally.free_detections += int(detections.sum()) if tracks.any() else 0
        tally.open_tracks += int(tracks.sum())
        tally.had_untried_pair = tally.had_untried_pair or self._has_untried_pair(tracks, detections)
        self._turns.append((tracks, detections))
        before = int(frame.tracks.observed.sum())
        call(frame)
        tally.matches += int(frame.tracks.observed.sum()) - before

    def _has_untried_pair(self, tracks: np.ndarray, detections: np.ndarray) -> bool:
        untried = np.ones((tracks.sum(), detections.sum()), bool)
        for earlier_tracks, earlier_detections in self._turns:
            untried &= ~np.outer(earlier_tracks[tracks], earlier_detections[detections])
        return bool(untried.any())

    def _note_detections(self, frame: Frame, birth_score: float) -> None:
        detections = frame.detections
        self._scores.append(detections.own_scores.copy())
        confident = np.flatnonzero(detections.own_scores >= birth_score - SCORE_TOLERANCE)
        last, self._last_boxes = self._last_boxes, detections.boxes[confident]
        if len(last) and len(confident):
            before, now = _evident_steps(last, self._last_boxes)
            is_lost = detections.fates[confident[now]] != Fate.MATCHED
            overlaps = iou_matrix(last[before], self._last_boxes[now]).diagonal()
            self._steps += len(now)
            self._steps_too_fast += int((is_lost & (overlaps < _BARELY_TOUCHING)).sum())


def _evident_steps(before: np.ndarray, now: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of boxes in two frames that are each other's nearest, alike in size, and not far apart."""
    (starts, old_sizes), (ends, sizes) = (((b[:, :2] + b[:, 2:]) / 2, b[:, 2:] - b[:, :2]) for b in (before, now))
    nearest, rows = KDTree(starts).query(ends)[1], np.arange(len(now))
    is_mutual = KDTree(ends).query(starts)[1][nearest] == rows
    is_alike = (np.abs(np.log(sizes / old_sizes[nearest])) < np.log(_SIMILAR_SIZE)).all(axis=1)
    is_near = np.linalg.norm((ends - starts[nearest]) / sizes, axis=1) < _FURTHEST_STEP
    evident = is_mutual & is_alike & is_near
    return nearest[evident], rows[evident]
