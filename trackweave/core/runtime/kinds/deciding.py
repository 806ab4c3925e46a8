"""The kind that starts, confirms, ends and reports tracks."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from trackweave.core.data.detections import SCORE_TOLERANCE, Fate
from trackweave.core.data.frame import Frame
from trackweave.core.data.table import SEEN_AT, State
from trackweave.core.runtime.compiled import pack
from trackweave.core.runtime.evidence import Evidence
from trackweave.core.runtime.kinds.associating import check_rows
from trackweave.core.runtime.parameters import Duration, param
from trackweave.core.runtime.stage import Phase, Stage
from trackweave.core.runtime.trace import Decision, Notes, Turn, counted

VELOCITY_SECONDS = 0.25  # over which reported velocities are averaged
_FEW = 0.05  # of the detections


class Lifecycle(Stage):
    """Starts, confirms and ends tracks. Its shared parameters say which are reported, and how."""

    kind = "lifecycle"
    gives = "births, confirmations and ends"
    method = "decide"
    phase = Phase.DECIDE
    single = True
    essential = True

    birth_score: float = param(0.5, "The score that a detection needs to start a track.", search=(0.2, 0.9))
    report_box: Literal["filtered", "detected", "blend"] = param(
        "filtered", "The motion stage's estimate, the detector's box, or a blend that trusts confident detections."
    )
    blend_from: float = param(
        0.5, "In a blend, the detection's share rises from none at this score to all at 1.", lt=1, search=(-1.0, 0.9)
    )
    report_lost: Duration = param(0, "Report a lost track's predicted box for this long.")
    report_tentative: bool = param(False, "Report tracks before they are confirmed.")
    min_area: float = param(0.0, "Leave out reported boxes of at most this area.", ge=0)
    max_aspect: float | None = param(None, "Leave out reported boxes whose width over height is greater.", gt=0)

    def decide(self, frame: Frame) -> int:
        """Update `frame.tracks.states`, and return the number of births, as `start` does."""
        raise NotImplementedError

    def skip(self, frame: Frame) -> None:
        """End tracks that cannot outlast a gap in time. Called before the rounds when `frame.steps` exceeds 1."""

    def start(self, frame: Frame, detections: np.ndarray, state: State = State.ACTIVE) -> int:
        """Mark free detections, by mask or by row, to start active or tentative tracks. Returns their number."""
        rows = np.arange(len(frame.detections))[detections]
        check_rows(rows, frame.detections.free, "detections")
        frame.detections.fates[rows] = Fate.BORN if state == State.ACTIVE else Fate.TENTATIVE
        return len(rows)

    def reporting_rules(self) -> np.ndarray:
        """The shared parameters, as the core's `report` kernel takes them."""
        blend = 1 - 1 / (1 - self.blend_from), 1 / (1 - self.blend_from)
        pull, pull_per_score = {"filtered": (0.0, 0.0), "detected": (1.0, 0.0), "blend": blend}[self.report_box]
        return pack(
            pull=pull,
            pull_per_score=pull_per_score,
            report_lost=self.context.frames(self.report_lost),
            report_tentative=self.report_tentative,
            fps=self.context.fps,
            velocity_smoothing=VELOCITY_SECONDS * self.context.fps,
            min_area=float(self.min_area),
            max_aspect=float(self.max_aspect or np.inf),
        )

    def run(self, frame: Frame) -> None:
        frame.compute(Frame.start_tracks, frame, self.work(frame))

    def birth_rule(self) -> tuple[float, str]:
        """The detector's own score that a birth needs at present, and the parameter that makes it so."""
        return self.birth_score, "birth_score"

    def why_never(self, state: State) -> str | None:
        """The setting that leaves no track in this state, if one does."""
        return None

    def explain(self, notes: Notes, turn: Turn, row: int) -> Decision:
        track = turn.after.tracks[row]
        if row >= len(turn.before.tracks):
            born = f"Born from detection {notes.index_of(track['detection'])}, whose score is {track['own_score']:.2f}"
            text = born + (", as a tentative track." if track["state"] == State.TENTATIVE else ".")
            return Decision(self.name, text, self._birth_setting(track["own_score"]))
        was, misses = State(turn.before.tracks[row]["state"]), track["misses"] + notes.frame.detected
        if was == State.ENDED and notes.turns[0].before.tracks[row]["state"] == State.ENDED:
            return Decision(self.name, f"Ended before the rounds: time jumped by {notes.frame.steps:.3g} frames.")
        texts = {
            State.ENDED: "Ended by an earlier stage." if was == State.ENDED else "Ended.",
            State.TENTATIVE: "Still tentative.",
            State.LOST: f"Lost for {counted(misses, 'frame')}, and kept.",
            State.ACTIVE: {
                State.TENTATIVE: "Confirmed.",
                State.LOST: f"Found again after {counted(track['misses'], 'frame')}.",
            }.get(was, "It stays active."),
        }
        return Decision(self.name, texts[State(track["state"])])

    def _birth_setting(self, score: float) -> str:
        """A rule that lowered the bar decided only if `birth_score` alone would have refused."""
        needed, parameter = self.birth_rule()
        was_lowered = self.birth_score is None or needed <= score + SCORE_TOLERANCE < self.birth_score
        return self.setting(parameter if was_lowered else "birth_score")

    def explain_leftover(self, notes: Notes, turn: Turn, detection: int) -> Decision | None:
        """What it made of the detection nearest to a track that went without; None if a round took that."""
        fate, score = turn.after.fates[detection], notes.frame.detections.own_scores[detection]
        subject = f"Detection {notes.index_of(detection)}, the nearest,"
        if turn.before.fates[detection] or fate == Fate.MATCHED:
            return None
        if fate == Fate.SUPPRESSED:
            return Decision(self.name, f"{subject} was kept from starting a track.")
        if owners := np.flatnonzero(turn.after.tracks["detection"] == detection).tolist():
            return Decision(self.name, f"{subject} started {notes.name_of(owners[0])}.", self._birth_setting(score))
        is_weak = score < self.birth_rule()[0] - SCORE_TOLERANCE
        return Decision(self.name, f"{subject} started no track.", self._birth_setting(score) if is_weak else None)

    def explain_silence(self, notes: Notes, row: int) -> Decision | None:
        """Why the tracker gave no row for a living track; None if it gave one."""
        track = notes.tracks[row]
        if track["serial"] in notes.shown or track["state"] == State.ENDED:
            return None
        if track["hidden"]:
            stage = next(turn.stage for turn in notes.turns if turn.after.tracks["hidden"][row : row + 1].any())
            return Decision("result", f"No row: stage '{stage.name}' hid it.")
        unseen = notes.frame.clock - track["recent"][0, SEEN_AT]
        if track["state"] == State.LOST and (not track["id"] or unseen > self.context.frames(self.report_lost)):
            return Decision("result", "No row, as it is lost.", self.setting("report_lost"))
        if track["state"] == State.TENTATIVE and not self.report_tentative:
            return Decision("result", "No row, as it is tentative.", self.setting("report_tentative"))
        if track["state"] != State.LOST and notes.frame.detected and not track["observed"]:
            return Decision("result", "No row, as it was not found.")
        width, height = track["box"][2:] - track["box"][:2]
        is_wide = self.max_aspect is not None and (width > self.max_aspect * height or not self.min_area)
        setting = self.setting("max_aspect" if is_wide else "min_area")
        return Decision("result", f"No row: its box is too {'wide' if is_wide else 'small'}.", setting)

    def advise(self, evidence: Evidence) -> Iterator[str]:
        if not evidence.count:
            return
        needed = self.birth_rule()[0] - SCORE_TOLERANCE
        if self.birth_score is None:  # a plugin that allows this has its own rule, and advises on it
            needed = -np.inf
        remedy = (
            "If that is a sure detection, give the detector's scale as score_range; otherwise lower the thresholds."
        )
        if evidence.scores is not None and (share := np.mean(evidence.scores >= needed)) < _FEW:
            yield (
                f"{share:.0%} of the detections reach {self.name}.birth_score, {self.birth_score:g}, so few tracks or "
                f"none start. The highest score is {evidence.highest:.3g}. {remedy}"
            )
        elif not evidence.births and evidence.highest < needed:
            yield (
                f"no track has started: the highest score so far is {evidence.highest:.3g}, and "
                f"{self.name}.birth_score is {self.birth_score:g}. {remedy}"
            )
        elif evidence.is_final and not evidence.ids:
            yield f"{counted(evidence.count, 'detection')} gave no row: {self.why_no_rows(evidence)}."

    def why_no_rows(self, evidence: Evidence) -> str:
        """Why a run reported nothing, although scores were high enough."""
        if not evidence.births:
            return f"stage '{self.name}' started no track"
        filters = [self.setting(name) for name in ("min_area", "max_aspect") if getattr(self, name)]
        return (
            f"{counted(evidence.births, 'track')} started, but none was confirmed"
            + f" or passed {' and '.join(filters)}" * bool(filters)
            + ". Objects must be detected again, near where they were, in the next frame: check the frame numbers and "
            "the frame rate, and say so if the detector skips frames (--detect-every, or detect=False)"
        )
