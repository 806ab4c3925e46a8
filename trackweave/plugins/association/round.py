"""What rounds that match by cost have in common: who takes part, and what each pair costs."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal

import numpy as np

from trackweave.core.data.detections import GROUP, SCORE
from trackweave.core.data.frame import Frame
from trackweave.core.data.pairs import Pairs, check_pair_count
from trackweave.core.data.table import State
from trackweave.core.runtime.compiled import FrameKernel, helper, kernel, pack
from trackweave.core.runtime.kinds import Association
from trackweave.core.runtime.parameters import Duration, param
from trackweave.plugins.association.formula import Formula

FOUND_NAN = -1


class Round(Association):
    """Matches the tracks and detections that it selects, by a formula of costs. A subclass has the `solver`."""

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

    solver: ClassVar[FrameKernel]
    """Takes (tracks, detections, fates, index, costs, vetoes, rules, `solver_settings`, clock), and matches among the
    pairs that are `is_open`. Returns `waiting_states`, or `FOUND_NAN`."""

    @classmethod
    def defaults_among(cls, kinds: frozenset[str]) -> dict[str, Any]:
        if "memory" in kinds:
            return {"costs": [{"use": "iou", "weight": 0.6}, {"use": "proxy_distance", "weight": 0.4}]}
        return {"costs": [{"use": "iou"}]}

    def setup(self) -> None:
        self.formula = Formula(self.costs, self.combine)
        self.limits = self.max_cost, self.max_cost if self.max_cost_lost is None else self.max_cost_lost
        """For tracks that are not lost, and for those that are."""
        self.is_sparse = self.ignores_distant_pairs()
        self._reach = self.formula.reach(self.against == "last_seen")
        self._states = sum({1 << State[state.upper()] for state in self.tracks})
        self.rules = pack(
            states=self._states,
            min_misses=self.context.frames(self.min_misses),
            max_misses=np.inf if self.max_misses is None else self.context.frames(self.max_misses),
            min_score=self.score_limits()[0],
            max_score=self.score_limits()[1],
            limit=self.limits[0],
            lost_limit=self.limits[1],
        )
        self._solver_settings = self.solver_settings()
        self._whole = (self.rules,)

    def ignores_distant_pairs(self) -> bool:
        """Whether pairs that are out of reach cannot change the answer."""
        return self.formula.least_when_apart() >= max(self.limits)

    def solver_settings(self) -> np.ndarray:
        raise NotImplementedError

    def candidates(self, frame: Frame, dense: bool = False) -> Pairs:
        """The pairs to evaluate. Cheap costs take all close pairs, so that several rounds can share the work."""
        tracks, detections = frame.tracks.rows, frame.detections
        if self.is_sparse and not dense:
            pairs = frame.close_pairs(self._reach)
            if not self.formula.is_expensive:
                return pairs
            return pairs[_open_mask(tracks, detections.rows, detections.fates, pairs.index, self.rules)]
        count = _list_open.call(tracks, detections.rows, detections.fates, self.rules, np.empty((0, 2), np.int64))
        check_pair_count(count)
        index = np.empty((count, 2), np.int64)
        if count:
            _list_open.call(tracks, detections.rows, detections.fates, self.rules, index)
        return Pairs(index, frame.track_boxes(self._reach.last_seen), detections.rows)

    def associate(self, frame: Frame) -> None:
        if not frame.waiting & self._states:
            return
        pairs = self.candidates(frame)
        if not len(pairs.index):
            return
        costs, vetoes = self.formula.evaluate(frame, pairs)
        tracks, detections = frame.tracks.rows, frame.detections
        for rules in self._levels(frame.tracks.misses[pairs.tracks[costs != np.inf]]) if self.cascade else self._whole:
            frame.waiting = self.solver.call(
                tracks, detections.rows, detections.fates, pairs.index, costs, vetoes, rules, self._solver_settings,
                frame.clock,
            )  # fmt: skip
            if frame.waiting == FOUND_NAN:
                raise self.formula.blame_nan(frame, pairs)

    def _levels(self, misses: np.ndarray) -> Iterator[np.ndarray]:
        """The rules for each level of a cascade."""
        level = self.rules.copy()
        for count in np.unique(misses):
            if self.rules["min_misses"] <= count <= self.rules["max_misses"]:
                level["min_misses"] = level["max_misses"] = count
                yield level

    run = associate  # the solver records its matches itself, so there is nothing to publish


@helper
def takes_track(track: Any, rules: Any) -> bool:
    is_chosen = (rules.states >> track.state) & 1 == 1
    return is_chosen & (not track.observed) & (rules.min_misses <= track.misses) & (track.misses <= rules.max_misses)


@helper
def is_open(track: Any, detections: np.ndarray, fates: np.ndarray, row: int, rules: Any) -> bool:
    """Whether this round may still give this detection to this track."""
    is_in_range = (rules.min_score <= detections[row, SCORE]) & (detections[row, SCORE] < rules.max_score)
    return takes_track(track, rules) & is_in_range & (fates[row] == 0) & (detections[row, GROUP] == track.group)


@helper
def waiting_states(tracks: np.ndarray) -> int:
    states = 0
    for row in range(len(tracks)):
        states |= (not tracks[row].observed) << tracks[row].state
    return states


@helper
def limit_for(track: Any, rules: Any) -> float:
    return rules.lost_limit if track.state == State.LOST else rules.limit


@kernel
def _open_mask(
    tracks: np.ndarray, detections: np.ndarray, fates: np.ndarray, index: np.ndarray, settings: np.ndarray
) -> np.ndarray:
    mask = np.empty(len(index), np.bool_)
    for pair in range(len(index)):
        mask[pair] = is_open(tracks[index[pair, 0]], detections, fates, index[pair, 1], settings[0])
    return mask


@FrameKernel
def _list_open(
    tracks: np.ndarray, detections: np.ndarray, fates: np.ndarray, settings: np.ndarray, index: np.ndarray
) -> int:
    """Count all open pairs, and write as many as `index` has room for."""
    count = 0
    for track in range(len(tracks)):
        for row in range(len(detections) if takes_track(tracks[track], settings[0]) else 0):
            if is_open(tracks[track], detections, fates, row, settings[0]):
                if count < len(index):
                    index[count, 0], index[count, 1] = track, row
                count += 1
    return count
