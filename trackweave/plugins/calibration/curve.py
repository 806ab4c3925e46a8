"""The curve from scores to confidences, fitted to samples. It depends on the order of the scores alone.

Samples are split into bands of equal size, and each band is compared with the detector's best boxes. The log-odds that
a band's boxes are objects are linear in those differences.
"""

import numpy as np

from trackweave.core.data.detections import OWN_SCORE
from trackweave.core.data.detections import SCORE as WORKING_SCORE
from trackweave.core.runtime.compiled import AllocatingFrameKernel, FrameKernel, helper
from trackweave.plugins.calibration.samples import CLEAR, CROWDING, JITTER, REPEAT, SCORE, SCORE_BEFORE

BANDS = 20
_FEWEST = 12  # samples in a band, once there are enough for six

# A band's sums. Those from `_LINKED` on are over the samples that had a frame before them.
_COUNT, _CLEAR, _CROWDING, _LINKED, _REPEAT, _JITTER, _RANK_CHANGE = range(7)

# Log-odds: of the best boxes, and for each unit by which a band falls short of them.
_BEST, _PER_REPEAT, _PER_CLEAR, _PER_JITTER, _PER_RANK_CHANGE, _PER_RANK = 4.7, 4.5, 3.1, 2.0, 8.8, 0.34
_PER_CROWDING, _USUAL_CROWDING = 5.8, 0.2  # in a crowd even a false box finds a predecessor
_FIRST_BEST, _FIRST_PER_CLEAR, _FIRST_PER_RANK, _FIRST_FRAMES = 3.5, 3.0, 0.41, 1.3  # before anything has repeated

_MOST_CALM = 0.06  # clutter that stays at the bottom earns no more for its steady rank

FAINT_CONFIDENCE = 0.5  # enough to continue a track, but not to start one


@helper
def _total(values: np.ndarray) -> float:
    """A kernel that uses numba's `sum` imports SciPy in every process."""
    total = 0.0
    for index in range(len(values)):
        total += values[index]
    return total


@helper
def _split(samples: np.ndarray, order: np.ndarray, ends: np.ndarray) -> int:
    """Find where each band ends, keeping equal scores together. Returns the number of bands."""
    total, bands, start = len(order), 0, 0
    size = max(total / BANDS, min(total / 6, _FEWEST), 1.0)
    while start < total:
        end = int(start + size + 0.5)
        end = total if total - end < size / 2 or bands == len(ends) - 1 else end
        while end < total and samples[order[end], SCORE] == samples[order[end - 1], SCORE]:
            end += 1
        ends[bands] = start = end
        bands += 1
    return bands


@helper
def _add_up(samples: np.ndarray, order: np.ndarray, ends: np.ndarray, scores: np.ndarray, sums: np.ndarray) -> None:
    ranks, start = np.zeros(len(ends)), 0
    for band, end in enumerate(ends):
        scores[band] = samples[order[(start + end) // 2], SCORE]
        for row in order[start:end]:
            sums[band, _COUNT] += 1
            sums[band, _CLEAR] += samples[row, CLEAR]
            sums[band, _CROWDING] += samples[row, CROWDING]
        start = end
    for band in range(len(ends)):
        ranks[band] = (_total(sums[:band, _CLEAR]) + sums[band, _CLEAR] / 2) / _total(sums[:, _CLEAR])
    start = 0
    for band, end in enumerate(ends):
        lowest, highest = samples[order[start], SCORE], samples[order[end - 1], SCORE]
        for row in order[start:end]:
            if not np.isnan(samples[row, REPEAT]):
                sums[band, _LINKED] += 1
                sums[band, _REPEAT] += samples[row, REPEAT]
                sums[band, _JITTER] += samples[row, JITTER]
            before = samples[row, SCORE_BEFORE]
            if before < lowest or before > highest:
                other = 0
                for passed in ends[:-1]:
                    other += samples[order[passed], SCORE] <= before
                sums[band, _RANK_CHANGE] += abs(ranks[other] - ranks[band])
        start = end


@helper
def _best_half(sums: np.ndarray) -> np.ndarray:
    """The sums over the better half of the boxes. One that lies inside a better one hardly counts towards a half."""
    best, left = np.full(sums.shape[1], 1e-9), _total(sums[:, _CLEAR]) / 2
    for band in range(len(sums) - 1, -1, -1):
        for column in range(len(best)):
            best[column] += min(1.0, max(left, 0.0) / sums[band, _CLEAR]) * sums[band, column]
        left -= sums[band, _CLEAR]
    return best


@helper
def _rising(values: np.ndarray, weights: np.ndarray) -> None:
    """Isotonic regression, in place: pool neighbours until no value is below the one before."""
    start = 0
    while start < len(values):
        total, weight, least, end = 0.0, 0.0, np.inf, start
        for last in range(start, len(values)):
            total, weight = total + weights[last] * values[last], weight + weights[last]
            if total / weight <= least:
                least, end = total / weight, last + 1
        for index in range(start, end):
            values[index] = least
        start = end


@AllocatingFrameKernel
def fit(samples: np.ndarray, order: np.ndarray, frames: int, knots: np.ndarray) -> int:
    """Write (score, confidence) knots for the samples in `order` of score, and return their number."""
    ends = np.empty(len(knots), np.int64)
    bands = _split(samples, order, ends)
    sums = np.zeros((bands, 7))
    _add_up(samples, order, ends[:bands], knots[:, 0], sums)
    best = _best_half(sums)
    best_clear, best_repeat = best[_CLEAR] / best[_COUNT], (best[_REPEAT] + 0.5) / (best[_LINKED] + 1)
    best_jitter, best_change = best[_JITTER] / best[_LINKED], best[_RANK_CHANGE] / best[_LINKED]
    crowding = best[_CROWDING] / best[_COUNT] - _USUAL_CROWDING

    settled, log_odds, credible = frames / (frames + _FIRST_FRAMES), knots[:bands, 1], np.empty(bands)
    for band in range(bands):  # a small band counts as like the best until its samples say otherwise
        own = sums[band]
        clear = min(1.0, (own[_CLEAR] + best_clear) / (own[_COUNT] + 1) / best_clear)
        repeat = min(1.0, (own[_REPEAT] + 2 * best_repeat) / (own[_LINKED] + 2) / best_repeat)
        jitter = max(0.0, (own[_JITTER] + 2 * best_jitter) / (own[_LINKED] + 2) - best_jitter)
        change = max(-_MOST_CALM, (own[_RANK_CHANGE] + 2 * best_change) / (own[_LINKED] + 2) - best_change)
        faults = _PER_REPEAT * (1 - repeat) + _PER_CLEAR * (1 - clear) + _PER_JITTER * jitter
        faults += _PER_RANK_CHANGE * change + _PER_CROWDING * crowding
        log_odds[band] = settled * (_BEST - faults) + (1 - settled) * (_FIRST_BEST - _FIRST_PER_CLEAR * (1 - clear))
        credible[band] = own[_COUNT] * (clear * np.exp(-jitter)) ** 2
    for band in range(bands):
        rank = 0.01 + 0.98 * (_total(credible[:band]) + credible[band] / 2) / _total(credible)
        log_odds[band] += (settled * _PER_RANK + (1 - settled) * _FIRST_PER_RANK) * np.log(rank / (1 - rank))
    _rising(log_odds, sums[:, _COUNT])
    for band in range(bands):
        knots[band, 1] = 1 / (1 + np.exp(-log_odds[band]))
    return bands


@FrameKernel
def apply(detections: np.ndarray, knots: np.ndarray, faint: float, vouched: float, doubted: float) -> bool:
    """Write each detection's confidence. Returns whether a box was held back only for being scored under `faint`."""
    held_back = False
    for row in range(len(detections)):
        score, above = detections[row, OWN_SCORE], 0
        for knot in range(len(knots)):
            above += knots[knot, 0] <= score
        low, high = knots[max(above - 1, 0)], knots[min(above, len(knots) - 1)]
        confidence = low[1] + (high[1] - low[1]) * (score - low[0]) / max(high[0] - low[0], 1e-300) * (high[0] > low[0])
        if score >= vouched:
            confidence = max(confidence, FAINT_CONFIDENCE)
        elif score < doubted:
            confidence = min(confidence, FAINT_CONFIDENCE)
        elif score < faint and confidence > FAINT_CONFIDENCE:
            confidence, held_back = FAINT_CONFIDENCE, True
        detections[row, WORKING_SCORE] = confidence
    return held_back
