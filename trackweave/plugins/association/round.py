"""What rounds that match by cost have in common: who takes part, and what each pair costs."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.pairs import Pairs, check_pair_count
from trackweave.core.data.participation import list_open_pairs
from trackweave.core.data.table import State
from trackweave.core.errors import ContractError
from trackweave.core.runtime.evidence import Evidence
from trackweave.core.runtime.kinds import Association, Observations
from trackweave.core.runtime.parameters import Duration, param
from trackweave.core.runtime.trace import Decision, Notes, Turn
from trackweave.plugins.association.formula import Formula
from trackweave.plugins.association.narrowing import MANY_PAIRS, pairs_within_gate
from trackweave.plugins.calibration.steadiness import Steadiness
from trackweave.plugins.costs.overlap import Iou

_MANY_TOO_FAST = 0.1  # of the objects' steps
VETOES = "vetoes"  # in the memo of the pairs that a solver gets: a mask of those that a gate will undo


class Round(Association):
    """Matches the tracks and detections that it selects, by a formula of costs. A subclass writes `solve`."""

    wants: ClassVar[tuple[str, ...]] = ("calibration",)

    tracks: list[Literal["active", "lost", "tentative"]] = param(
        ["active", "lost", "tentative"], "The states of the tracks that take part, as of the last frame."
    )
    min_misses: Duration = param(0, "Use only tracks that have been missed for at least this long.")
    max_misses: Duration | None = param(None, "Use only tracks that have been missed for at most this long.")
    cascade: bool = param(False, "Match the most recently seen tracks first, then the next, and so on.")
    against: Literal["prediction", "last_seen"] = param("prediction", "Which box stands for a track.")
    costs: list[Any] = param([], "The costs, each with 'use'. By default overlap, and appearance if there is a memory.")
    combine: Literal["sum", "min", "product"] = param(
        "sum", "A weighted sum, the least weighted cost, or 1 - the product of all (1 - weight × cost)."
    )
    max_cost: float = param(0.8, "A match must cost less.", search=(0.3, 0.99))
    max_cost_lost: float | None = param(None, "The limit for lost tracks, if it is another.")

    @classmethod
    def defaults_among(cls, kinds: frozenset[str]) -> dict[str, Any]:
        if "memory" in kinds:
            return {"costs": [{"use": "iou", "weight": 0.6}, {"use": "proxy_distance", "weight": 0.4}]}
        return {"costs": [{"use": "iou"}]}

    def setup(self) -> None:
        self.formula = Formula(self.costs, self.combine)
        self.limits = self.max_cost, self.max_cost if self.max_cost_lost is None else self.max_cost_lost
        """For tracks that are not lost, and for those that are."""
        is_needed = "tentative" in self.tracks or {"active", "lost"} <= set(self.tracks)  # by every track, in time
        if self.min_score and is_needed and isinstance(calibration := self.inputs.get("calibration"), Steadiness):
            calibration.doubt_below(self.min_score)
        self.is_sparse = self.ignores_distant_pairs()
        self.reach = self.formula.reach(self.against == "last_seen")

    def selection(self) -> dict[str, Any]:
        frames = self.context.frames
        return super().selection() | {
            "states": tuple(State[state.upper()] for state in self.tracks),
            "min_misses": frames(self.min_misses),
            "max_misses": np.inf if self.max_misses is None else frames(self.max_misses),
            "limit": self.limits[0],
            "lost_limit": self.limits[1],
        }

    def solve(self, frame: Frame, pairs: Pairs, costs: np.ndarray) -> np.ndarray:
        """Choose among pairs that take part and cost less than the limit: their rows, or a mask.

        No track or detection may be chosen twice.
        """
        raise NotImplementedError

    def ignores_distant_pairs(self) -> bool:
        """Whether pairs that are out of reach cannot change the answer."""
        return self.formula.least_when_apart() >= max(self.limits)

    def offer_limits(self) -> tuple[float, float]:
        """`solve` gets the pairs that cost less, for tracks that are not lost and for those that are."""
        return self.limits

    def candidates(self, frame: Frame) -> Pairs:
        """The pairs to evaluate. Cheap costs take all close pairs, so that several rounds can share the work."""
        if self.is_sparse:
            pairs = frame.close_pairs(self.reach)
            return pairs[self.takes_part(frame, pairs)] if self.formula.is_expensive else pairs
        boxes, is_crowd = (
            frame.track_boxes(self.reach.last_seen),
            len(frame.tracks) * len(frame.detections) >= MANY_PAIRS,
        )
        if (is_crowd or self.formula.is_expensive) and (gated := pairs_within_gate(self, frame, boxes)) is not None:
            return gated
        arguments = frame.tracks.rows, frame.detections.rows, frame.detections.fates, self.rules
        count = list_open_pairs.call(*arguments, np.empty((0, 2), np.int64))
        check_pair_count(count)
        index = np.empty((count, 2), np.int64)
        if count:
            list_open_pairs.call(*arguments, index)
        return Pairs(index, boxes, frame.detections.rows)

    def associate(self, frame: Frame) -> Observations:
        pairs, matches = self.candidates(frame), np.empty((0, 2), np.int64)
        if not len(pairs):
            return Observations(*matches.T)
        pairs.check_against(frame.tracks.rows, frame.detections.rows)
        costs, vetoes = self.formula.evaluate(frame, pairs)
        if np.isnan(costs).any():
            raise self.formula.blame_nan(frame, pairs)
        vetoes = vetoes if len(vetoes) else np.zeros(len(pairs), np.bool_)
        limits = np.take(self.offer_limits(), frame.tracks.states[pairs.tracks] == State.LOST)
        eligible = self.takes_part(frame, pairs) & (costs < limits)
        levels = frame.tracks.misses[pairs.tracks] * self.cascade
        for level in np.unique(levels[eligible]):
            rows = np.flatnonzero(eligible & (levels == level) & ~np.isin(pairs.detections, matches[:, 1]))
            if len(rows):
                offered = pairs[rows]
                offered.memo[VETOES] = vetoes[rows]
                chosen = rows[_as_choice(self.solve(frame, offered, costs[rows]), len(rows))]
                matches = np.vstack([matches, pairs.index[chosen[~vetoes[chosen]]]])
        return Observations(*matches.T)

    def take_notes(self, frame: Frame) -> Any:
        from trackweave.plugins.association.weighing import weigh

        return weigh(self, frame)

    def explain(self, notes: Notes, turn: Turn, row: int) -> Decision | None:
        from trackweave.plugins.association.reasons import RoundReasons

        outcome = Association.explain(self, notes, turn, row)
        return outcome and RoundReasons(notes, turn).added_to(outcome, row)

    def explain_unchosen(self) -> tuple[str, str | None]:
        """Why the solver can leave out an acceptable pair whose track and detection both stay free, and the setting."""
        return "the solver left it out", None

    def why_unreachable(self, evidence: Evidence) -> str | None:
        if self.rules["max_misses"] < self.rules["min_misses"]:
            return "its min_misses is above its max_misses"
        if len(self.tracks) == 1 and (cause := evidence.lifecycle.why_never(State[self.tracks[0].upper()])):
            return f"it takes only {self.tracks[0]} tracks, and {cause}"
        return super().why_unreachable(evidence)

    def advise(self, evidence: Evidence) -> Iterator[str]:
        yield from super().advise(evidence)
        if evidence.too_fast >= _MANY_TOO_FAST and any(isinstance(cost, Iou) for cost in self.costs):
            yield (
                f"Objects move too fast for overlap: in {evidence.too_fast:.0%} of their steps the two boxes barely "
                f"touch, and the track is not continued. Match by distance instead: --set {self.name}.costs=distance"
            )


def _as_choice(chosen: Any, count: int) -> np.ndarray:
    chosen = np.asarray(chosen)
    if chosen.dtype == np.bool_ and chosen.shape == (count,):
        return np.flatnonzero(chosen)
    if chosen.ndim != 1 or not np.isin(chosen, np.arange(count)).all() or chosen.dtype == np.bool_:
        raise ContractError(f"solve must return some of the rows of its {count} pairs, or a mask of them")
    return chosen.astype(np.int64)
