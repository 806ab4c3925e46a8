"""The cost that asks the motion stage how likely a box is."""

import numpy as np

from trackweave.core.data.detections import SCORE
from trackweave.core.data.frame import Frame
from trackweave.core.data.pairs import Pairs
from trackweave.core.data.table import RECENT, SEEN_AT, SEEN_SCORE
from trackweave.core.runtime.compiled import FrameKernel, helper, pack
from trackweave.core.runtime.kinds import Cost
from trackweave.core.runtime.parameters import param
from trackweave.plugins.motion import edge_filter as edges
from trackweave.plugins.motion.adaptive_kalman import AdaptiveKalman, frame_duration
from trackweave.plugins.motion.edge_filter import HIGH, LOW

_TAIL = 6.9  # the squared error, in variances, from which the density falls as a power rather than as a Gaussian
_TURN_ODDS, _CUT_ODDS = np.exp(7.0), np.exp(3.0)  # squared, against a change of course and against a cut edge
_TEMPER, _OFFSET, SPAN = 1.1, 6.4, 35.0  # so many nats span the costs from 1 to 0
_LONGEST_ABSENCE = "1.5s"  # a track that is kept for longer has a reason to be missed
_RETREAT = 2.0  # how much more it counts if a new box on the border shrinks
_EDGE_NOISE, _TURN = 0.04, 0.25  # in sizes, for a motion stage that does not say


class Likelihood(Cost):
    """How unlikely the detection is as the track's next, from 0 to 1, given the motion stage's uncertainty.

    Errors have heavy tails, and may come from a sudden turn or from an edge that is cut off. Given `oriented`, only
    the centre counts, since turning changes the upright box's size.
    """

    needs = ("motion",)
    apart = 1.0
    lowest = 0.0
    recordable = True

    weak_penalty: float = param(
        4.2, "The penalty, in nats, for a detection without any confidence.", ge=0, search=(0.0, 8.0)
    )
    change_penalty: float = param(
        4.1, "The same for a change in confidence, which tells hidden from visible.", ge=0, search=(0.0, 8.0)
    )
    absence: float = param(1.3, "The same for each e-fold of the time that a track is missed.", ge=0, search=(0.0, 4.0))

    def setup(self) -> None:
        self._rules = pack(
            weak_penalty=float(self.weak_penalty),
            change_penalty=float(self.change_penalty),
            absence=float(self.absence),
            longest_absence=float(self.context.frames(_LONGEST_ABSENCE)),
            miss=frame_duration(self.context.fps) ** 0.5,
        )

    def cost(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        pairs.check_against(frame.tracks.rows, frame.detections.rows)
        costs = np.empty(len(pairs))
        Likelihood.fill(self, frame, pairs, costs)
        return costs

    def fill(self, frame: Frame, pairs: Pairs, costs: np.ndarray) -> None:
        motion, tracks, boxes = self.inputs["motion"], frame.tracks, pairs.track_table
        outlooks = motion.outlooks(frame) if isinstance(motion, AdaptiveKalman) else self._outlooks(frame)
        areas = frame.search_areas if frame.search_areas is not None and boxes is tracks.predicted else boxes
        turns = "oriented" in frame.given_fields
        frame.compute(
            _fill.call, pairs.index, boxes, areas, outlooks, pairs.detection_table, tracks.rows, self._rules, turns,
            frame.clock, costs,
        )  # fmt: skip

    def _outlooks(self, frame: Frame) -> np.ndarray:
        """From the variance of the centre, which every motion stage gives."""
        boxes, outlooks = frame.tracks.predicted, np.zeros((len(frame.tracks), 2, edges.OUTLOOK_WIDTH))
        sizes, variances = boxes[:, 2:] - boxes[:, :2], self.inputs["motion"].variance(frame)[:, :2]
        outlooks[..., edges.COVARIANCE] = variances
        outlooks[..., edges.VARIANCE : edges.VARIANCE + 2] = (variances + (_EDGE_NOISE * sizes) ** 2)[..., None]
        outlooks[..., edges.NOISE : edges.NOISE + 2] = (_EDGE_NOISE * sizes[..., None]) ** 2
        outlooks[..., edges.TURN] = (_TURN * sizes) ** 2 * (frame.tracks.misses == 0)[:, None]
        return outlooks


@helper
def _rarity(low: float, high: float, low_variance: float, high_variance: float, covariance: float) -> float:
    """One over the square of a Student's t density at these errors of two edges. It spares a logarithm for each."""
    determinant = low_variance * high_variance - covariance * covariance
    distance = low * low * high_variance + high * high * low_variance - 2 * low * high * covariance
    square = (1 + distance / (_TAIL * determinant)) ** 2
    return determinant * (square * square) * (square * square)


@helper
def _axis_rarity(outlook: np.ndarray, low: float, high: float, noise: float, is_new: bool) -> float:
    """The rarity under the best explanation: noise alone, a turn, or a cut edge."""
    at_low, at_high = outlook[edges.UNSEEN + LOW] > 0, outlook[edges.UNSEEN + HIGH] > 0
    if is_new and high < low and at_low != at_high:  # it is coming in, so a smaller box there is the next object
        low, high = low + _RETREAT * (low - high) * at_high, high - _RETREAT * (low - high) * at_low
    low_variance = outlook[edges.VARIANCE + LOW] + noise * outlook[edges.NOISE + LOW]
    high_variance = outlook[edges.VARIANCE + HIGH] + noise * outlook[edges.NOISE + HIGH]
    covariance, turn = outlook[edges.COVARIANCE], outlook[edges.TURN]
    rarity = min(
        _rarity(low, high, low_variance, high_variance, covariance),
        _TURN_ODDS * _rarity(low, high, low_variance + turn, high_variance + turn, covariance + turn),
    )
    if not edges.may_be_cut(outlook):
        return rarity
    low_cut, high_cut = edges.cuts(outlook, low, high)
    turn = edges.entry_variance(low_cut, high_cut) * is_new
    variances = low_variance + turn, high_variance + turn, covariance + turn
    cut = min(_rarity(low - low_cut, high, *variances), _rarity(low, high - high_cut, *variances))
    return min(rarity, _CUT_ODDS * cut)


@helper
def _weakness(confidence: float) -> float:
    return min(1.0, max(0.0, 1 - confidence))


@FrameKernel
def _fill(
    index: np.ndarray, boxes: np.ndarray, areas: np.ndarray, outlooks: np.ndarray, detections: np.ndarray,
    tracks: np.ndarray, settings: np.ndarray, turns: bool, clock: float, costs: np.ndarray,
) -> None:  # fmt: skip
    rules, last, absence, usual_weakness = settings[0], -1, 0.0, 0.0
    for pair in range(len(index)):
        row, found = index[pair, 0], detections[index[pair, 1]]
        if row != last:
            track, last = tracks[row], row
            # The time up to its last miss, which is `misses` unless the detector skips frames.
            missed = (clock - track.recent[0, SEEN_AT]) * track.misses / (track.misses + 1)
            absence = rules.absence * np.log(1 + rules.miss * min(missed, rules.longest_absence)) if missed else 0.0
            count, usual_weakness = max(1, min(RECENT, track.hits)), 0.0
            for age in range(count):
                usual_weakness += _weakness(track.recent[age, SEEN_SCORE])
            usual_weakness /= count
        rarity, units, noise, is_near = 1.0, 1.0, edges.noise_factor(found[SCORE]), True
        for axis in range(2):
            low, high = found[axis] - boxes[row, axis], found[axis + 2] - boxes[row, axis + 2]
            if turns:
                low = high = (low + high) / 2
            size = boxes[row, axis + 2] - boxes[row, axis]
            units *= size * max(size / 2, found[axis + 2] - found[axis])
            rarity *= _axis_rarity(outlooks[row, axis], low, high, noise, tracks[row].hits == 1)
            is_near &= (found[axis] < areas[row, axis + 2]) & (found[axis + 2] > areas[row, axis])
        weakness = _weakness(found[SCORE])
        nats = _OFFSET - _TEMPER / 2 * np.log(rarity / (units * units)) - absence
        nats -= rules.weak_penalty * weakness + rules.change_penalty * abs(weakness - usual_weakness)
        costs[pair] = max(0.0, 1 - nats * (1 / SPAN)) if is_near and nats > 0 else 1.0
