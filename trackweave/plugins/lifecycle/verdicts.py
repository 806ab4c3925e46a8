"""The rules of the standard lifecycle. Each track's state follows from the rule that applies, which `explain` names."""

from enum import IntEnum
from typing import Any

import numpy as np

from trackweave.core.data.detections import OWN_SCORE, SCORE, Fate
from trackweave.core.data.geometry import box_at
from trackweave.core.data.table import SEEN_AT, State
from trackweave.core.runtime.compiled import FrameKernel, helper, kernel
from trackweave.plugins.motion.occlusion import covers

TRIALS, SUCCESSES = 0, 1  # new tracks that have had their second frame, and those found in it
SKIPPED, IS_SLOW = 0, 1  # the pace: frames that the detector skipped, and whether it sees `SLOW_FPS` at most
SLOW_FPS = 5  # above it, waiting for a second detection costs too little to take any risk
_PRIOR_WEIGHT = 2.0  # how many confident detections it takes to move the score level halfway


class TrackVerdict(IntEnum):
    ACTIVE = 0
    CONFIRMED = 1
    WARMED_UP = 2
    SURE = 3
    UNPROVEN = 4
    FORGIVEN = 5
    KEPT = 6
    EXCUSED = 7
    ABANDONED = 8
    OVERDUE = 9
    ENDED = 10


STATES = np.array([State.ACTIVE] * 4 + [State.TENTATIVE] * 2 + [State.LOST] * 2 + [State.ENDED] * 3, np.int8)
"""The state that each verdict leads to."""


@helper
def _is_warming_up(rules: Any, frames_seen: int, steps: float) -> bool:
    return frames_seen <= rules.warm_up or steps - 1 > rules.patience


@helper
def _proof(track: Any, detections: np.ndarray, rules: Any, warming_up: bool) -> int:
    """What shows that the track is a real object, if anything does."""
    if track.streak >= rules.streak:
        return TrackVerdict.CONFIRMED.value
    if warming_up:
        return TrackVerdict.WARMED_UP.value
    is_sure = track.detection >= 0 and detections[track.detection, OWN_SCORE] >= rules.confirm_score
    return TrackVerdict.SURE.value if is_sure else TrackVerdict.UNPROVEN.value


@helper
def _verdict(track: Any, rules: Any, proof: int, hidden: float, detected: bool, clock: float) -> int:
    if track.observed:
        return proof if track.state == State.TENTATIVE else TrackVerdict.ACTIVE.value
    misses = track.misses + detected
    if track.state == State.TENTATIVE:
        return TrackVerdict.ABANDONED.value if misses > rules.keep_tentative else TrackVerdict.FORGIVEN.value
    if track.state == State.ENDED:
        return TrackVerdict.ENDED.value
    if misses == 0:
        return TrackVerdict.KEPT.value if track.state == State.LOST else TrackVerdict.ACTIVE.value
    overdue = max(misses - rules.keep, clock - track.recent[0, SEEN_AT] - rules.patience)
    return (
        TrackVerdict.KEPT.value
        if overdue <= 0
        else TrackVerdict.EXCUSED.value
        if overdue <= hidden
        else TrackVerdict.OVERDUE.value
    )


@helper
def _excuse_hidden(
    tracks: np.ndarray, boxes: np.ndarray, hidden: np.ndarray, detections: np.ndarray, index: np.ndarray, rules: Any,
    clock: float,
) -> None:  # fmt: skip
    """Write for how much of its absence each track is excused: until it was last behind another object."""
    for row in range(len(tracks) if rules.keep_hidden else 0):
        hidden[row] *= not tracks[row].observed
    for pair in range(len(index)):
        row = index[pair, 0]
        if not tracks[row].observed and covers(detections, index[pair, 1], box_at(boxes, row)):
            hidden[row] = min(clock - tracks[row].recent[0, SEEN_AT], rules.keep_hidden)


@kernel
def verdicts(
    tracks: np.ndarray, boxes: np.ndarray, hidden: np.ndarray, detections: np.ndarray, index: np.ndarray,
    settings: np.ndarray, pace: np.ndarray, count: int, steps: float, detected: bool, clock: float,
) -> np.ndarray:  # fmt: skip
    """What `decide` is about to find for each track."""
    found, hidden = np.empty(len(tracks), np.int64), hidden.copy()
    warming_up = _is_warming_up(settings[0], count - pace[SKIPPED] - (not detected), steps)
    _excuse_hidden(tracks, boxes, hidden, detections, index, settings[0], clock)
    for row in range(len(tracks)):
        proof = _proof(tracks[row], detections, settings[0], warming_up)
        found[row] = _verdict(tracks[row], settings[0], proof, hidden[row], detected, clock)
    return found


@helper
def _level(moments: np.ndarray, rules: Any) -> float:
    if not rules.typical_score:
        return 1.0
    return min(1.0, max(0.5, (moments[1] / rules.typical_score + _PRIOR_WEIGHT) / (moments[0] + _PRIOR_WEIGHT)))


@kernel
def score_level(moments: np.ndarray, settings: np.ndarray) -> float:
    """How this detector's scores compare with `typical_score`, from 0.5 to 1."""
    return _level(moments, settings[0])


@FrameKernel
def decide(
    tracks: np.ndarray, boxes: np.ndarray, hidden: np.ndarray, detections: np.ndarray, index: np.ndarray,
    settings: np.ndarray, pace: np.ndarray, count: int, steps: float, detected: bool, clock: float, fates: np.ndarray,
    moments: np.ndarray, trials: np.ndarray,
) -> tuple[int, int]:  # fmt: skip
    """Move tracks between states and mark births. Returns the numbers of births and of lost tracks."""
    rules, births, lost = settings[0], 0, 0
    pace[SKIPPED] += not detected
    pace[IS_SLOW] = rules.fps * (count - 1 - pace[SKIPPED]) <= SLOW_FPS * (count - 1)
    warming_up = _is_warming_up(rules, count - pace[SKIPPED], steps)
    _excuse_hidden(tracks, boxes, hidden, detections, index, rules, clock)
    for row, track in enumerate(tracks):
        if detected and track.hits - track.observed == 1 and track.misses == 0 and track.born_at > 1:
            trials[TRIALS] += 1
            trials[SUCCESSES] += track.observed
        proof = _proof(track, detections, rules, warming_up)
        track.state = STATES[_verdict(track, rules, proof, hidden[row], detected, clock)]
        track.hidden |= rules.reconfirm and track.state == State.ACTIVE and proof == TrackVerdict.UNPROVEN
        lost += track.state == State.LOST
    # Scores are averaged with their cubes as weights, so that a flood of weak boxes hardly moves the level.
    for row in range(len(detections) if rules.typical_score else 0):
        score = max(detections[row, OWN_SCORE], 0.0)
        moments[0] += score**3
        moments[1] += score**4
    birth_score = rules.birth_score * _level(moments, rules)
    is_reliable = trials[SUCCESSES] / (trials[TRIALS] + 2) > rules.confirm_share
    is_prompt = warming_up or rules.streak == 0 or (pace[IS_SLOW] > 0 and is_reliable)
    for row in range(len(detections)):
        score = detections[row, OWN_SCORE]
        if fates[row] == 0 and score >= birth_score and detections[row, SCORE] >= rules.birth_confidence:
            fates[row] = Fate.BORN if is_prompt or score >= rules.confirm_score else Fate.TENTATIVE
            births += 1
    return births, lost
