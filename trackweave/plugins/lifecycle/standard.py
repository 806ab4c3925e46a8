"""The one lifecycle that every built-in recipe uses."""

from dataclasses import replace
from typing import Any

import numpy as np

from trackweave.core.data.detections import SCORE_TOLERANCE, Fate
from trackweave.core.data.frame import Frame
from trackweave.core.data.table import SEEN_AT, Column, State
from trackweave.core.runtime.compiled import pack
from trackweave.core.runtime.kinds import Lifecycle
from trackweave.core.runtime.parameters import Duration, param
from trackweave.core.runtime.trace import Decision, Notes, Turn, counted
from trackweave.plugins.calibration.steadiness import Steadiness
from trackweave.plugins.lifecycle.identities import enforce_identity_count
from trackweave.plugins.lifecycle.overlaps import end_duplicates, suppress_births
from trackweave.plugins.lifecycle.verdicts import (
    IS_SLOW,
    SLOW_FPS,
    STATES,
    SUCCESSES,
    TRIALS,
    TrackVerdict,
    decide,
    score_level,
    verdicts,
)

_USUAL_BIRTH_SCORE = 0.5
_NO_PAIRS = np.empty((0, 2), np.int64)


class Standard(Lifecycle):
    """A confident detection starts a tentative track, matches confirm it, and it ends once it is lost for too long."""

    wants = ("calibration",)
    recordable = True

    birth_score: float | None = param(  # type: ignore[assignment]
        _USUAL_BIRTH_SCORE,
        "The score that a detection needs to start a track; null leaves it to a calibration, if there is one.",
        search=(0.2, 0.9),
    )
    birth_confidence: float = param(0.8, "The confidence that it needs, if birth_score is null.", ge=0, le=1)
    typical_score: float | None = param(
        None,
        "The score of a clear object that birth_score is meant for. If the detector's scores run lower, birth_score "
        "is lowered in proportion, to half at most.",
        gt=0,
        le=1,
    )
    confirm_after: int = param(2, "Detections in a row that confirm a track.", ge=1, le=10**6, search=(1, 4))
    confirm_score: float | None = param(None, "A detection with this score confirms its track at once.")
    confirm_share: float | None = param(
        None,
        f"While the detector sees at most {SLOW_FPS} frames a second, do without the second of two detections if this "
        "share of new tracks get one.",
        ge=0,
        le=1,
    )
    warm_up: int = param(1, "Confirm tracks at once in this many first frames, and after a long gap.", ge=0, le=10**6)
    reconfirm: bool = param(False, "Hide a track that was lost until it has been confirmed again, as SORT does.")
    keep_lost: Duration = param(
        "1s",
        "How long a lost track can be found again. Given in frames, it counts those on which the detector ran.",
        search=["0.5s", "1s", "2s", "3s"],
    )
    keep_hidden: Duration = param(0, "For up to this long, time behind a much larger object does not count as lost.")
    keep_tentative: int = param(0, "How many misses in a row a tentative track survives.", ge=0, le=10**6)
    max_lost: int = param(10_000, "The most lost tracks to keep; those lost longest end first.", ge=0)
    birth_iou: float | None = param(
        None, "Start no track on a detection that overlaps a tracked or better one by more.", ge=0, le=1,
        search=(0.3, 0.9),
    )  # fmt: skip
    mixed_birth_iou: float | None = param(None, "The same for one of another class, if it is another.", ge=0, le=1)
    duplicate_iou: float | None = param(
        None, "Of a lost and a found track that overlap by more, end the younger.", ge=0, le=1
    )
    max_identities: int | None = param(
        None,
        "The number of objects, if it is known. Their tracks never end, and once all exist a new detection goes to "
        "the nearest lost one.",
        ge=1,
    )

    def setup(self) -> None:
        keep = np.inf if self.max_identities else self.context.frames(self.keep_lost)
        # Frames that nobody looked at are no evidence, so a count of frames forgives up to a second of them.
        self._patience = max(keep, self.context.fps) if isinstance(self.keep_lost, int) else keep
        may_hurry = self.confirm_after == 2
        calibration = self.inputs.get("calibration")
        if calibration is None and self.birth_score is None:  # there are no confidences to go by
            self.birth_score = _USUAL_BIRTH_SCORE
        self._steadiness = calibration if isinstance(calibration, Steadiness) else None
        if self._steadiness and self.birth_score is not None:
            self._steadiness.vouch_for(self.birth_score)
        self._rules = pack(
            birth_score=-np.inf if self.birth_score is None else self.birth_score - SCORE_TOLERANCE,
            birth_confidence=self.birth_confidence - SCORE_TOLERANCE if self.birth_score is None else -np.inf,
            confirm_share=float(self.confirm_share) if may_hurry and self.confirm_share is not None else np.inf,
            keep_hidden=float(self.context.frames(self.keep_hidden)),
            typical_score=self.typical_score or 0.0,
            confirm_score=np.inf if self.confirm_score is None else self.confirm_score - SCORE_TOLERANCE,
            streak=self.confirm_after - 1,
            reconfirm=self.reconfirm,
            keep=keep,
            patience=self._patience,
            keep_tentative=self.keep_tentative,
            warm_up=self.warm_up,
            fps=float(self.context.fps),
        )

    def columns(self) -> dict[str, Column]:
        return {"hidden": Column()}  # how much of its absence is excused

    def skip(self, frame: Frame) -> None:
        tracks = frame.tracks
        overdue = (tracks.states == State.LOST) & (
            frame.clock - tracks.seen_at - tracks[self].hidden - 1 > self._patience
        )
        if frame.steps - 1 > self._patience:
            # One long gap is a break in the video. Several in a row are its pace, as with a slow detector.
            overdue |= self.state.get("last_long_gap") != frame.count - 1
            self.state["last_long_gap"] = frame.count
        tracks.states[overdue] = State.ENDED

    def _situation(self, frame: Frame) -> tuple[Any, ...]:
        """What the verdicts rest on."""
        tracks, state = frame.tracks, self.state
        if "pace" not in state:  # a tracker that was saved by an earlier version has some of these
            state["pace"] = np.array([state.pop("skipped", 0), state.pop("slow", False)], np.int64)
            state.update(moments=state.get("moments", np.zeros(2)), trials=state.get("trials", np.zeros(2)))
        index = frame.any_close_pairs().index if self.keep_hidden else _NO_PAIRS
        return (
            tracks.rows, tracks.predicted, tracks[self].hidden, frame.detections.rows, index, self._rules,
            state["pace"], frame.count, frame.steps, frame.detected, frame.clock,
        )  # fmt: skip

    def decide(self, frame: Frame) -> int:
        situation, state = self._situation(frame), self.state
        counts = frame.compute(decide.call, *situation, frame.detections.fates, state["moments"], state["trials"])
        if self.duplicate_iou is not None and not self.max_identities:
            end_duplicates(frame, self.duplicate_iou)
        return frame.compute(self._limit_tracks, frame, counts)

    def _limit_tracks(self, frame: Frame, counts: tuple[int, int]) -> int:
        """Returns the births that remain."""
        births, lost = counts
        if births and self.birth_iou is not None:
            mixed_iou = self.birth_iou if self.mixed_birth_iou is None else self.mixed_birth_iou
            births = suppress_births(frame, self.birth_iou, mixed_iou)
        if self.max_identities:
            frame.memo[self] = frame.detections.fates.copy()  # for `explain_leftover`
            return enforce_identity_count(frame, self.max_identities)
        if lost > self.max_lost:
            tracks = frame.tracks
            rows = np.flatnonzero(tracks.states == State.LOST)
            frame.memo[self] = surplus = rows[np.argsort(-tracks.seen_at[rows], kind="stable")[self.max_lost :]]
            tracks.states[surplus] = State.ENDED
        return births

    def birth_rule(self) -> tuple[float, str]:
        if self.birth_score is None:
            needed = self._steadiness.score_for(self.birth_confidence) if self._steadiness else self.birth_confidence
            return needed, "birth_confidence"
        level = self._score_level()
        return self.birth_score * level, "typical_score" if level < 1 else "birth_score"

    def _score_level(self) -> float:
        return float(score_level(self.state.get("moments", np.zeros(2)), self._rules))

    def learned(self) -> dict[str, Any]:
        learned: dict[str, Any] = {}
        if self.typical_score or self.birth_score is None:
            learned["score needed for a birth"] = float(f"{min(1.0, max(0.0, self.birth_rule()[0])):.3g}")
        may_hurry = self.state.get("pace", (0, 0))[IS_SLOW] and np.isfinite(self._rules["confirm_share"][0])
        if may_hurry and (trials := self.state.get("trials", (0, 0)))[TRIALS]:
            learned["share of new tracks found again"] = round(float(trials[SUCCESSES] / trials[TRIALS]), 2)
        return learned

    def why_never(self, state: State) -> str | None:
        if state == State.TENTATIVE and self.confirm_after == 1:
            return f"with {self.name}.confirm_after at 1 there are none"
        if state == State.LOST and self.keep_lost == 0 and not self.max_identities:
            return f"{self.name}.keep_lost is 0"
        return None

    def take_notes(self, frame: Frame) -> np.ndarray:
        return verdicts(*self._situation(frame))

    def explain(self, notes: Notes, turn: Turn, row: int) -> Decision:
        plain, track = super().explain(notes, turn, row), turn.after.tracks[row]
        if row >= len(turn.noted):
            return plain
        verdict, was = TrackVerdict(turn.noted[row]), turn.before.tracks[row]
        unseen = counted(round(notes.frame.clock - was["recent"][0, SEEN_AT]), "frame")
        if track["observed"] and not was["observed"]:
            index = notes.index_of(track["detection"])
            text, parameter = f"Given detection {index}, instead of a new track.", "max_identities"
        elif track["state"] == State.ENDED and STATES[verdict] != State.ENDED:
            text, parameter = "Ended as the duplicate of a track that has been followed for longer.", "duplicate_iou"
            if row in notes.frame.memo.get(self, ()):
                text, parameter = "Ended: too many tracks are lost.", "max_lost"
        else:
            in_a_row = counted(track["streak"] + 1, "detection")
            text, parameter = {
                TrackVerdict.CONFIRMED: (plain.text, "confirm_after"),
                TrackVerdict.WARMED_UP: (plain.text, "warm_up"),
                TrackVerdict.SURE: (plain.text, "confirm_score"),
                TrackVerdict.UNPROVEN: (f"Still tentative, after {in_a_row} in a row.", "confirm_after"),
                TrackVerdict.FORGIVEN: (plain.text, "keep_tentative"),
                TrackVerdict.ABANDONED: ("Ended: it was missed before it had been confirmed.", "keep_tentative"),
                TrackVerdict.KEPT: (plain.text, "keep_lost"),
                TrackVerdict.EXCUSED: (f"{plain.text} It has been behind a larger object.", "keep_hidden"),
                TrackVerdict.OVERDUE: (f"Ended: it has not been seen for {unseen}.", "keep_lost"),
                TrackVerdict.ENDED: (plain.text, "keep_lost" * (notes.frame.steps > 1)),
            }.get(verdict, (plain.text, ""))
        return Decision(self.name, text, self.setting(parameter) if parameter else None)

    def explain_leftover(self, notes: Notes, turn: Turn, detection: int) -> Decision | None:
        decision = super().explain_leftover(notes, turn, detection)
        if decision is None or turn.after.fates[detection] != Fate.SUPPRESSED:
            return decision
        was_one_too_many = self.max_identities and notes.frame.memo[self][detection] != Fate.SUPPRESSED
        return replace(decision, setting=self.setting("max_identities" if was_one_too_many else "birth_iou"))

    def explain_silence(self, notes: Notes, row: int) -> Decision | None:
        decision = super().explain_silence(notes, row)
        turn = next(turn for turn in notes.turns if turn.stage is self)
        hid_it = notes.tracks[row]["hidden"] and not turn.before.tracks["hidden"][row : row + 1].any()
        return (
            replace(decision, setting=self.setting("reconfirm")) if decision and hid_it and self.reconfirm else decision
        )
