"""The Kalman filter of one axis of a box: its two edges and their velocities, with the full covariance.

Edges are measured one by one, so each can have its own noise, and one that is cut off can be left out.
"""

import numpy as np

from trackweave.core.runtime.compiled import helper

# A filter is a (6, 4) array. The covariance comes first, in the order low edge, high edge, and their velocities.
MEAN, HISTORY = 4, 5
FILTER_SHAPE = (6, 4)
LOW, HIGH, LOW_SPEED, HIGH_SPEED = range(4)
TREND, RESIZE = 2, 3  # in `HISTORY`, after the edges last observed: recent surprises of the centre and of the size

# An outlook is what one axis of a track's next detection should be like. From `VARIANCE` on, each edge has an entry.
COVARIANCE, TURN, VARIANCE, NOISE, HIDDEN, UNSEEN = 0, 1, 2, 4, 6, 8
OUTLOOK_WIDTH = 10
# TURN: the variance that a sudden change of course adds to the centre.
# HIDDEN: how far the edge may lie further in, cut by an occluder or the border.
# UNSEEN: how far it may lie further out, because the border cut it the last time.

_NOISE_PER_DOUBT = 22.0


@helper
def size_of(state: np.ndarray) -> float:
    return state[MEAN, HIGH] - state[MEAN, LOW]


@helper
def speed_of(state: np.ndarray) -> float:
    return (state[MEAN, LOW_SPEED] + state[MEAN, HIGH_SPEED]) / 2


@helper
def noise_factor(confidence: float) -> float:
    """How many times the usual measurement variance a detection has."""
    return 1 + _NOISE_PER_DOUBT * min(1.0, max(0.0, 1 - confidence))


@helper
def may_be_cut(outlook: np.ndarray) -> bool:
    return outlook[HIDDEN + LOW] + outlook[HIDDEN + HIGH] + outlook[UNSEEN + LOW] + outlook[UNSEEN + HIGH] > 0


@helper
def cuts(outlook: np.ndarray, low_error: float, high_error: float) -> tuple[float, float]:
    """For each edge, as much of its error beyond the other's as something in the way can explain."""
    return (
        min(outlook[HIDDEN + LOW], max(-outlook[UNSEEN + LOW], low_error - high_error)),
        max(-outlook[HIDDEN + HIGH], min(outlook[UNSEEN + HIGH], high_error - low_error)),
    )


@helper
def entry_variance(low_cut: float, high_cut: float) -> float:
    """Of an object's first step into the picture. Its first sliver said nothing of its size or speed."""
    return (min(low_cut, 0.0) ** 2 + max(high_cut, 0.0) ** 2) / 4


@helper
def begin(state: np.ndarray, speed: float, speed_variance: float, growth_variance: float) -> None:
    """Give a filter whose edges are set a velocity, and no covariance but the velocity's."""
    for row in range(4):
        for column in range(4):
            state[row, column] = 0.0
    for edge in range(2):
        state[MEAN, LOW_SPEED + edge] = speed
        state[LOW_SPEED + edge, LOW_SPEED + edge] = speed_variance + growth_variance
        state[LOW_SPEED + edge, HIGH_SPEED - edge] = speed_variance - growth_variance


@helper
def spread(state: np.ndarray, steps: float, acceleration: float, growth: float, drift: float) -> None:
    """Carry the covariance `steps` frames ahead. The variances are of one frame, and act on both edges."""
    for edge in range(2):
        for other in range(4):
            state[edge, other] += steps * state[LOW_SPEED + edge, other]
    for other in range(4):
        for edge in range(2):
            state[other, edge] += steps * state[other, LOW_SPEED + edge]
    for edge in range(2):
        for other in range(2):
            added = steps * (acceleration + (growth if edge == other else -growth))
            state[edge, other] += steps * drift + added * steps * steps * (1 / 3)
            state[edge, LOW_SPEED + other] += added * steps * 0.5
            state[LOW_SPEED + edge, other] += added * steps * 0.5
            state[LOW_SPEED + edge, LOW_SPEED + other] += added


@helper
def hold_size(state: np.ndarray) -> None:
    """Leave the covariance no doubt that both edges move alike."""
    for other in range(4):
        state[LOW_SPEED, other] = state[HIGH_SPEED, other] = (state[LOW_SPEED, other] + state[HIGH_SPEED, other]) / 2
    for other in range(4):
        state[other, LOW_SPEED] = state[other, HIGH_SPEED] = (state[other, LOW_SPEED] + state[other, HIGH_SPEED]) / 2


@helper
def loosen(state: np.ndarray, variance: float, steps: float) -> None:
    """Allow for a change of velocity that has moved the box by this much over so many frames."""
    rate = 1 / steps
    for row in range(4):
        for column in range(4):
            state[row, column] += (
                variance * (rate if row >= LOW_SPEED else 1.0) * (rate if column >= LOW_SPEED else 1.0)
            )


@helper
def correct(state: np.ndarray, edge: int, measured: float, variance: float) -> None:
    precision, error = 1 / (state[edge, edge] + variance), measured - state[MEAN, edge]
    shared = state[edge, 0], state[edge, 1], state[edge, 2], state[edge, 3]
    for row in range(4):
        gain = shared[row] * precision
        state[MEAN, row] += gain * error
        for column in range(4):
            state[row, column] -= gain * shared[column]


@helper
def scale_covariance(state: np.ndarray, factor: float) -> None:
    for row in range(4):
        for column in range(4):
            state[row, column] *= factor


@helper
def move(state: np.ndarray, middle: float, zoom: float, speed: float) -> None:
    """Put the filter into new pixels, in which it has this centre and velocity."""
    half, growth = zoom * size_of(state) / 2, zoom * (state[MEAN, HIGH_SPEED] - state[MEAN, LOW_SPEED]) / 2
    state[MEAN, LOW], state[MEAN, HIGH] = middle - half, middle + half
    state[MEAN, LOW_SPEED], state[MEAN, HIGH_SPEED] = speed - growth, speed + growth
    scale_covariance(state, zoom * zoom)
