"""The second half of a frame in `adaptive_kalman`: correcting and starting filters, and learning from them."""

from typing import Any

import numpy as np

from trackweave.core.data.geometry import area, box_at, centre
from trackweave.core.data.table import SEEN_AT, SEEN_SCORE, State
from trackweave.core.runtime.compiled import FrameKernel, helper
from trackweave.plugins.motion import edge_filter as edges
from trackweave.plugins.motion.edge_filter import HIGH, HISTORY, LOW, LOW_SPEED, MEAN, noise_factor, size_of, speed_of
from trackweave.plugins.motion.scene import EDGE_NOISE, SPEED, learn, note_course, note_edges, note_track
from trackweave.plugins.motion.shared_shift import is_witness, trusted_mean

_TURN_FROM, _TURN_SHARE = 4.0, 0.5  # both edges off by this many variances is a turn, which loosens the filter so much
_SHRINK_FROM = 5.1  # a box that is smaller by more variances is partly hidden, by something that was not detected
_SETTLED = 5  # detections; until then it is the predicted size that is in doubt
_HIDDEN_NOISE, _UNSEEN_VARIANCE = 3.0, 4.0  # times the square of a cut
_ABUTTING, _CUT_NOISE = 0.025, 1e4  # times the size, and its square
_LASTING_SHARE = 0.05  # of a shared shift, which lost tracks take on as velocity
_FLOW_SHARE, _NO_FLOW, _MOST_NEIGHBOURS = 0.8, 1e-3, 256
_FIRST_GROWTH = 0.15**2  # times the variance of the first speed


@helper
def _common_error(tracks: np.ndarray, predicted: np.ndarray) -> tuple[float, float]:
    """The mean error of the settled tracks' centres, shrunk towards zero when few tracks vouch for it."""
    dx = dy = weights = squares = 0.0
    for row in range(len(tracks)):
        track = tracks[row]
        if is_witness(track):
            (x, y), (expected_x, expected_y) = centre(box_at(track.recent, 0)), centre(box_at(predicted, row))
            weight = track.recent[0, SEEN_SCORE] ** 2 / area(box_at(predicted, row))
            dx, dy = dx + weight * (x - expected_x), dy + weight * (y - expected_y)
            weights, squares = weights + weight, squares + weight**2
    return trusted_mean(dx, dy, weights, squares)


@helper
def _hidden_noise(cut: float, gap: float, size: float) -> float:
    """The variance of an edge that seems cut. It surely is, if it lies just where the thing in front ends."""
    if cut <= 0:
        return 0.0
    return _CUT_NOISE * size * size if abs(gap) < _ABUTTING * size else _HIDDEN_NOISE * cut * cut


@helper
def _update(track: Any, axis: int, state: np.ndarray, outlook: np.ndarray, scene: np.ndarray, shift: float) -> None:
    """Correct one axis of a track with its new observation, and write its box."""
    low, high, confidence = track.recent[0, axis], track.recent[0, axis + 2], track.recent[0, SEEN_SCORE]
    low_noise = outlook[edges.NOISE + LOW] * noise_factor(confidence)
    high_noise = outlook[edges.NOISE + HIGH] * noise_factor(confidence)
    low_variance, high_variance = state[LOW, LOW] + low_noise, state[HIGH, HIGH] + high_noise
    low_error, high_error = low - state[MEAN, LOW], high - state[MEAN, HIGH]
    weight = max(confidence, 0.0) * (track.hits > 2 and track.misses == 0)
    gap = max(1.0, track.recent[0, SEEN_AT] - track.recent[1, SEEN_AT])

    low_cut, high_cut = edges.cuts(outlook, low_error, high_error)
    if low_cut and high_cut:
        low_cut, high_cut = (low_cut, 0.0) if abs(low_error) > abs(high_error) else (0.0, high_cut)
    if low_cut or high_cut:  # an edge that is hidden says nothing; one that comes into view says nothing of speed
        low_noise += _hidden_noise(low_cut, low_error - outlook[edges.HIDDEN + LOW], size_of(state))
        high_noise += _hidden_noise(-high_cut, high_error + outlook[edges.HIDDEN + HIGH], size_of(state))
        state[LOW, LOW] += _UNSEEN_VARIANCE * min(low_cut, 0.0) ** 2
        state[HIGH, HIGH] += _UNSEEN_VARIANCE * max(high_cut, 0.0) ** 2
        if track.hits == 2:
            edges.loosen(state, edges.entry_variance(low_cut, high_cut), gap)
        state[HISTORY, edges.TREND] = state[HISTORY, edges.RESIZE] = 0.0
    else:
        note_edges(scene, weight, low_error**2 / low_variance, high_error**2 / high_variance)
        state[MEAN, LOW], state[MEAN, HIGH] = state[MEAN, LOW] + shift, state[MEAN, HIGH] + shift
        low_error, high_error = low_error - shift, high_error - shift
        both, shared, resize = low_variance + high_variance, 2 * state[LOW, HIGH], high_error - low_error
        moved = (low_error + high_error) / np.sqrt(both + shared)
        note_course(scene, state, weight, moved, resize / np.sqrt(both - shared))
        surprise = min(low_error**2 / low_variance, high_error**2 / high_variance)
        if low_error * high_error > 0 and surprise > _TURN_FROM:
            turn = _TURN_SHARE * min(low_error**2, high_error**2) * (1 - _TURN_FROM / surprise)
            edges.loosen(state, turn, gap)
        excess = resize**2 / _SHRINK_FROM - both + shared
        if resize < 0 and excess > 0 and track.hits > _SETTLED:
            blame = low_error**2 / (low_error**2 + high_error**2)
            low_noise, high_noise = low_noise + blame * excess, high_noise + (1 - blame) * excess
    edges.correct(state, LOW, low, low_noise)
    edges.correct(state, HIGH, high, high_noise)
    if not size_of(state) > 0.2 * (high - low):
        state[MEAN, LOW], state[MEAN, HIGH] = low, high
    note_track(scene, weight, speed_of(state) / size_of(state), size_of(state))
    track.box[axis] = low if low_cut > 0 else state[MEAN, LOW]
    track.box[axis + 2] = high if high_cut < 0 else state[MEAN, HIGH]
    if track.box[axis] >= track.box[axis + 2]:
        track.box[axis], track.box[axis + 2] = low, high


@helper
def _flow(tracks: np.ndarray, filters: np.ndarray, newborn: Any) -> tuple[float, float]:
    """The velocity of the tracks that are near a new one, and of its size."""
    box = box_at(newborn.recent, 0)
    (x, y), speed_x, speed_y, weights = centre(box), 0.0, 0.0, _NO_FLOW
    for row in range(0, len(tracks), len(tracks) // _MOST_NEIGHBOURS + 1):
        if tracks[row].state == State.ACTIVE and tracks[row].hits > 1:
            other = box_at(tracks[row].recent, 0)
            (other_x, other_y), ratio = centre(other), area(other) / area(box)
            width, height = max(box[2] - box[0], other[2] - other[0]), max(box[3] - box[1], other[3] - other[1])
            distance = ((other_x - x) / width) ** 2 + ((other_y - y) / height) ** 2  # a new box may be a sliver
            weight = 1 / (1 + distance + 4 * (ratio + 1 / ratio - 2)) ** 2 if ratio > 0 else 0.0
            speed_x += weight * speed_of(filters[row, 0])
            speed_y += weight * speed_of(filters[row, 1])
            weights += weight
    return _FLOW_SHARE * speed_x / weights, _FLOW_SHARE * speed_y / weights


@helper
def _start(track: Any, axis: int, state: np.ndarray, scene: np.ndarray, speed: float, rules: Any) -> None:
    state[MEAN, LOW], state[MEAN, HIGH] = track.recent[0, axis], track.recent[0, axis + 2]
    unit = size_of(state) ** 2
    variance = unit * (scene[SPEED] + rules.first_speed)
    edges.begin(state, speed, variance, _FIRST_GROWTH * variance)
    for edge in range(2):
        state[edge, edge] = unit * scene[EDGE_NOISE + edge] * noise_factor(track.recent[0, SEEN_SCORE])


@FrameKernel
def observe(
    tracks: np.ndarray, predicted: np.ndarray, filters: np.ndarray, outlooks: np.ndarray, scenes: np.ndarray,
    settings: np.ndarray, has_warp: bool,
) -> None:  # fmt: skip
    rules, births = settings[0], 0
    error = (0.0, 0.0) if has_warp else _common_error(tracks, predicted)
    for row in range(len(tracks)):
        track = tracks[row]
        births += track.observed and track.hits == 1
        for axis in range(2):
            state, shift = filters[row, axis], rules.shared_shift * error[axis]
            if track.observed and track.hits > 1:
                _update(track, axis, state, outlooks[row, axis], scenes[axis], shift)
            for edge in range(2):
                if track.observed:
                    state[HISTORY, edge] = track.recent[0, axis + 2 * edge]
                else:
                    state[MEAN, edge] += shift
                    state[MEAN, LOW_SPEED + edge] += _LASTING_SHARE * shift
    for axis in range(2):
        learn(scenes[axis], rules)
    for row in range(len(tracks) if births else 0):
        if tracks[row].observed and tracks[row].hits == 1:
            flow = _flow(tracks, filters, tracks[row])
            for axis in range(2):
                _start(tracks[row], axis, filters[row, axis], scenes[axis], flow[axis], rules)
