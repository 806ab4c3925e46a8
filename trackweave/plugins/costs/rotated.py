"""The cost for rotated boxes, with the filter that follows each track's angle."""

from typing import Any

import numpy as np

from trackweave.core.data.detections import INDEX
from trackweave.core.data.frame import Frame
from trackweave.core.data.geometry import warp_zoom
from trackweave.core.data.pairs import Pairs
from trackweave.core.data.table import Column
from trackweave.core.runtime.compiled import FrameKernel, helper, pack
from trackweave.core.runtime.parameters import param
from trackweave.plugins.costs.rotated_geometry import is_box, rotated_ious
from trackweave.plugins.costs.shapes import ShapeCost, centres

# A track's filter. Its first five values are a rotated box, with no width until it has had one.
_WIDTH, _HEIGHT, _ANGLE, _SPIN, _ANGLE_VARIANCE, _COVARIANCE, _SPIN_VARIANCE, _CLOCK = range(2, 10)
_FIRST_SPIN = 2.0  # radians a second
_SIZE_SHARE = 0.3  # of a detection, in a track's size
_SURPRISE = 9.0  # a squared error of more variances is a sudden turn, which is followed at once
_STILL = np.eye(2, 3)


class RotatedIou(ShapeCost):
    """One minus the IoU of a detection's rotated box and the track's, which is turned on as it has been turning.

    Thin boxes stop overlapping at the slightest error, so the prediction gives way as far as it is uncertain. With
    `slack` and `buffer` at 0 it is the plain IoU. This cost also smooths the angle in the reported `oriented`.
    """

    needs = ("motion",)
    needs_fields = ("oriented",)

    slack: float = param(
        4.0,
        "Move and turn the prediction towards the detection: halfway once this many standard deviations make up the "
        "box's shorter side.",
        ge=0,
        search=(0.0, 8.0),
    )
    buffer: float = param(
        0.5, "Grow both boxes on every side by this share of their shorter side.", ge=0, search=(0.0, 2.0)
    )
    angle_noise: float = param(0.04, "How far off a detection's angle is, in radians.", gt=0, search=(0.01, 0.2))
    turn_noise: float = param(
        0.5, "How much a rate of turn, in radians a second, changes in a second.", gt=0, search=(0.1, 3.0)
    )

    def setup(self) -> None:
        fps = self.context.fps
        self._rules = pack(
            slack=float(self.slack),
            buffer=float(self.buffer),
            noise=self.angle_noise**2,
            acceleration=self.turn_noise**2 / fps**3,
            first_spin=(_FIRST_SPIN / fps) ** 2,
        )

    def columns(self) -> dict[str, Column]:
        return {"filters": Column((_CLOCK + 1,))}

    def similarities(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        expected = self._predicted(frame)[pairs.tracks]
        expected[:, :2] = centres(pairs.track_boxes)
        found = self._detected(frame)[frame.detections.indices[pairs.detections]]
        variances = self.inputs["motion"].variance(frame)[pairs.tracks, :2].mean(axis=1)
        _give_way.call(expected, variances, found, self._rules)
        return rotated_ious(expected[:, :5], found)

    def observe(self, frame: Frame) -> None:
        if "oriented" in frame.given_fields:
            self.state["in_use"] = True
            smoothed = frame.given_fields["oriented"] = self._detected(frame).copy()
            _correct.call(self._predicted(frame), frame.tracks.rows, frame.detections.rows, self._rules, smoothed)
        elif self.state:
            self._predicted(frame)

    def _detected(self, frame: Frame) -> np.ndarray:
        """The boxes as they were given, even if another such cost has smoothed them since."""
        if "oriented" not in frame.memo:
            frame.memo["oriented"] = self.given(frame)
        return frame.memo["oriented"]

    def _predicted(self, frame: Frame) -> np.ndarray:
        filters = frame.tracks[self].filters
        _advance.call(filters, _STILL if frame.warp is None else frame.warp, self._rules, frame.clock)
        return filters


@FrameKernel
def _advance(filters: np.ndarray, warp: np.ndarray, settings: np.ndarray, clock: float) -> None:
    """Bring the filters that are behind up to `clock`."""
    acceleration, (zoom_x, zoom_y) = settings[0].acceleration, warp_zoom(warp)
    roll, zoom = np.arctan2(warp[1, 0] - warp[0, 1], warp[0, 0] + warp[1, 1]), np.sqrt(zoom_x * zoom_y)
    for row in range(len(filters)):
        state = filters[row]
        steps, state[_CLOCK] = clock - state[_CLOCK], clock
        if steps > 0 and state[_WIDTH] > 0:
            state[_WIDTH] *= zoom
            state[_HEIGHT] *= zoom
            state[_ANGLE] += roll + steps * state[_SPIN]
            state[_ANGLE_VARIANCE] += steps * (2 * state[_COVARIANCE] + steps * state[_SPIN_VARIANCE])
            state[_ANGLE_VARIANCE] += acceleration * steps**3 / 3
            state[_COVARIANCE] += steps * state[_SPIN_VARIANCE] + acceleration * steps**2 / 2
            state[_SPIN_VARIANCE] += acceleration * steps


@helper
def _align(box: np.ndarray, state: np.ndarray) -> None:
    """A half turn leaves a box as it is, and so does a quarter turn with its sides swapped. Take the track's form."""
    straight = (box[_ANGLE] - state[_ANGLE] + np.pi / 2) % np.pi - np.pi / 2
    swapped = (box[_ANGLE] - state[_ANGLE]) % np.pi - np.pi / 2
    aspect, expected = np.log(box[_WIDTH] / box[_HEIGHT]), np.log(state[_WIDTH] / state[_HEIGHT])
    if swapped**2 + (aspect + expected) ** 2 < straight**2 + (aspect - expected) ** 2:
        box[_WIDTH], box[_HEIGHT], straight = box[_HEIGHT], box[_WIDTH], swapped
    box[_ANGLE] = state[_ANGLE] + straight


@FrameKernel
def _give_way(expected: np.ndarray, variances: np.ndarray, found: np.ndarray, settings: np.ndarray) -> None:
    """Apply `slack` and `buffer` to each pair's copy of a filter and of a detection."""
    rules = settings[0]
    for pair in range(len(found)):
        state, box = expected[pair], found[pair]
        if not (is_box(state) and is_box(box)):
            continue
        _align(box, state)
        breadth, length = min(box[_WIDTH], box[_HEIGHT]), max(box[_WIDTH], box[_HEIGHT])
        shift, swing = rules.slack * np.sqrt(variances[pair]), rules.slack * np.sqrt(state[_ANGLE_VARIANCE]) * length
        for axis in range(2):
            state[axis] += (box[axis] - state[axis]) * shift / (shift + breadth)
        state[_ANGLE] += (box[_ANGLE] - state[_ANGLE]) * swing / (swing + breadth)
        margin = 2 * rules.buffer * min(state[_WIDTH], state[_HEIGHT])
        for side in (_WIDTH, _HEIGHT):
            state[side] += margin
            box[side] += 2 * rules.buffer * breadth


@helper
def _update(state: np.ndarray, box: np.ndarray, rules: Any) -> None:
    error = box[_ANGLE] - state[_ANGLE]
    if error**2 > _SURPRISE * (state[_ANGLE_VARIANCE] + rules.noise):
        state[_ANGLE_VARIANCE] += error**2
        state[_SPIN_VARIANCE] += rules.first_spin
    spread = state[_ANGLE_VARIANCE] + rules.noise
    gain, spin_gain = state[_ANGLE_VARIANCE] / spread, state[_COVARIANCE] / spread
    state[_ANGLE] += gain * error
    state[_SPIN] += spin_gain * error
    state[_SPIN_VARIANCE] -= spin_gain * state[_COVARIANCE]
    state[_COVARIANCE] *= 1 - gain
    state[_ANGLE_VARIANCE] *= 1 - gain
    for side in (_WIDTH, _HEIGHT):
        state[side] += _SIZE_SHARE * (box[side] - state[side])


@FrameKernel
def _correct(
    filters: np.ndarray, tracks: np.ndarray, detections: np.ndarray, settings: np.ndarray, oriented: np.ndarray
) -> None:
    """Give each filter its track's detection, and that detection the filter's angle."""
    rules = settings[0]
    for row in range(len(tracks)):
        if tracks[row].detection < 0:
            continue
        state, box = filters[row], oriented[int(detections[tracks[row].detection, INDEX])]
        if not is_box(box):
            continue
        if state[_WIDTH] > 0 and tracks[row].hits > 1:
            _align(box, state)
            _update(state, box, rules)
            box[_ANGLE] = state[_ANGLE]
        else:
            state[_WIDTH], state[_HEIGHT], state[_ANGLE], state[_SPIN] = box[_WIDTH], box[_HEIGHT], box[_ANGLE], 0.0
            state[_ANGLE_VARIANCE], state[_COVARIANCE], state[_SPIN_VARIANCE] = rules.noise, 0.0, rules.first_spin
