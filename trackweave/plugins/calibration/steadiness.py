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
_FIRST_FRAMES, _FIRST_SAMPLES = 32, 300
_BURST, _PERIOD = 8, 48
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
        self._vouched = np.inf

    def vouch_for(self, score: float) -> None:
        """Let every round take detections from this score up, because the user has said that they are objects."""
        self._vouched = score - SCORE_TOLERANCE

    def calibrate(self, frame: Frame) -> None:
        state = self.state
        if not state:
            state.update(samples=np.zeros((self.samples, SAMPLE_WIDTH)), knots=_UNFITTED.copy(), trails=_NO_TRAILS)
            state.update(frames=0, learned_from=0, count=0, fitted=0, run=0, faint_until=-1.0, watching=False)
        if not frame.detected:
            self._carry_trails(frame)
            return
        is_due = (
            state["frames"] % _PERIOD < _BURST or state["count"] < _FIRST_SAMPLES or state["frames"] < _FIRST_FRAMES
        )
        if is_due or state["watching"]:
            self._study(frame, is_due)
        elif state["run"]:
            state.update(run=0, trails=_NO_TRAILS)
        state["frames"] += 1
        state["faint"] = faint = self._faint(frame)
        state["watching"] = curve.apply.call(frame.detections.rows, state["knots"], faint, self._vouched)

    def _faint(self, frame: Frame) -> float:
        return -1.0 if frame.clock <= self.state["faint_until"] else self.faint_score - SCORE_TOLERANCE

    def _carry_trails(self, frame: Frame) -> None:
        if frame.warp is not None and len(self.state["trails"]):
            warp_boxes(frame.warp, self.state["trails"])

    def _study(self, frame: Frame, is_due: bool) -> None:
        state, rows = self.state, frame.detections.rows
        self._carry_trails(frame)
        before, trails = state["trails"], np.zeros((len(rows), TRAIL_WIDTH))
        if link.call(before, rows, overlapping(before, rows, LINK_REACH), self.faint_score, trails):
            state["faint_until"] = frame.clock + self.context.frames(_TRAVEL_TIME)
        is_led_in = state["run"] >= min(_LEAD_IN, state["frames"])
        state.update(trails=trails, run=state["run"] + 1)
        if not (is_due and is_led_in and len(rows)) or frame.detections.own_scores.max() < self._faint(frame):
            return
        has_past = state["learned_from"] > 0
        touching = overlapping(rows, rows)
        if "oriented" in frame.given_fields:
            touching = touching[~(rotated_ious_among(frame, *touching.T) < _GRAZING)]
        count = add_samples.call(rows, trails, touching, has_past, state["samples"], state["count"])
        if count >= _REFIT_GROWTH * state["fitted"] or state["frames"] % _PERIOD == _BURST - 1:
            knots, order = np.empty((curve.BANDS + 2, 2)), state["samples"][:count, SCORE].argsort()
            bands = curve.fit.call(state["samples"], order, state["learned_from"], knots)
            state.update(knots=knots[:bands], fitted=count)
        state.update(count=count, learned_from=state["learned_from"] + 1)

    def score_for(self, confidence: float) -> float:
        """The lowest of the detector's own scores that earns this confidence at present."""
        scores, confidences = self.state.get("knots", _UNFITTED).T
        if confidence > confidences[-1]:
            return np.inf
        score = -np.inf if confidence <= confidences[0] else float(np.interp(confidence, confidences, scores))
        return max(score, self.state.get("faint", self.faint_score)) if confidence > curve.FAINT_CONFIDENCE else score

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
