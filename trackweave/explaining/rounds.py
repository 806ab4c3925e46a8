"""What an association round did about one track, and why."""

import math
from collections import Counter

import numpy as np

from trackweave.core.data.detections import GROUP, SCORE
from trackweave.core.data.table import SEEN_SCORE, State
from trackweave.core.recipe.graph import StageSpec
from trackweave.explaining.costs import Costs
from trackweave.explaining.explanation import Candidate, Decision, setting_of
from trackweave.explaining.trace import Notes, Turn

MOST_LISTED = 3  # for the track, and as many again for its detection

Reason = tuple[str, str | None]
"""What happened, and the setting that decided."""


def explain_round(notes: Notes, turn: Turn, spec: StageSpec, row: int) -> Decision | None:
    """None if an earlier round had found the track. For one that is born later, this tells of its detection."""
    before, after, name = turn.before.tracks, turn.after.tracks, turn.stage.name
    exists, detection = row < len(before), int(notes.tracks[row]["detection"])
    if exists and (before[row]["observed"] or before[row]["state"] == State.ENDED):
        return None
    if not exists:
        text = f"No older track took detection {notes.index_of(detection)}."
    elif not after[row]["observed"]:
        text = "Not matched."
    elif detection >= 0:
        text = f"Matched to detection {notes.index_of(detection)}."
    else:
        text = f"Found without a detection, with confidence {after[row]['recent'][0, SEEN_SCORE]:.2f}."
    if turn.costs is None:
        return Decision(name, f"{text} The plugin '{spec.use}' has no list of costs to show.")

    hearing = RoundReasons(notes, turn, turn.costs, spec)
    if exists and (reason := hearing.why_track_is_out(row)):
        return Decision(name, f"Took no part: {reason[0]}.", reason[1])
    own = hearing.listed(turn.costs.index[:, 0] == row)
    others = (turn.costs.index[:, 0] != row) & ~before["observed"][turn.costs.index[:, 0]]
    rivals = hearing.listed(others & (turn.costs.index[:, 1] == detection))
    candidates = [hearing.candidate(pair) for pair in (*own, *rivals)]
    if not candidates and exists:
        text += " The frame has no detections." if notes.frame.detected else " The detector did not run."
    return Decision(name, text, candidates[0].setting if candidates else None, candidates)


class RoundReasons:
    """Names the cause of what a round really did with each pair."""

    def __init__(self, notes: Notes, turn: Turn, costs: Costs, spec: StageSpec) -> None:
        self.notes, self.costs, self.spec, self.stage = notes, costs, spec, turn.stage
        self.before, self.after = turn.before, turn.after
        self.rules, self.detections = turn.stage.rules[0], notes.frame.detections.rows
        uses = Counter(cost.use for cost in spec.costs)
        self.names = [cost.use if uses[cost.use] == 1 else f"{cost.use}.{at}" for at, cost in enumerate(spec.costs)]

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
                self._why_pair_is_out(row, detection)
                or self._why_too_costly(pair, row)
                or self._why_outbid(pair, row, detection)
            )
        index, score = self.notes.index_of(detection), float(self.detections[detection, SCORE])
        return Candidate(self.notes.id_of(row), index, score, terms, _finite(self.costs.totals[pair]), matched, *reason)

    def why_track_is_out(self, row: int) -> Reason | None:
        track = self.before.tracks[row]
        state = State(track["state"]).name.lower()
        if state not in self.stage.tracks:
            return f"the track is {state}", setting_of(self.stage, "tracks")
        if not self.rules["min_misses"] <= track["misses"] <= self.rules["max_misses"]:
            bound = "min_misses" if track["misses"] < self.rules["min_misses"] else "max_misses"
            return f"the track's misses in a row are {track['misses']}", setting_of(self.stage, bound)
        return None

    def _is_match(self, pair: int) -> bool:
        row, detection = self.costs.index[pair]
        return bool(self.after.tracks[row]["detection"] == detection and not self.before.tracks[row]["observed"])

    def _why_pair_is_out(self, row: int, detection: int) -> Reason | None:
        if reason := self.why_track_is_out(row):
            return reason
        if self.before.fates[detection]:
            owner = self._owner(detection)
            deed = "suppressed it" if owner is None else f"gave it to {self.notes.name_of(owner)}"
            return f"an earlier round {deed}", None
        if self.detections[detection, GROUP] != self.before.tracks[row]["group"]:
            return "another class", "class_groups"
        if self.detections[detection, SCORE] < self.rules["min_score"]:
            return "score too low", setting_of(self.stage, "min_score")
        if self.detections[detection, SCORE] >= self.rules["max_score"]:
            return "score too high", setting_of(self.stage, "max_score")
        return None

    def _why_too_costly(self, pair: int, row: int) -> Reason | None:
        total, (limit, limit_setting) = self.costs.totals[pair], self._limit(row)
        parts = zip(self.names, self.stage.costs, self.spec.costs, self.costs.terms[pair], strict=True)
        for name, cost, spec, value in parts:
            if cost.gate is not None and value > cost.gate and (total == math.inf or cost.gate_after):
                return f"refused by the gate on {name}", setting_of(cost, "gate", spec.name)
            if value == total == math.inf:
                return f"refused by {name}", None
        if total == math.inf:
            return "no cost could judge it", None
        return ("costs too much", limit_setting) if total >= limit else None

    def _why_outbid(self, pair: int, row: int, detection: int) -> Reason:
        tracks, owner = self.after.tracks, self._owner(detection)
        if owner is not None:
            if self.stage.cascade and tracks[owner]["misses"] < tracks[row]["misses"]:
                return f"{self.notes.name_of(owner)} was seen more recently", setting_of(self.stage, "cascade")
            return f"{self.notes.name_of(owner)} got it{self._at_cost(owner, detection)}", self._costs_setting()
        if (other := int(tracks[row]["detection"])) >= 0:
            took = f"the track took detection {self.notes.index_of(other)}{self._at_cost(row, other)}"
            return took, self._costs_setting()
        if getattr(self.stage, "tighten", 0):
            return "over the limit of a later pass", setting_of(self.stage, "tighten")
        if getattr(self.stage, "rule", None) == "reject":
            return "the solver chose another pair, which was then undone", setting_of(self.stage, "rule")
        return "the solver left it out", None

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
        return getattr(self.stage, name), setting_of(self.stage, name)


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
