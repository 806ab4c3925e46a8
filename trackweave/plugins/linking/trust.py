"""What a detector's scores are worth, learned from how often another camera confirms a box of that score."""

import numpy as np

from trackweave.core.runtime.compiled import helper

BINS = 16
CONFIRMED, ALL, TRUST = range(3)
_PRIOR, _MEMORY = 5.0, 500.0  # boxes


def first_trust() -> np.ndarray:
    return np.zeros((3, BINS))


@helper
def bin_of(score: float) -> int:
    return int(min(max(score * BINS, 0), BINS - 1))


@helper
def count_box(trust: np.ndarray, score: float, is_confirmed: bool, weight: float) -> None:
    at = bin_of(score)
    kept = 1 - weight / _MEMORY
    trust[CONFIRMED, at], trust[ALL, at] = (
        kept * trust[CONFIRMED, at] + weight * is_confirmed,
        kept * trust[ALL, at] + weight,
    )


@helper
def revise_trust(trust: np.ndarray) -> None:
    """Each score's rate of confirmation, as a share of the best score's: real objects are often hidden too."""
    best = 0.0
    for at in range(BINS):
        best = max(best, trust[CONFIRMED, at] / (trust[ALL, at] + _PRIOR))
    above = 1.0
    for at in range(BINS - 1, -1, -1):  # a score that was seldom seen counts as the next higher does
        if best > 0:
            above = min((trust[CONFIRMED, at] / best + _PRIOR * above) / (trust[ALL, at] + _PRIOR), 1.0)
        trust[TRUST, at] = above
    proven = 0.0
    for at in range(BINS):  # and none for less than a lower one has proved to
        if best > 0:
            proven = max(proven, trust[CONFIRMED, at] / (trust[ALL, at] + _PRIOR) / best)
        trust[TRUST, at] = max(trust[TRUST, at], proven, 0.02)
