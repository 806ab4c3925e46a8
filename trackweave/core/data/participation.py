"""Who takes part in a round of association. Solvers, `explain` and `check` all ask here."""

from enum import IntEnum
from typing import Any

import numpy as np

from trackweave.core.data.detections import GROUP, OWN_SCORE, SCORE, Detections
from trackweave.core.data.pairs import Pairs
from trackweave.core.data.table import State
from trackweave.core.runtime.compiled import AllocatingFrameKernel, FrameKernel, helper, kernel, pack

ANY_STATE = (State.TENTATIVE, State.ACTIVE, State.LOST)


class Exclusion(IntEnum):
    """The bits that say why a pair takes no part."""

    TRACK_TAKEN = 1
    STATE = 2
    TOO_FEW_MISSES = 4
    TOO_MANY_MISSES = 8
    DETECTION_TAKEN = 16
    CLASS = 32
    TOO_WEAK = 64
    TOO_STRONG = 128
    TOO_DOUBTFUL = 256


def selection_rules(
    min_score: float,
    max_score: float,
    min_confidence: float = -np.inf,
    states: tuple[State, ...] = ANY_STATE,
    min_misses: float = 0.0,
    max_misses: float = np.inf,
    limit: float = np.inf,
    lost_limit: float = np.inf,
) -> np.ndarray:
    """A round's rules as kernels take them. The limits are on the cost of a match."""
    numbers = {
        "min_score": min_score, "max_score": max_score, "min_misses": min_misses, "max_misses": max_misses,
        "min_confidence": min_confidence, "limit": limit, "lost_limit": lost_limit,
    }  # fmt: skip
    return pack(states=sum({1 << state for state in states}), **{name: float(n) for name, n in numbers.items()})


@helper
def track_exclusion(track: Any, rules: Any) -> int:
    return (
        track.observed * Exclusion.TRACK_TAKEN.value
        | ((rules.states >> track.state) & 1 == 0) * Exclusion.STATE.value
        | (track.misses < rules.min_misses) * Exclusion.TOO_FEW_MISSES.value
        | (track.misses > rules.max_misses) * Exclusion.TOO_MANY_MISSES.value
    )


@helper
def detection_exclusion(detections: np.ndarray, fates: np.ndarray, row: int, rules: Any) -> int:
    return (
        (fates[row] != 0) * Exclusion.DETECTION_TAKEN.value
        | (detections[row, OWN_SCORE] < rules.min_score) * Exclusion.TOO_WEAK.value
        | (detections[row, OWN_SCORE] >= rules.max_score) * Exclusion.TOO_STRONG.value
        | (detections[row, SCORE] < rules.min_confidence) * Exclusion.TOO_DOUBTFUL.value
    )


@helper
def exclusion(track: Any, detections: np.ndarray, fates: np.ndarray, row: int, rules: Any) -> int:
    """0 if the round may still give this detection to this track."""
    other_class = (detections[row, GROUP] != track.group) * Exclusion.CLASS.value
    return track_exclusion(track, rules) | detection_exclusion(detections, fates, row, rules) | other_class


def exclusions(
    tracks: np.ndarray, detections: np.ndarray, fates: np.ndarray, pairs: Pairs, rules: np.ndarray
) -> np.ndarray:
    """Each pair's `Exclusion` bits."""
    pairs.check_against(tracks, detections)
    found = np.empty(len(pairs), np.int64)
    _exclusions.call(tracks, detections, fates, pairs.index, rules, found)
    return found


@kernel
def track_exclusions(tracks: np.ndarray, row: int, rules: np.ndarray) -> int:
    """One track's `Exclusion` bits."""
    return track_exclusion(tracks[row], rules[0])


def open_rows(tracks: np.ndarray, detections: Detections, rules: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the tracks and of the detections that take part."""
    masks = np.empty(len(tracks), np.bool_), np.empty(len(detections), np.bool_)
    _open_rows.call(tracks, detections.rows, detections.fates, rules, *masks)
    return masks


@FrameKernel
def _exclusions(
    tracks: np.ndarray, detections: np.ndarray, fates: np.ndarray, index: np.ndarray, rules: np.ndarray,
    found: np.ndarray,
) -> None:  # fmt: skip
    for pair in range(len(index)):
        found[pair] = exclusion(tracks[index[pair, 0]], detections, fates, index[pair, 1], rules[0])


@FrameKernel
def _open_rows(
    tracks: np.ndarray, detections: np.ndarray, fates: np.ndarray, rules: np.ndarray, open_tracks: np.ndarray,
    open_detections: np.ndarray,
) -> None:  # fmt: skip
    for row in range(len(tracks)):
        open_tracks[row] = track_exclusion(tracks[row], rules[0]) == 0
    for row in range(len(detections)):
        open_detections[row] = detection_exclusion(detections, fates, row, rules[0]) == 0


@AllocatingFrameKernel
def list_open_pairs(
    tracks: np.ndarray, detections: np.ndarray, fates: np.ndarray, rules: np.ndarray, index: np.ndarray
) -> int:
    """Count all pairs that take part, and write as many as `index` has room for."""
    open_detections, found = np.empty(len(detections), np.int64), 0
    for row in range(len(detections)):
        open_detections[found] = row
        found += detection_exclusion(detections, fates, row, rules[0]) == 0
    count = 0
    for track in range(len(tracks)):
        for row in open_detections[: 0 if track_exclusion(tracks[track], rules[0]) else found]:
            if not exclusion(tracks[track], detections, fates, row, rules[0]):
                if count < len(index):
                    index[count, 0], index[count, 1] = track, row
                count += 1
    return count
