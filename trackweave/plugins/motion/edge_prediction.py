"""The first half of a frame in `adaptive_kalman`: where each track should be, and where it could be."""

from typing import Any

import numpy as np

from trackweave.core.data.geometry import warp_point, warp_zoom
from trackweave.core.data.table import RECENT, SEEN_AT
from trackweave.core.runtime.compiled import FrameKernel, helper
from trackweave.plugins.motion import edge_filter as edges
from trackweave.plugins.motion.edge_filter import HIGH, HIGH_SPEED, LOW, LOW_SPEED, MEAN, size_of, speed_of
from trackweave.plugins.motion.scene import (
    ACCELERATION,
    EDGE_NOISE,
    FLEETING,
    MEAN_SIZE,
)

_PIXEL_SHARE = 0.4  # of the noise, which goes by the scene's mean size rather than the box's: small boxes are noisier
_EDGE_DRIFT, _CENTRE_DRIFT = 4.6, 0.7  # times an edge's lasting noise
_GROWTH = 0.011  # times the acceleration
_NARROWED = 0.66  # of its size a few detections earlier
_TURN = 0.25**2  # times the square of the size
_MOST_VARIANCE = 1.0  # of the centre, in sizes squared; beyond it even an object that stayed put would seem unlikely
_MOST_COVERED_VARIANCE = 0.3**2  # an object that had strayed further from its cover would have been seen
_MOST_SIZE_VARIANCE, _MOST_STEPS = 0.35**2, 8.0  # a size wanders, but not far
_REACH, _MOST_REACH, _MOST_LOST_REACH = 2.0, 2.0, 1.0  # in standard deviations, and in sizes


@FrameKernel
def follow_camera(filters: np.ndarray, warp: np.ndarray) -> None:
    zoom_x, zoom_y = warp_zoom(warp)
    for row in range(len(filters)):
        across, down = filters[row, 0], filters[row, 1]
        x, y = warp_point(warp, across[MEAN, LOW] + size_of(across) / 2, down[MEAN, LOW] + size_of(down) / 2)
        speed_x, speed_y = speed_of(across), speed_of(down)
        edges.move(across, x, zoom_x or 1.0, warp[0, 0] * speed_x + warp[0, 1] * speed_y)
        edges.move(down, y, zoom_y or 1.0, warp[1, 0] * speed_x + warp[1, 1] * speed_y)


@helper
def _advance(state: np.ndarray, is_lost: bool, steps: float, rules: Any) -> None:
    """Move the mean. A lost track keeps its size, and slows down."""
    speed, growth = speed_of(state), (state[MEAN, HIGH_SPEED] - state[MEAN, LOW_SPEED]) / 2
    if is_lost:
        edges.hold_size(state)
        speed /= 1 + rules.slowing * steps
    if is_lost or 4 * steps * growth < -size_of(state):
        growth = 0.0
    state[MEAN, LOW_SPEED], state[MEAN, HIGH_SPEED] = speed - growth, speed + growth
    state[MEAN, LOW] += steps * (speed - growth)
    state[MEAN, HIGH] += steps * (speed + growth)


@helper
def _widen(state: np.ndarray, track: Any, axis: int) -> None:
    """A box that narrowed as it was lost was being hidden: its earlier size was true, and its speed is in doubt."""
    earlier = track.recent[min(track.hits, RECENT) - 1]
    size = earlier[axis + 2] - earlier[axis]
    if track.recent[0, axis + 2] - track.recent[0, axis] < _NARROWED * size and size_of(state) < size:
        missing = (size - size_of(state)) / 2
        state[MEAN, LOW], state[MEAN, HIGH] = state[MEAN, LOW] - missing, state[MEAN, HIGH] + missing
        edges.loosen(state, missing * missing, RECENT)


@FrameKernel
def predict(
    tracks: np.ndarray, filters: np.ndarray, outlooks: np.ndarray, covered: np.ndarray, scenes: np.ndarray,
    settings: np.ndarray, steps: float, clock: float, boxes: np.ndarray, areas: np.ndarray,
) -> None:  # fmt: skip
    """Step every filter, and write its outlook, its box and the area in which to search for it."""
    rules = settings[0]
    for row in range(len(tracks)):
        track = tracks[row]
        is_lost = track.misses > 0
        pace = (speed_of(filters[row, 0]) / size_of(filters[row, 0])) ** 2
        pace += (speed_of(filters[row, 1]) / size_of(filters[row, 1])) ** 2
        for axis in range(2):
            state, scene, outlook = filters[row, axis], scenes[axis], outlooks[row, axis]
            if track.misses == 1:
                _widen(state, track, axis)
            size = size_of(state)
            unit = ((size + _PIXEL_SHARE * scene[MEAN_SIZE]) * (1 / (1 + _PIXEL_SHARE))) ** 2
            _advance(state, is_lost, steps, rules)
            lasting = unit * (1 - scene[FLEETING])
            if not (is_lost and covered[row] and state[LOW, HIGH] > _MOST_COVERED_VARIANCE * size * size):
                acceleration = unit * (scene[ACCELERATION] + rules.acceleration_per_pace * pace)
                growth = 0.0 if is_lost else unit * _GROWTH * scene[ACCELERATION]
                drift = lasting * _CENTRE_DRIFT * (scene[EDGE_NOISE + LOW] + scene[EDGE_NOISE + HIGH])
                edges.spread(state, steps, acceleration, growth, drift)
                size_variance = state[LOW, LOW] + state[HIGH, HIGH] - 2 * state[LOW, HIGH]
                for edge in range(2 * (size_variance < _MOST_SIZE_VARIANCE * unit)):
                    state[edge, edge] += min(steps, _MOST_STEPS) * lasting * _EDGE_DRIFT * scene[EDGE_NOISE + edge]
                if state[LOW, HIGH] > _MOST_VARIANCE * unit:
                    edges.scale_covariance(state, _MOST_VARIANCE * unit / state[LOW, HIGH])
            for edge in range(2):
                outlook[edges.VARIANCE + edge] = state[edge, edge]
                outlook[edges.NOISE + edge] = 2 * unit * scene[FLEETING] * scene[EDGE_NOISE + edge]
            step = 0.0 if is_lost else (clock - track.recent[0, SEEN_AT]) * abs(speed_of(state))
            outlook[edges.COVARIANCE] = state[LOW, HIGH]
            outlook[edges.TURN] = 0.0 if is_lost else _TURN * size * size + step * step

            # Overlap alone reaches half a size with room to spare, but not for a track whose speed is unknown.
            reach = _REACH * np.sqrt((state[LOW, LOW] + state[HIGH, HIGH]) / 2) + 2 * step - size / 2 * (track.hits > 1)
            reach = min((_MOST_LOST_REACH if is_lost else _MOST_REACH) * size, max(0.0, reach))
            boxes[row, axis], boxes[row, axis + 2] = state[MEAN, LOW], state[MEAN, HIGH]
            areas[row, axis], areas[row, axis + 2] = state[MEAN, LOW] - reach, state[MEAN, HIGH] + reach
