"""The kinds that match tracks with detections: cost and association."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from trackweave.core.data.bookkeeping import record_observations
from trackweave.core.data.detections import SCORE_TOLERANCE
from trackweave.core.data.frame import TOUCHING, Frame, Reach, checked
from trackweave.core.data.pairs import Pairs
from trackweave.core.data.participation import exclusions, open_rows, selection_rules
from trackweave.core.data.table import SEEN_SCORE, State
from trackweave.core.errors import ContractError
from trackweave.core.runtime.evidence import Evidence
from trackweave.core.runtime.parameters import param
from trackweave.core.runtime.stage import Phase, Stage
from trackweave.core.runtime.trace import Decision, Notes, Turn

_NEAR_THE_CUT = 0.15


class Cost(Stage):
    """Says how unlike the two sides of each candidate pair are. It is listed under a round's `costs`."""

    kind = "cost"
    gives = "a number for each candidate pair"
    method = "cost"
    phase = Phase.ASSOCIATE
    on_demand = True
    listed_under = "costs"
    apart: ClassVar[float | None] = None
    """The cost of every pair that is out of `reach`, if that is one number and no pair costs more."""
    lowest: ClassVar[float] = -np.inf
    """No pair costs less. With `apart`, this lets a round skip distant pairs where that cannot change its answer."""
    expensive: ClassVar[bool] = False
    """Whether to evaluate it only on the pairs that a round may still take, instead of once for all rounds."""
    may_abstain: ClassVar[bool] = False
    """Whether it returns NaN for pairs that it cannot judge. The round's other costs then decide."""

    weight: float = param(1.0, "Its weight among the round's costs; 0 makes it a gate only.", ge=0)
    gate: float | None = param(None, "Refuse pairs for which this cost, before weighting, is higher.")
    gate_after: bool = param(False, "Apply the gate to the solver's answer instead of its input.")
    min_iou: float = param(0.0, "Leave this cost out for pairs that overlap less.", ge=0, le=1)
    optional: bool = param(False, "Leave this cost out when its inputs are missing, instead of failing.")

    def __init__(self, **parameters: Any) -> None:
        super().__init__(**parameters)
        self.work = self.fill

    def reach(self) -> Reach:
        return TOUCHING

    def gate_areas(self, frame: Frame, boxes: np.ndarray) -> np.ndarray | None:
        """For each track's box, an area that every detection which passes `gate` overlaps; or None if unknown."""
        return None

    def cost(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        """Return one number for each pair: lower is better, and infinity refuses it."""
        raise NotImplementedError

    def fill(self, frame: Frame, pairs: Pairs, costs: np.ndarray) -> None:
        """Write the pairs' costs into an array, which is how rounds ask."""
        values = np.asarray(self.cost(frame, pairs), np.float64)
        if values.shape != costs.shape:
            raise ContractError(f"{len(pairs)} pairs need {len(pairs)} costs, not an array of {values.shape}")
        costs[:] = values


@dataclass(slots=True)
class Observations:
    """Where a round found some tracks. Leave `boxes` and `scores` out to use the detections' own."""

    tracks: np.ndarray
    detections: np.ndarray
    """A free detection's row for each, or -1 where the round found the track by itself."""
    boxes: np.ndarray | None = None
    scores: np.ndarray | None = None
    matched: np.ndarray | None = None
    """(K, S) mask of the remembered vectors that were found again, for a memory that can use it."""


class Association(Stage):
    """One round of matching. Rounds run in file order, each on the tracks and detections that are left."""

    kind = "association"
    gives = "observations of tracks"
    method = "associate"
    phase = Phase.ASSOCIATE
    essential = True
    needs: ClassVar[tuple[str, ...]] = ("motion",)

    min_score: float = param(0.0, "Use only detections with at least this score.", search=(0.05, 0.8))
    max_score: float | None = param(None, "Use only detections with a lower score.")
    min_confidence: float = param(
        0.0, "Use only detections that the calibration trusts this much. A min_score replaces it.", ge=0, le=1
    )

    def associate(self, frame: Frame) -> Observations | None:
        """Return observations for some of `frame.tracks.open`."""
        raise NotImplementedError

    def score_limits(self) -> tuple[float, float]:
        """A detection takes part if `low <= own score < high`."""
        low = self.min_score - SCORE_TOLERANCE if self.min_score else -np.inf
        return low, np.inf if self.max_score is None else self.max_score - SCORE_TOLERANCE

    def confidence_limit(self) -> float:
        """It must also have a working score of at least this."""
        return self.min_confidence - SCORE_TOLERANCE if self.min_confidence and not self.min_score else -np.inf

    def selection(self) -> dict[str, Any]:
        """Who may take part, as arguments of `selection_rules`."""
        low, high = self.score_limits()
        return {"min_score": low, "max_score": high, "min_confidence": self.confidence_limit()}

    @cached_property
    def rules(self) -> np.ndarray:
        """`selection` as kernels take it."""
        return selection_rules(**self.selection())

    def participants(self, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the tracks and of the detections that this round may still match."""
        return open_rows(frame.tracks.rows, frame.detections, self.rules)

    def takes_part(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        """Mask of the pairs that this round may still match: two participants whose classes go together."""
        return exclusions(frame.tracks.rows, frame.detections.rows, frame.detections.fates, pairs, self.rules) == 0

    def publish(self, frame: Frame, result: Observations | None) -> None:
        if result is not None and len(result.tracks):
            self._record(frame, result)

    def _record(self, frame: Frame, found: Observations) -> None:
        pairs = np.column_stack([found.tracks, found.detections]).astype(np.int64)
        detections, claimed = frame.detections, pairs[pairs[:, 1] != -1, 1]
        check_rows(pairs[:, 0], frame.tracks.open, "tracks")
        check_rows(claimed, detections.free, "detections")
        if len(claimed) < len(pairs) and (found.boxes is None or found.scores is None):
            raise ContractError("an observation without a detection needs a box and a score")
        boxes = detections.boxes[claimed] if found.boxes is None else found.boxes
        scores = detections.scores[claimed] if found.scores is None else found.scores
        seen = checked(np.column_stack([boxes, scores]), (len(pairs), 5), "the observed boxes and scores")
        record_observations(frame.tracks.rows, detections.rows, detections.fates, pairs, seen, frame.clock)
        frame.observations = (*frame.observations, found)

    def explain(self, notes: Notes, turn: Turn, row: int) -> Decision | None:
        """None if an earlier round had found the track. For one that is born later, this tells of its detection."""
        before, after, detection = turn.before.tracks, turn.after.tracks, int(notes.tracks[row]["detection"])
        if row >= len(before):
            return Decision(self.name, f"No older track took detection {notes.index_of(detection)}.")
        if before[row]["observed"] or before[row]["state"] == State.ENDED:
            return None
        if not after[row]["observed"]:
            return Decision(self.name, "Not matched.")
        if detection >= 0:
            return Decision(self.name, f"Matched to detection {notes.index_of(detection)}.")
        confidence = after[row]["recent"][0, SEEN_SCORE]
        return Decision(self.name, f"Found without a detection, with confidence {confidence:.2f}.")

    def why_unreachable(self, evidence: Evidence) -> str | None:
        """The reason, if nothing can reach this round whatever the data."""
        if self.max_score is not None and self.max_score <= self.min_score:
            return f"its min_score, {self.min_score:g}, is not below its max_score, {self.max_score:g}"
        return None

    def advise(self, evidence: Evidence) -> Iterator[str]:
        if reason := self.why_unreachable(evidence):
            yield f"Nothing can reach round '{self.name}': {reason}."
            return
        tally, high = evidence.tallies.get(self.name), self.score_limits()[1]
        # Scores that begin far above a round's range are just confident, not cut off.
        is_cut = 0 <= evidence.lowest - high < (_NEAR_THE_CUT if tally is None else np.inf)
        if (is_cut and (tally or evidence.is_plenty)) or (tally and evidence.count and not tally.in_range):
            yield (
                f"No detection reaches round '{self.name}': it takes scores from {self.min_score:g} to "
                f"{self.max_score or 1:g}, and these run from {evidence.lowest:.3g} to {evidence.highest:.3g}."
                + " If the detector is cut there, lower its threshold: weak detections carry tracks through occlusions."
                * is_cut
            )
        elif tally is None or tally.matches or not evidence.count:
            return
        elif not tally.open_tracks:
            yield f"No track reaches round '{self.name}' in this sample: none of those that it takes was unmatched."
        elif not tally.free_detections:
            yield f"No detection reaches round '{self.name}': earlier rounds take all that it could."
        elif not tally.had_untried_pair:
            yield f"Round '{self.name}' matched none in this sample: it had only pairs that earlier rounds refused."
        else:
            yield f"Round '{self.name}' had tracks and detections, but matched none. Its limits may be too tight."


def check_rows(rows: np.ndarray, available: np.ndarray, what: str) -> None:
    if not np.isin(rows, np.flatnonzero(available)).all() or len(np.unique(rows)) < len(rows):
        raise ContractError(f"only {what} that exist and are still unmatched can be used, each once")
