"""Smoothing tracks with what came after each box as well as before it."""

import numpy as np

from trackweave.core.data.trajectories import Trajectories
from trackweave.core.runtime.compiled import kernel
from trackweave.core.runtime.kinds import Postprocess
from trackweave.core.runtime.parameters import param
from trackweave.plugins.postprocess.paths import SCORE, Paths, centred, cornered

SPEED_VARIANCE = 1e4  # before a track's first box, against a box's own variance of 1: next to no opinion
_LEFT_OUT_SECONDS = 0.2
_NARROWEST, _WIDTHS_TRIED = 0.25, 9  # frames, and a count
_AS_GOOD = 1.002  # among errors this close, the narrowest width wins
_LARGEST_JITTER = 0.2  # box sizes


class Smooth(Postprocess):
    """Removes jitter with a constant-velocity Kalman filter and the Rauch-Tung-Striebel backward pass."""

    seconds: float = param(
        0.1, "Roughly how far back and ahead boxes are averaged.", ge=0.001, le=60, search=(0.02, 0.4)
    )
    score_power: float = param(
        4.0, "A box weighs as much as its score to this power; 0 trusts all alike.", ge=0, le=8, search=(0.0, 8.0)
    )
    trust_from: float | None = param(
        None, "Move boxes with a higher score less and less, and not at all at 1.", lt=1, search=(0.5, 0.95)
    )
    adapt: bool = param(False, "Take `seconds` as the most, and choose the width that suits this recording.")

    def process(self, trajectories: Trajectories) -> Trajectories:
        paths = Paths(trajectories)
        boxes, scores = centred(paths.rows), paths.rows[:, SCORE].clip(0.1, 1)
        steady = boxes - centred(paths.camera_drift())
        variances, span = scores**-self.score_power, self.seconds * self.context.fps
        if self.adapt:
            moves = self._adapted_moves(paths, steady, variances, span)
        else:
            moves = smoothed(paths, steady, variances, span)[0] - steady
        if self.trust_from is not None:
            moves *= np.minimum((1 - scores) / (1 - self.trust_from), 1)[:, None]
        moves[:, 2:] = np.maximum(moves[:, 2:], -boxes[:, 2:] / 2)  # a sudden shrinking must not overshoot zero
        paths.rows[:, :4] = cornered(boxes + moves)
        return trajectories.with_rows(paths.frames, paths.rows)

    def _adapted_moves(self, paths: Paths, steady: np.ndarray, variances: np.ndarray, widest: float) -> np.ndarray:
        """Smooth each coordinate by the width that best predicts boxes that are left out.

        A detector's errors last a while, so boxes are left out in runs.
        """
        run = max(round(_LEFT_OUT_SECONDS * self.context.fps), 1)
        each = np.arange(len(steady))
        place, remaining = each - paths.first.repeat(paths.sizes), paths.last.repeat(paths.sizes) - each
        left_out = (place // run % 4 == 2) & (remaining >= 2 * run)
        before, middle, after = paths.spaced_rows(1)
        if not (left_out.any() and len(middle)):
            return np.zeros_like(steady)
        sizes, variances = np.tile(centred(paths.rows)[:, 2:], 2), variances / np.median(variances)
        spans, blind = np.geomspace(min(_NARROWEST, widest), widest, _WIDTHS_TRIED), np.where(left_out, 1e6, variances)
        errors = [np.abs((smoothed(paths, steady, blind, span)[0] - steady) / sizes)[left_out].sum(0) for span in spans]
        chosen = spans[(errors <= np.min(errors, axis=0) * _AS_GOOD).argmax(axis=0)]
        smooth = np.hstack([smoothed(paths, steady[:, [at]], variances, span)[0] for at, span in enumerate(chosen)])
        # At low frame rates real moves look like jitter, but are larger than a detector's errors.
        jitter = np.abs((steady[before] + steady[after] - 2 * steady[middle]) / sizes[middle]).mean(axis=0)
        return (smooth - steady) / (1 + (jitter / _LARGEST_JITTER) ** 2)


def smoothed(
    paths: Paths, values: np.ndarray, variances: np.ndarray, span: float, speed_variance: float = SPEED_VARIANCE
) -> tuple[np.ndarray, np.ndarray]:
    """Smooth each column of (R, C) values over `span` frames. Returns the values and their change per frame.

    Acceleration is white noise of density span⁻⁴, which makes the result the cubic smoothing spline of that width.
    """
    states = np.empty((values.shape[1], len(values), 2))
    for measured, result in zip(values.T.copy(), states, strict=True):
        _smooth(paths.times, paths.continues, measured, variances, span**-4.0, speed_variance, result)
    return states[..., 0].T, states[..., 1].T


@kernel
def _smooth(
    times: np.ndarray, continues: np.ndarray, measured: np.ndarray, variances: np.ndarray, noise: float,
    speed_variance: float, states: np.ndarray,
) -> None:  # fmt: skip
    """The covariance of value and speed is [[a, b], [b, c]]."""
    gains = np.empty((len(times), 4))  # P Fᵀ (F P Fᵀ + Q)⁻¹, from each row back to the one before
    value = speed = a = b = c = 0.0
    for row in range(len(times)):
        if not continues[row]:
            value, speed, a, b, c = measured[row], 0.0, variances[row], 0.0, speed_variance
        else:
            dt = times[row] - times[row - 1]
            f00, f01, f10, f11 = a + dt * b, b, b + dt * c, c
            a, b, c = f00 + dt * f10 + noise * dt**3 / 3, f10 + noise * dt**2 / 2, c + noise * dt
            inverse = 1 / (a * c - b * b)
            gains[row, 0], gains[row, 1] = (f00 * c - f01 * b) * inverse, (f01 * a - f00 * b) * inverse
            gains[row, 2], gains[row, 3] = (f10 * c - f11 * b) * inverse, (f11 * a - f10 * b) * inverse
            value += dt * speed
            surprise, spread = measured[row] - value, a + variances[row]
            value, speed = value + a / spread * surprise, speed + b / spread * surprise
            a, b, c = a * variances[row] / spread, b * variances[row] / spread, c - b * b / spread
        states[row, 0], states[row, 1] = value, speed
    for row in range(len(times) - 1, 0, -1):
        if continues[row]:
            off_value = states[row, 0] - states[row - 1, 0] - (times[row] - times[row - 1]) * states[row - 1, 1]
            off_speed = states[row, 1] - states[row - 1, 1]
            states[row - 1, 0] += gains[row, 0] * off_value + gains[row, 1] * off_speed
            states[row - 1, 1] += gains[row, 2] * off_value + gains[row, 3] * off_speed
