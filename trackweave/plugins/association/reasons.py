"""What an association round did about one track, and why."""

import math

import numpy as np

from trackweave.core.data.detections import OWN_SCORE
from trackweave.core.data.participation import Exclusion, track_exclusions
from trackweave.core.data.table import State
from trackweave.core.runtime.trace import Candidate, Decision, Notes, Turn
from trackweave.plugins.association.weighing import Costs

MOST_LISTED = 3  # for the track, and as many again for its detection

Reason = tuple[str, str | None]
"""What happened, and the setting that decided."""


class RoundReasons:
    """Names the cause of what a round really did with each pair."""

    def __init__(self, notes: Notes, turn: Turn) -> None:
        self.notes, self.stage, self.before, self.after = notes, turn.stage, turn.before, turn.after
        self.costs: Costs = turn.noted
        uses = [cost.use for cost in self.stage.costs]
        self.names = [use if uses.count(use) == 1 else f"{use}.{at}" for at, use in enumerate(uses)]

    def added_to(self, outcome: Decision, row: int) -> Decision:
        """What the round did about a track, with the pairs that show why."""
        exists, detection = row < len(self.before.tracks), int(self.notes.tracks[row]["detection"])
        if exists and (
            reason := self._why_track_is_out(row, track_exclusions(self.before.tracks, row, self.stage.rules))
        ):
            return Decision(outcome.stage, f"Took no part: {reason[0]}.", reason[1])
        tracks, detections = self.costs.index.T
        rivals = (tracks != row) & ~self.before.tracks["observed"][tracks] & (detections == detection)
        candidates = [self.candidate(pair) for pair in (*self.listed(tracks == row), *self.listed(rivals))]
        text = outcome.text
        if not candidates and exists:
            text += " The frame has no detections." if self.notes.frame.detected else " The detector did not run."
        return Decision(outcome.stage, text, candidates[0].setting if candidates else None, candidates)

    def listed(self, mask: np.ndarray) -> list[int]:
        """The match first, then the nearest pairs."""
        pairs = np.flatnonzero(mask).tolist()
        return sorted(pairs, key=lambda pair: (not self._is_match(pair), self.costs.distances[pair]))[:MOST_LISTED]

    def candidate(self, pair: int) -> Candidate:
        row, detection = self.costs.index[pair].tolist()
        terms = dict(zip(self.names, map(_finite, self.costs.terms[pair]), strict=True))
        if matched := self._is_match(pair):
            reason: Reason = "matched", self._limit(row)[1]
        else:
            reason = (
                self._why_pair_is_out(row, detection, self.costs.exclusions[pair])
                or self._why_too_costly(pair, row)
                or self._why_outbid(pair, row, detection)
            )
        index, score = self.notes.index_of(detection), float(self.notes.frame.detections.rows[detection, OWN_SCORE])
        return Candidate(self.notes.id_of(row), index, score, terms, _finite(self.costs.totals[pair]), matched, *reason)

    def _why_track_is_out(self, row: int, excluded: int) -> Reason | None:
        track = self.before.tracks[row]
        if excluded & Exclusion.STATE:
            return f"the track is {State(track['state']).name.lower()}", self.stage.setting("tracks")
        for bit, bound in ((Exclusion.TOO_FEW_MISSES, "min_misses"), (Exclusion.TOO_MANY_MISSES, "max_misses")):
            if excluded & bit:
                return f"the track's misses in a row are {track['misses']}", self.stage.setting(bound)
        return None

    def _is_match(self, pair: int) -> bool:
        row, detection = self.costs.index[pair]
        return bool(self.after.tracks[row]["detection"] == detection and not self.before.tracks[row]["observed"])

    def _why_pair_is_out(self, row: int, detection: int, excluded: int) -> Reason | None:
        owner = self._owner(detection)
        deed = "suppressed it" if owner is None else f"gave it to {self.notes.name_of(owner)}"
        reasons = {
            Exclusion.DETECTION_TAKEN: (f"an earlier round {deed}", None),
            Exclusion.CLASS: ("another class", "class_groups"),
            Exclusion.TOO_WEAK: ("score too low", self.stage.setting("min_score")),
            Exclusion.TOO_DOUBTFUL: ("confidence too low", self.stage.setting("min_confidence")),
            Exclusion.TOO_STRONG: ("score too high", self.stage.setting("max_score")),
        }
        return self._why_track_is_out(row, excluded) or next((reasons[bit] for bit in reasons if excluded & bit), None)

    def _why_too_costly(self, pair: int, row: int) -> Reason | None:
        total, (limit, limit_setting) = self.costs.totals[pair], self._limit(row)
        parts = zip(self.names, self.stage.costs, self.costs.terms[pair], strict=True)
        for at, (name, cost, value) in enumerate(parts):
            if cost.gate is not None and value > cost.gate and (total == math.inf or cost.gate_after):
                return f"refused by the gate on {name}", f"{self.stage.name}.costs.{at}.gate={cost.gate}"
            if value == total == math.inf:
                return f"refused by {name}", None
        if total == math.inf:
            return "no cost could judge it", None
        return ("costs too much", limit_setting) if total >= limit else None

    def _why_outbid(self, pair: int, row: int, detection: int) -> Reason:
        tracks, owner = self.after.tracks, self._owner(detection)
        if owner is not None:
            if self.stage.cascade and tracks[owner]["misses"] < tracks[row]["misses"]:
                return f"{self.notes.name_of(owner)} was seen more recently", self.stage.setting("cascade")
            return f"{self.notes.name_of(owner)} got it{self._at_cost(owner, detection)}", self._costs_setting()
        if (other := int(tracks[row]["detection"])) >= 0:
            took = f"the track took detection {self.notes.index_of(other)}{self._at_cost(row, other)}"
            return took, self._costs_setting()
        return self.stage.explain_unchosen()

    def _costs_setting(self) -> str:
        return f"{self.stage.name}.costs"

    def _owner(self, detection: int) -> int | None:
        return next(iter(np.flatnonzero(self.after.tracks["detection"] == detection).tolist()), None)

    def _at_cost(self, row: int, detection: int) -> str:
        totals = self.costs.totals[(self.costs.index == (row, detection)).all(axis=1)]
        return f" at {totals[0]:.3f}" if len(totals) else ""

    def _limit(self, row: int) -> tuple[float, str]:
        is_lost = self.before.tracks[row]["state"] == State.LOST and self.stage.max_cost_lost is not None
        name = "max_cost_lost" if is_lost else "max_cost"
        return getattr(self.stage, name), self.stage.setting(name)


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
