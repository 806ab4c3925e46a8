"""The Kalman motion stage: one filter for each track, all stepped in one call."""

from typing import Any, Literal

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.geometry import Box, area, between, box_at, centre, store_box
from trackweave.core.data.table import SEEN_AT, SEEN_SCORE, Column, State
from trackweave.core.runtime.compiled import FrameKernel, helper, kernel, pack
from trackweave.core.runtime.kinds import Motion
from trackweave.core.runtime.parameters import param
from trackweave.plugins.motion.kalman_steps import (
    AREA,
    ASPECT_HEIGHT,
    FIRST_POSITION,
    FIRST_VELOCITY,
    FORMS,
    MEASUREMENT,
    POSITION,
    POSITION_DRIFT,
    POSITION_VARIANCE,
    VELOCITY,
    VELOCITY_DRIFT,
    Measurement,
    advance,
    begin,
    box_of,
    copy_filter,
    correct,
    follow_camera,
    measure,
    noise_scales,
)
from trackweave.plugins.motion.shared_shift import is_witness, trusted_mean

_SORT_NOISE = [[10, 10, 10, 10], [1e4, 1e4, 1e4, 0], [1, 1, 1, 1], [0.01, 0.01, 1e-4, 0], [1, 1, 10, 10]]
_ASPECT_DEVIATIONS = [0.01, 1e-5, 0.01, 1e-5, 0.1]
_MAX_RETRACE = 1000  # steps; a longer gap is retraced in longer steps
_LASTING_SHARE = 0.05  # of a shared shift, which lost tracks take on as velocity
_NOW, _AT_LAST_MATCH = 0, 1  # the filters that a track keeps


class Kalman(Motion):
    """A constant-velocity Kalman filter, stepped by elapsed time and moved with the camera."""

    recordable = True

    form: Literal["area", "aspect_height", "width_height"] = param(
        "width_height",
        "What is measured besides the centre. 'area' is SORT's, with its fixed noise in pixels; "
        "the others' noise is relative to the box's size.",
    )
    position_noise: float = param(0.05, "How far a box drifts in a frame.", gt=0, search=(0.01, 0.2))
    velocity_noise: float = param(0.00625, "How much its velocity changes in a frame.", gt=0, search=(0.001, 0.05))
    first_speed: float = param(0.0625, "How far a new track may be moving in a frame.", gt=0, search=(0.02, 0.5))
    measurement_noise: float = param(0.05, "How far off a detection is.", gt=0, search=(0.01, 0.2))
    weak_doubt: float = param(
        0.0, "Multiply the measurement variance by 1 + this × (1 - score)².", ge=0, search=(0.0, 200.0)
    )
    shrink_doubt: float = param(
        0.0,
        "Likewise by 1 + this × the square of the share by which the box is narrower, or shorter, than predicted, as "
        "it is when an occluder or the image's border cuts it.",
        ge=0,
        search=(0.0, 1000.0),
    )
    size_noise: float = param(1.0, "The drift of sizes, as a multiple of the centre's.", gt=0, search=(0.2, 2.0))
    growth_noise: float = param(1.0, "The same for their velocities.", ge=0, search=(0.05, 2.0))
    noise_fps: float | None = param(None, "Rescale the noise from this frame rate to the video's.", gt=0)
    shared_shift: float = param(
        0.0,
        "Put this share of the error that all matched tracks have in common down to the camera, and move every track "
        "by it, lost ones too. It needs no image.",
        ge=0,
        le=1,
        search=(0.0, 1.0),
    )
    hold_lost_size: bool = param(True, "Stop a track from growing or shrinking while it is lost.")
    retrace_gaps: bool = param(
        False, "When a lost track is found, run its filter again along the straight line through the gap (OC-SORT)."
    )

    def setup(self) -> None:
        form = FORMS.index(self.form)
        drift, velocity_drift = self.position_noise, self.velocity_noise
        deviations = np.tile([[2 * drift], [self.first_speed], [drift], [velocity_drift], [self.measurement_noise]], 4)
        deviations[[FIRST_POSITION, POSITION_DRIFT], 2:] *= self.size_noise
        deviations[[FIRST_VELOCITY, VELOCITY_DRIFT], 2:] *= self.growth_noise
        # A frame that lasts longer holds more drift, and velocities are counted per frame.
        duration = float(f"{(self.noise_fps or self.context.fps) / self.context.fps:.3g}")  # 29.97 counts as 30
        deviations[[FIRST_VELOCITY, POSITION_DRIFT, VELOCITY_DRIFT]] *= duration ** np.array([[1], [0.5], [1.5]])
        if form == ASPECT_HEIGHT:
            deviations[:, 2] = _ASPECT_DEVIATIONS
        self._noise = np.array(_SORT_NOISE, np.float64) if form == AREA else deviations**2
        self._rules = pack(
            form=form,
            weak_doubt=self.weak_doubt,
            shrink_doubt=self.shrink_doubt,
            shared_shift=self.shared_shift,
            hold_lost_size=self.hold_lost_size,
            retrace=self.retrace_gaps,
        )

    def columns(self) -> dict[str, Column]:
        return {"filters": Column((2 if self.retrace_gaps else 1, 5, 4))}

    def predict(self, frame: Frame) -> np.ndarray:
        tracks = frame.tracks
        filters = tracks[self].filters
        if frame.warp is not None:
            frame.compute(_follow_camera.call, filters, frame.warp, self._rules)
        frame.compute(_predict.call, tracks.rows, filters, self._rules, self._noise, frame.steps, tracks.predicted)
        return tracks.predicted

    def observe(self, frame: Frame) -> None:
        frame.compute(_observe.call, frame.tracks.rows, frame.tracks[self].filters, self._rules, self._noise)

    def measure(self, boxes: np.ndarray) -> np.ndarray:
        return _measure(np.ascontiguousarray(boxes), self._rules)

    def variance(self, frame: Frame) -> np.ndarray:
        return _variance(frame.tracks[self].filters, self._rules, self._noise)


@FrameKernel
def _follow_camera(filters: np.ndarray, warp: np.ndarray, settings: np.ndarray) -> None:
    for row in range(len(filters)):
        for kept in range(filters.shape[1]):
            follow_camera(filters[row, kept], warp, settings[0].form)


@FrameKernel
def _predict(
    tracks: np.ndarray, filters: np.ndarray, settings: np.ndarray, noise: np.ndarray, steps: float, boxes: np.ndarray
) -> None:
    rules = settings[0]
    for row in range(len(tracks)):
        state = filters[row, _NOW]
        if rules.hold_lost_size and tracks[row].state == State.LOST:
            state[VELOCITY, 2] = state[VELOCITY, 3] = 0.0
        advance(state, steps, rules.form, noise)
        store_box(boxes[row], box_of(state, rules.form))


@helper
def _doubt(box: Box, score: float, expected: Box, rules: Any) -> Measurement:
    weak = 1 + rules.weak_doubt * (1 - score) ** 2
    across = weak + rules.shrink_doubt * max(0.0, 1 - (box[2] - box[0]) / (expected[2] - expected[0])) ** 2
    down = weak + rules.shrink_doubt * max(0.0, 1 - (box[3] - box[1]) / (expected[3] - expected[1])) ** 2
    return across, down, across, down


@helper
def _common_error(tracks: np.ndarray, filters: np.ndarray) -> tuple[float, float]:
    """The mean error of the settled tracks' centres, shrunk towards zero when few tracks vouch for it.

    Small, confident boxes count most, since they place their objects best.
    """
    dx = dy = weights = squares = 0.0
    for row in range(len(tracks)):
        track = tracks[row]
        if is_witness(track):
            box = box_at(track.recent, 0)
            (x, y), weight = centre(box), track.recent[0, SEEN_SCORE] ** 2 / area(box)
            dx += weight * (x - filters[row, _NOW, POSITION, 0])
            dy += weight * (y - filters[row, _NOW, POSITION, 1])
            weights, squares = weights + weight, squares + weight**2
    return trusted_mean(dx, dy, weights, squares)


@FrameKernel
def _observe(tracks: np.ndarray, filters: np.ndarray, settings: np.ndarray, noise: np.ndarray) -> None:
    rules = settings[0]
    shift = _common_error(tracks, filters) if rules.shared_shift else (0.0, 0.0)
    for row in range(len(tracks)):
        track, state = tracks[row], filters[row, _NOW]
        for axis in range(2):
            state[POSITION, axis] += rules.shared_shift * shift[axis]
            state[VELOCITY, axis] += 0.0 if track.observed else _LASTING_SHARE * rules.shared_shift * shift[axis]
        if not track.observed:
            continue
        box = box_at(track.recent, 0)
        if track.hits == 1:
            begin(state, box, rules.form, noise)
        else:
            doubt = _doubt(box, track.recent[0, SEEN_SCORE], box_of(state, rules.form), rules)
            gap = track.recent[0, SEEN_AT] - track.recent[1, SEEN_AT]
            count = min(round(gap), _MAX_RETRACE) if rules.retrace and track.misses > 0 and gap > 1.5 else 1
            if count > 1:
                copy_filter(state, filters[row, _AT_LAST_MATCH])
            for step in range(1, count + 1):
                if count > 1:
                    advance(state, gap / count, rules.form, noise)
                on_the_way = between(box_at(track.recent, 1), box, step / count)
                correct(state, on_the_way, rules.form, noise, doubt)
        if rules.retrace:
            copy_filter(filters[row, _AT_LAST_MATCH], state)
        store_box(track.box, box_of(state, rules.form))


@kernel
def _measure(boxes: np.ndarray, settings: np.ndarray) -> np.ndarray:
    measured = np.empty((len(boxes), 4))
    for row in range(len(boxes)):
        store_box(measured[row], measure(box_at(boxes, row), settings[0].form))
    return measured


@kernel
def _variance(filters: np.ndarray, settings: np.ndarray, noise: np.ndarray) -> np.ndarray:
    variance = np.empty((len(filters), 4))
    for row in range(len(filters)):
        state = filters[row, _NOW]
        scales = noise_scales(state, settings[0].form)
        for axis in range(4):
            variance[row, axis] = state[POSITION_VARIANCE, axis] + noise[MEASUREMENT, axis] * scales[axis]
    return variance
