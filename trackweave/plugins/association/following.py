"""The round that finds tracks in the pixels when the detector has missed them."""

from enum import IntEnum
from typing import ClassVar

import numpy as np

from trackweave.core.data.assignment import best_assignment
from trackweave.core.data.frame import Frame
from trackweave.core.data.pairs import Pairs, overlapping
from trackweave.core.data.table import Column, State
from trackweave.core.runtime.kinds import Association, Observations
from trackweave.core.runtime.parameters import Duration, param
from trackweave.core.runtime.trace import Decision, Notes, Turn
from trackweave.plugins.costs.overlap import overlaps
from trackweave.plugins.follower.pictures import THUMBNAIL_SIZE
from trackweave.plugins.memory.visibility import visible_points

LEAST_INSIDE, LEAST_IN_VIEW = 0.6, 0.35  # of a box: in the image, and also behind no other track
SMALLEST = 9  # pixels of the follower's picture; in a narrower box it mostly follows the background
SAME_BOX = 0.35  # the overlap from which a followed box and a detection may show one object
SURE = 0.5  # the follower's confidence, and the correlation from one frame to the next
PATIENCE = 2.0  # times as long as a track had been detected
RECENT = 0.7  # seconds over which a track's confidence is averaged


class Outcome(IntEnum):
    FOLLOWED = 0
    FAINT = 1
    OVERDUE = 2
    LEAVING = 3
    HIDDEN = 4
    CHANGED = 5
    SMALL = 6


_REASONS = {
    Outcome.FAINT: ("the detector was already unsure of it", "min_track_confidence"),
    Outcome.OVERDUE: ("it has gone undetected for too long, or for much longer than it was detected", "max_duration"),
    Outcome.SMALL: ("it is too small in the follower's copy of the image", ""),
    Outcome.LEAVING: ("it is leaving the picture", ""),
    Outcome.HIDDEN: ("another track covers it", ""),
    Outcome.CHANGED: ("the pixels no longer show what was detected", "min_correlation"),
}


class Following(Association):
    """Keeps a track that the detector has missed on its object, for as long as the pixels show it.

    The follower says where its box went. That counts as an observation if the box is in view, and still looks as it
    did when it was last detected. A free detection in the same place is used instead. Without images it does nothing.
    """

    needs: ClassVar[tuple[str, ...]] = ("motion", "follower")

    max_duration: Duration = param("2s", "The longest that a track is followed without a detection.")
    min_track_confidence: float = param(
        0.7,
        "Follow only tracks whose last detections had this confidence. A false one fades before it goes.",
        ge=0,
        le=1,
    )
    min_correlation: float = param(0.3, "How like its last detection the box must look.", ge=-1, le=1)

    def columns(self) -> dict[str, Column]:
        return {
            "thumbnail": Column((THUMBNAIL_SIZE,), np.float32),
            "detected_at": Column(),
            "confidence": Column(),
            "score": Column(),
        }

    def associate(self, frame: Frame) -> Observations | None:
        tracks = frame.tracks
        if not frame.detected or self.inputs["follower"].before(frame) is None:
            return None
        (rows,) = (~tracks.observed & (tracks.states == State.ACTIVE.value)).nonzero()
        if not len(rows):
            return None
        own = tracks[self]
        patience = np.minimum(
            PATIENCE * (own.detected_at[rows] - tracks.rows["born_at"][rows]), self.context.frames(self.max_duration)
        )
        boxes = tracks.last_boxes[rows] * self.inputs["follower"].picture(frame).scale
        reasons = {
            Outcome.FAINT: own.confidence[rows] < self.min_track_confidence,
            Outcome.OVERDUE: frame.clock - own.detected_at[rows] > patience,
            Outcome.SMALL: (boxes[:, 2:] - boxes[:, :2]).min(axis=1) < SMALLEST,
        }
        outcomes = np.select(list(reasons.values()), list(reasons))
        frame.memo[self] = rows, outcomes
        (tried,) = (outcomes == Outcome.FOLLOWED).nonzero()
        if not len(tried):
            return None
        boxes, outcomes[tried] = self._follow(frame, rows[tried])
        is_shown = outcomes[tried] == Outcome.FOLLOWED
        return self._observations(frame, rows[tried][is_shown], boxes[is_shown])

    def _follow(self, frame: Frame, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where these tracks' boxes went, and the `Outcome` for each."""
        tracks, own, follower = frame.tracks, frame.tracks[self], self.inputs["follower"]
        (before, last), now = follower.before(frame), follower.picture(frame)
        boxes, confidences = follower.moved(before, now, last[rows], tracks.predicted[rows])

        was, looks = before.thumbnails(last[rows]), now.thumbnails(boxes)
        is_first = ~own.thumbnail[rows].any(axis=1)
        own.thumbnail[rows[is_first]] = was[is_first]
        is_same = (looks * own.thumbnail[rows]).sum(axis=1) >= self.min_correlation
        is_same &= ((looks * was).sum(axis=1) >= SURE) & (confidences >= SURE)

        found = np.ascontiguousarray(tracks.last_boxes[tracks.observed])
        is_leaving = visible_points(boxes, found[:0], now.size).mean(axis=(1, 2)) < LEAST_INSIDE
        is_hidden = visible_points(boxes, found, now.size).mean(axis=(1, 2)) < LEAST_IN_VIEW
        boxes = follower.as_detected(frame, boxes)
        pairs = _touching(frame, boxes)
        is_hidden[pairs.tracks[(overlaps(pairs) > SAME_BOX) & ~frame.detections.free[pairs.detections]]] = True
        return boxes, np.select([is_leaving, is_hidden, ~is_same], [Outcome.LEAVING, Outcome.HIDDEN, Outcome.CHANGED])

    def _observations(self, frame: Frame, rows: np.ndarray, boxes: np.ndarray) -> Observations:
        detections, pairs = frame.detections, _touching(frame, boxes)
        in_table = Pairs(
            np.column_stack([rows[pairs.tracks], pairs.detections]), frame.tracks.predicted, detections.rows
        )
        gains = np.maximum(overlaps(pairs) - SAME_BOX, 0) * self.takes_part(frame, in_table)
        chosen = best_assignment(pairs.index, gains, len(rows), len(detections))
        places, taken = pairs.index[chosen[chosen >= 0]].T
        found, scores = np.full(len(rows), -1), frame.tracks[self].confidence[rows]
        found[places], boxes[places], scores[places] = taken, detections.boxes[taken], detections.scores[taken]
        return Observations(rows, found, boxes, scores)

    def observe(self, frame: Frame) -> None:
        if frame.image is None:
            return
        tracks, own = frame.tracks, frame.tracks[self]
        is_detected, scores = tracks.detections >= 0, tracks.rows["own_score"]
        share = np.maximum(1 / np.maximum(tracks.hits, 1), frame.steps / (frame.steps + RECENT * self.context.fps))
        own.confidence += is_detected * share * (tracks.scores - own.confidence)
        own.thumbnail[is_detected], own.detected_at[is_detected] = 0, frame.clock
        if self in frame.memo:  # a followed track is reported with the detector's last score
            rows, outcomes = frame.memo[self]
            followed = rows[(outcomes == Outcome.FOLLOWED) & ~is_detected[rows]]
            scores[followed] = own.score[followed]
        own.score = scores

    def explain(self, notes: Notes, turn: Turn, row: int) -> Decision | None:
        rows, outcomes = notes.frame.memo.get(self, (np.empty(0), np.empty(0)))
        if row not in rows:
            return None
        if (outcome := Outcome(outcomes[rows == row][0])) != Outcome.FOLLOWED:
            reason, parameter = _REASONS[outcome]
            return Decision(self.name, f"Not followed, as {reason}.", self.setting(parameter) if parameter else None)
        if (detection := turn.after.tracks[row]["detection"]) >= 0:
            return Decision(self.name, f"Followed through the pixels to detection {notes.index_of(detection)}.")
        return Decision(self.name, "Followed through the pixels, which still show it.", self.setting("min_correlation"))

    def advise(self, evidence: object) -> tuple[str, ...]:  # type: ignore[override]
        """It needs no detections, so having matched none is no fault."""
        return ()


def _touching(frame: Frame, boxes: np.ndarray) -> Pairs:
    return Pairs(overlapping(np.ascontiguousarray(boxes), frame.detections.rows), boxes, frame.detections.rows)
