"""The one lifecycle that every built-in recipe uses."""

from typing import Any

import numpy as np

from trackweave.core.data.detections import SCORE, SCORE_TOLERANCE, Fate
from trackweave.core.data.frame import Frame
from trackweave.core.data.table import SEEN_AT, State
from trackweave.core.runtime.compiled import FrameKernel, helper, pack
from trackweave.core.runtime.kinds import Lifecycle
from trackweave.core.runtime.parameters import Duration, param
from trackweave.plugins.lifecycle.identities import enforce_identity_count
from trackweave.plugins.lifecycle.overlaps import end_duplicates, suppress_births

_PRIOR_WEIGHT = 2.0  # how many confident detections it takes to move the score level halfway


class Standard(Lifecycle):
    """A confident detection starts a tentative track, matches confirm it, and it ends once it is lost for too long."""

    typical_score: float | None = param(
        None,
        "The score of a clear object that birth_score is meant for. If the detector's scores run lower, birth_score "
        "is lowered in proportion, to half at most.",
        gt=0,
        le=1,
    )
    confirm_after: int = param(2, "Detections in a row that confirm a track.", ge=1, le=10**6, search=(1, 4))
    confirm_score: float | None = param(None, "A detection with this score confirms its track at once.")
    warm_up: int = param(1, "Confirm tracks at once in this many first frames, and after a long gap.", ge=0, le=10**6)
    reconfirm: bool = param(False, "Hide a track that was lost until it has been confirmed again, as SORT does.")
    keep_lost: Duration = param(
        "1s",
        "How long a lost track can be found again. Given in frames, it counts those on which the detector ran.",
        search=["0.5s", "1s", "2s", "3s"],
    )
    keep_tentative: int = param(0, "How many misses in a row a tentative track survives.", ge=0, le=10**6)
    max_lost: int = param(10_000, "The most lost tracks to keep; those lost longest end first.", ge=0)
    birth_iou: float | None = param(
        None, "Start no track on a detection that overlaps a tracked or better one by more.", ge=0, le=1,
        search=(0.3, 0.9),
    )  # fmt: skip
    duplicate_iou: float | None = param(
        None, "Of a lost and a found track that overlap by more, end the younger.", ge=0, le=1
    )
    max_identities: int | None = param(
        None,
        "The number of objects, if it is known. Their tracks never end, and once all exist a new detection goes to "
        "the nearest lost one.",
        ge=1,
    )

    def setup(self) -> None:
        keep = np.inf if self.max_identities else self.context.frames(self.keep_lost)
        # Frames that nobody looked at are no evidence, so a count of frames forgives up to a second of them.
        self._patience = max(keep, self.context.fps) if isinstance(self.keep_lost, int) else keep
        self._rules = pack(
            birth_score=self.birth_score - SCORE_TOLERANCE,
            typical_score=self.typical_score or 0.0,
            confirm_score=np.inf if self.confirm_score is None else self.confirm_score - SCORE_TOLERANCE,
            streak=self.confirm_after - 1,
            reconfirm=self.reconfirm,
            keep=keep,
            patience=self._patience,
            keep_tentative=self.keep_tentative,
        )

    def skip(self, frame: Frame) -> None:
        tracks = frame.tracks
        overdue = (tracks.states == State.LOST) & (frame.clock - tracks.seen_at - 1 > self._patience)
        if self._is_long_gap(frame):
            # One long gap is a break in the video. Several in a row are its pace, as with a slow detector.
            overdue |= self.state.get("last_long_gap") != frame.number - 1
            self.state["last_long_gap"] = frame.number
        tracks.states[overdue] = State.ENDED

    def _is_long_gap(self, frame: Frame) -> bool:
        return frame.steps - 1 > self._patience

    def decide(self, frame: Frame) -> int:
        tracks, detections = frame.tracks, frame.detections
        warming_up = frame.number <= self.warm_up or (frame.steps > 1 and self._is_long_gap(frame))
        if "moments" not in self.state:
            self.state["moments"] = np.zeros(2)
        births, lost = _decide.call(
            tracks.rows, detections.rows, detections.fates, self._rules, self.state["moments"], warming_up,
            frame.detected, frame.clock,
        )  # fmt: skip
        if births and self.birth_iou is not None:
            births = suppress_births(detections, self.birth_iou)
        if lost and self.duplicate_iou is not None and not self.max_identities:
            end_duplicates(frame, self.duplicate_iou)
        if self.max_identities:
            return enforce_identity_count(frame, self.max_identities)
        if lost > self.max_lost:
            rows = np.flatnonzero(tracks.states == State.LOST)
            tracks.states[rows[np.argsort(-tracks.seen_at[rows], kind="stable")[self.max_lost :]]] = State.ENDED
        return births


@helper
def _next_state(track: Any, rules: Any, is_proven: bool, detected: bool, clock: float) -> int:
    if track.observed:
        return State.ACTIVE.value if is_proven or track.state != State.TENTATIVE else State.TENTATIVE.value
    misses = track.misses + detected
    if track.state == State.TENTATIVE:
        return State.ENDED.value if misses > rules.keep_tentative else State.TENTATIVE.value
    if track.state == State.ENDED or misses == 0:
        return track.state
    is_overdue = misses > rules.keep or clock - track.recent[0, SEEN_AT] > rules.patience
    return State.ENDED.value if is_overdue else State.LOST.value


@helper
def _score_level(detections: np.ndarray, moments: np.ndarray, rules: Any) -> float:
    """How this detector's scores compare with `typical_score`, from 0.5 to 1.

    Scores are averaged with their cubes as weights, so that a flood of weak boxes hardly moves the level.
    """
    for row in range(len(detections)):
        score = max(detections[row, SCORE], 0.0)
        moments[0] += score**3
        moments[1] += score**4
    level = (moments[1] / rules.typical_score + _PRIOR_WEIGHT) / (moments[0] + _PRIOR_WEIGHT)
    return min(1.0, max(0.5, level))


@FrameKernel
def _decide(
    tracks: np.ndarray, detections: np.ndarray, fates: np.ndarray, settings: np.ndarray, moments: np.ndarray,
    warming_up: bool, detected: bool, clock: float,
) -> tuple[int, int]:  # fmt: skip
    """Move tracks between states and mark births. Returns the numbers of births and of lost tracks."""
    rules, births, lost = settings[0], 0, 0
    for track in tracks:
        is_sure = track.detection >= 0 and detections[track.detection, SCORE] >= rules.confirm_score
        is_proven = warming_up or is_sure or track.streak >= rules.streak
        track.state = _next_state(track, rules, is_proven, detected, clock)
        track.hidden |= rules.reconfirm and track.state == State.ACTIVE and not is_proven
        lost += track.state == State.LOST
    birth_score = rules.birth_score * (_score_level(detections, moments, rules) if rules.typical_score else 1.0)
    for row in range(len(detections)):
        score = detections[row, SCORE]
        if fates[row] == 0 and score >= birth_score:
            fates[row] = (
                Fate.BORN if warming_up or rules.streak == 0 or score >= rules.confirm_score else Fate.TENTATIVE
            )
            births += 1
    return births, lost
