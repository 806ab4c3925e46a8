"""The constant-velocity Kalman filter of one box.

All noise is diagonal, so each of the four measured coordinates is a filter of its own, with a position, a velocity
and a 2×2 covariance. A filter is a (5, 4) array: those five numbers for each coordinate.
"""

from typing import Any

import numpy as np

from trackweave.core.data.geometry import Box, centre, warp_point, warp_zoom
from trackweave.core.runtime.compiled import helper

POSITION, VELOCITY, POSITION_VARIANCE, COVARIANCE, VELOCITY_VARIANCE = range(5)

# What is measured besides the centre: area and aspect, aspect and height, or width and height.
FORMS = ("area", "aspect_height", "width_height")
AREA, ASPECT_HEIGHT, WIDTH_HEIGHT = range(3)

# Rows of a noise table: (5, 4) variances, each multiplied by the square of its coordinate's `_noise_scales`.
FIRST_POSITION, FIRST_VELOCITY, POSITION_DRIFT, VELOCITY_DRIFT, MEASUREMENT = range(5)

Measurement = tuple[float, float, float, float]


@helper
def measure(box: Box, form: int) -> Measurement:
    (x, y), width, height = centre(box), box[2] - box[0], box[3] - box[1]
    if form == AREA:
        return x, y, width * height, width / height
    return x, y, width / height if form == ASPECT_HEIGHT else width, height


@helper
def box_of(state: np.ndarray, form: int) -> Box:
    x, y, width, height = state[POSITION, 0], state[POSITION, 1], state[POSITION, 2], state[POSITION, 3]
    if form == AREA:
        width, height = np.sqrt(width * height), np.sqrt(width / height)
    elif form == ASPECT_HEIGHT:
        width *= height
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


@helper
def noise_scales(state: np.ndarray, form: int) -> Measurement:
    """The squared size that each coordinate's noise is relative to."""
    if form == AREA:
        return 1.0, 1.0, 1.0, 1.0
    width, height = state[POSITION, 2] ** 2, state[POSITION, 3] ** 2
    return (height, height, 1.0, height) if form == ASPECT_HEIGHT else (width, height, width, height)


@helper
def begin(state: np.ndarray, box: Box, form: int, noise: np.ndarray) -> None:
    state[POSITION, 0], state[POSITION, 1], state[POSITION, 2], state[POSITION, 3] = measure(box, form)
    scales = noise_scales(state, form)
    for axis in range(4):
        state[VELOCITY, axis] = state[COVARIANCE, axis] = 0.0
        state[POSITION_VARIANCE, axis] = noise[FIRST_POSITION, axis] * scales[axis]
        state[VELOCITY_VARIANCE, axis] = noise[FIRST_VELOCITY, axis] * scales[axis]


@helper
def advance(state: np.ndarray, steps: float, form: int, noise: np.ndarray) -> None:
    """Predict `steps` frames ahead, adding the noise that so many single steps would add."""
    scales = noise_scales(state, form)
    ramp = steps * (steps - 1) / 2
    for axis in range(4):
        if axis >= 2 and state[POSITION, axis] + steps * state[VELOCITY, axis] <= 0:
            state[VELOCITY, axis] = 0.0  # a size must stay positive
        drift, velocity_drift = noise[POSITION_DRIFT, axis] * scales[axis], noise[VELOCITY_DRIFT, axis] * scales[axis]
        covariance, velocity_variance = state[COVARIANCE, axis], state[VELOCITY_VARIANCE, axis]
        state[POSITION, axis] += steps * state[VELOCITY, axis]
        state[POSITION_VARIANCE, axis] += (
            steps * (2 * covariance + steps * velocity_variance + drift) + ramp * (2 * steps - 1) / 3 * velocity_drift
        )
        state[COVARIANCE, axis] += steps * velocity_variance + ramp * velocity_drift
        state[VELOCITY_VARIANCE, axis] += steps * velocity_drift


@helper
def correct(state: np.ndarray, box: Box, form: int, noise: np.ndarray, doubt: Measurement) -> None:
    """Update with a box. `doubt` multiplies each coordinate's measurement variance."""
    scales, measured = noise_scales(state, form), measure(box, form)
    for axis in range(4):
        variance, covariance = state[POSITION_VARIANCE, axis], state[COVARIANCE, axis]
        precision = 1 / (variance + noise[MEASUREMENT, axis] * scales[axis] * doubt[axis])
        gain, velocity_gain, surprise = (
            variance * precision,
            covariance * precision,
            measured[axis] - state[POSITION, axis],
        )
        state[POSITION, axis] += gain * surprise
        state[VELOCITY, axis] += velocity_gain * surprise
        state[POSITION_VARIANCE, axis] -= gain * variance
        state[COVARIANCE, axis] -= gain * covariance
        state[VELOCITY_VARIANCE, axis] -= velocity_gain * covariance


@helper
def follow_camera(state: np.ndarray, warp: np.ndarray, form: int) -> None:
    """Move the filter into this frame's pixels. The covariance is zoomed but not rotated, so it stays diagonal."""
    zoom_x, zoom_y = warp_zoom(warp)
    state[POSITION, 0], state[POSITION, 1] = warp_point(warp, state[POSITION, 0], state[POSITION, 1])
    speed_x, speed_y = state[VELOCITY, 0], state[VELOCITY, 1]
    state[VELOCITY, 0] = warp[0, 0] * speed_x + warp[0, 1] * speed_y
    state[VELOCITY, 1] = warp[1, 0] * speed_x + warp[1, 1] * speed_y
    size_zooms = measure((0.0, 0.0, zoom_x, zoom_y), form)
    zooms = zoom_x, zoom_y, size_zooms[2], size_zooms[3]
    for axis in range(4):
        for row in range(POSITION if axis >= 2 else POSITION_VARIANCE, 5):
            state[row, axis] *= zooms[axis] if row <= VELOCITY else zooms[axis] ** 2


@helper
def copy_filter(target: np.ndarray, source: Any) -> None:
    for row in range(5):
        for axis in range(4):
            target[row, axis] = source[row, axis]
