"""What a detector's scores are worth, learned from how often another camera confirms a box of that score."""

import numpy as np

from trackweave.core.runtime.compiled import helper

BINS = 16
CONFIRMED, ALL, TRUST, NOISE = range(4)
_WALLED, _OPEN = 0.2, 0.5  # rates of confirmation: where even the best score seldom is, its lack says nothing
_PRIOR, _SCEPTICISM, _MEMORY = 5.0, 20.0, 500.0  # boxes


def first_trust() -> np.ndarray:
    trust = np.zeros((4, BINS))
    trust[NOISE] = 1
    return trust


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
def learn_noise(trust: np.ndarray, score: float, excess: float) -> None:
    """Boxes of some scores are less exact than others. This is the factor on their variance."""
    for at in range(max(bin_of(score) - 1, 0), min(bin_of(score) + 2, BINS)):
        factor = trust[NOISE, at]
        trust[NOISE, at] = min(max(factor * (1 + 0.01 * excess), 1.0), 9.0)


@helper
def revise_trust(trust: np.ndarray) -> None:
    """Each score's rate of confirmation, as a share of the best scores': real objects are often hidden too."""
    best, confirmed, boxes = 0.0, 0.0, _SCEPTICISM
    for at in range(BINS - 1, -1, -1):
        confirmed, boxes = confirmed + trust[CONFIRMED, at], boxes + trust[ALL, at]
        best = max(best, confirmed / boxes)
    above = 1.0
    for at in range(BINS - 1, -1, -1):  # a score that was seldom seen counts as the next higher does
        if best > 0:
            above = min((trust[CONFIRMED, at] / best + _PRIOR * above) / (trust[ALL, at] + _PRIOR), 1.0)
        trust[TRUST, at] = above
    proven, say = 0.0, min(max((best - _WALLED) / (_OPEN - _WALLED), 0.0), 1.0)
    for at in range(BINS):  # and none for less than a lower one has proved to
        if best > 0:
            proven = max(proven, trust[CONFIRMED, at] / (trust[ALL, at] + _PRIOR) / best)
        trust[TRUST, at] = max(1 - say * (1 - max(trust[TRUST, at], min(proven, 1.0))), 0.02)
