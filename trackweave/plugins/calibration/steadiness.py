"""The calibration that learns from unlabelled detections which scores are objects."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from trackweave.core.data.detections import SCORE_TOLERANCE
from trackweave.core.data.frame import Frame
from trackweave.core.data.geometry import warp_boxes
from trackweave.core.data.pairs import overlapping
from trackweave.core.runtime.evidence import Evidence
from trackweave.core.runtime.kinds import Calibration
from trackweave.core.runtime.parameters import param
from trackweave.core.runtime.trace import Decision, Notes, Turn
from trackweave.plugins.calibration import curve
from trackweave.plugins.calibration.samples import LINK_REACH, SAMPLE_WIDTH, SCORE, TRAIL_WIDTH, add_samples, link
from trackweave.plugins.costs.rotated_geometry import rotated_ious_among

# Every frame is studied at first, and then a burst of them now and again.
_FEWEST_SAMPLES, _FIRST_FRAMES, _FIRST_SAMPLES = 300, 30, 1000
_BURST, _REST, _LONGEST_REST = 6, 40, 300  # frames; a crowd has more to teach and costs more, so its rests are longer
_LEAD_IN = 2  # frames of a burst that only find out how boxes move
_REFIT_GROWTH = 1.4
_TRAVEL_TIME = "10s"  # for which a faint box that travels speaks for the others
_GRAZING = 0.2  # rotated boxes that overlap less stand alone, whatever their upright boxes do
_UNFITTED = np.array([[0.5, 0.9]])
_NO_TRAILS = np.empty((0, TRAIL_WIDTH))


class Steadiness(Calibration):
    """Trusts a score as far as its boxes behave like the detector's best: they repeat, hold still and stand alone.

    Only the order of the scores counts, so it makes no difference how timid or bold the detector is.
    """

    wants = ("camera",)

    samples: int = param(1500, "How many recent detections it learns from.", ge=100, le=10**5)
    faint_score: float = param(
        0.25,
        "Boxes with a lower score start tracks only while some of them are seen to travel. In an empty scene the best "
        "boxes are clutter, which stays in place.",
        ge=0,
        le=1,
    )

    def setup(self) -> None:
        self._vouched, self._doubted, self._travel_time = np.inf, -np.inf, self.context.frames(_TRAVEL_TIME)

    def vouch_for(self, score: float) -> None:
        """Let every round take detections from this score up, because the user has said that they are objects."""
        self._vouched = score - SCORE_TOLERANCE

    def doubt_below(self, score: float) -> None:
        """Start no track on a lower score, because the user has barred it from a round that the track would need."""
        self._doubted = max(self._doubted, score - SCORE_TOLERANCE)

    def calibrate(self, frame: Frame) -> None:
        state = self.state
        if not state:
            state.update(samples=np.zeros((self.samples, SAMPLE_WIDTH)), knots=_UNFITTED.copy(), trails=_NO_TRAILS)
            state.update(rest=0, run=0, learned_from=0, count=0, fitted=0, faint_until=-1.0, watching=False)
        if not frame.detected:
            self._carry_trails(frame)
            return
        if state["rest"] and not state["watching"]:
            state["rest"] -= 1
            state["trails"], state["run"] = _NO_TRAILS, 0
        else:
            self._study(frame)
        state["faint"] = faint = self._faint(frame)
        state["watching"] = curve.apply.call(frame.detections.rows, state["knots"], faint, self._vouched, self._doubted)

    def _faint(self, frame: Frame) -> float:
        return -1.0 if frame.clock <= self.state["faint_until"] else self.faint_score - SCORE_TOLERANCE

    def _carry_trails(self, frame: Frame) -> None:
        if frame.warp is not None and len(self.state["trails"]):
            warp_boxes(frame.warp, self.state["trails"])

    def _study(self, frame: Frame) -> None:
        """Link this frame's boxes to the last one's, and learn from them if that is due."""
        state, rows = self.state, frame.detections.rows
        self._carry_trails(frame)
        before, trails = state["trails"], np.zeros((len(rows), TRAIL_WIDTH))
        travels, best = link.call(before, rows, overlapping(before, rows, LINK_REACH), self.faint_score, trails)
        if travels:
            state["faint_until"] = frame.clock + self._travel_time
        state["trails"], state["run"] = trails, state["run"] + 1
        if state["rest"]:
            state["rest"] -= 1
        elif (state["run"] > _LEAD_IN or state["learned_from"] < _LEAD_IN) and best >= self._faint(frame):
            self._learn(frame, trails)

    def _learn(self, frame: Frame, trails: np.ndarray) -> None:
        state, rows = self.state, frame.detections.rows
        samples, frames = state["samples"], state["learned_from"]
        touching = overlapping(rows, rows)
        if "oriented" in frame.given_fields:
            touching = touching[~(rotated_ious_among(frame, *touching.T) < _GRAZING)]
        count = add_samples.call(rows, trails, touching, frames > 0, samples, state["count"])
        is_starting = count < _FEWEST_SAMPLES or (frames < _FIRST_FRAMES and count < _FIRST_SAMPLES)
        ends_burst = not is_starting and (frames + 1) % _BURST == 0
        if ends_burst or count >= _REFIT_GROWTH * state["fitted"]:
            knots = np.empty((curve.BANDS + 2, 2))
            bands = curve.fit.call(samples, samples[:count, SCORE].argsort(), frames, knots)
            state.update(knots=knots[:bands], fitted=count)
        state.update(
            count=count, learned_from=frames + 1, rest=ends_burst * min(max(_REST, 2 * len(rows)), _LONGEST_REST)
        )

    def score_for(self, confidence: float) -> float:
        """The lowest of the detector's own scores that earns this confidence at present."""
        scores, confidences = self.state.get("knots", _UNFITTED).T
        if confidence > confidences[-1]:
            return np.inf
        score = -np.inf if confidence <= confidences[0] else float(np.interp(confidence, confidences, scores))
        return (
            max(score, self.state.get("faint", self.faint_score), self._doubted)
            if confidence > curve.FAINT_CONFIDENCE
            else score
        )

    def learned(self) -> dict[str, Any]:
        if not self.state.get("fitted"):
            return {}
        knots = self.state["knots"]
        shown = knots[np.unique(np.linspace(0, len(knots) - 1, 8).round().astype(int))]
        return {"confidence by score": {f"{score:.4g}": round(confidence, 2) for score, confidence in shown.tolist()}}

    def explain(self, notes: Notes, turn: Turn, row: int) -> Decision | None:
        detection, detections = int(notes.tracks[row]["detection"]), notes.frame.detections
        if detection < 0:
            return None
        score, confidence = detections.own_scores[detection], detections.scores[detection]
        text = f"Detection {notes.index_of(detection)}, scored {score:.2f}, has confidence {confidence:.2f}."
        return Decision(self.name, text)

    def advise(self, evidence: Evidence) -> Iterator[str]:
        is_faint = evidence.count and evidence.highest < min(self.faint_score, self._vouched)
        if is_faint and not evidence.births and evidence.is_final:  # until the end it may just be an empty scene
            yield (
                f"no track has started: the highest score is {evidence.highest:.3g}, and boxes under "
                f"{self.setting('faint_score')} that stay in place count as clutter. If they are objects, lower it."
            )
