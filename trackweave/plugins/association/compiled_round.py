"""The base of rounds whose solver is a kernel."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.pairs import Pairs
from trackweave.core.data.table import State
from trackweave.core.errors import ContractError
from trackweave.core.runtime.compiled import helper
from trackweave.plugins.association.round import VETOES, Round


class CompiledRound(Round):
    """Its turn is one kernel call that selects, solves and records. `solve` asks the same kernel."""

    solver: ClassVar[Any]
    """A `FrameKernel`. It takes (tracks, detections, fates, index, costs, vetoes, rules, `solver_settings`, clock), and
    matches among the pairs without an `exclusion`. Returns `waiting_states`. A NaN raises `FloatingPointError`."""

    narrows_crowds = False
    """Whether to try `match_crowd` first."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if vars(cls).keys() & {"associate", "candidates", "solve", "takes_part", "publish"} and "run" not in vars(cls):
            cls.run = Round.run  # type: ignore[method-assign]  # a subclass's own code must not be bypassed

    def setup(self) -> None:
        super().setup()
        self._solver_settings, self._states = self.solver_settings(), int(self.rules["states"][0])
        self._whole = (self.rules,)

    def solver_settings(self) -> np.ndarray:
        raise NotImplementedError

    def run(self, frame: Frame) -> None:
        if not frame.is_waiting(self._states):
            return
        if self.narrows_crowds and self.match_crowd(frame):
            return
        pairs = self.candidates(frame)
        if not pairs:
            return
        costs, vetoes = self.formula.evaluate(frame, pairs)
        tracks, detections = frame.tracks.rows, frame.detections
        for rules in self._levels(frame.tracks.misses[pairs.tracks[costs != np.inf]]) if self.cascade else self._whole:
            try:
                frame.waiting = frame.compute(
                    self.solver.call, tracks, detections.rows, detections.fates, pairs.index, costs, vetoes, rules,
                    self._solver_settings, frame.clock,
                )  # fmt: skip
            except FloatingPointError:
                raise self.formula.blame_nan(frame, pairs) from None

    def match_crowd(self, frame: Frame) -> bool:
        """Take the round's turn without comparing all pairs, if that pays in this frame."""
        raise NotImplementedError

    def _levels(self, misses: np.ndarray) -> Iterator[np.ndarray]:
        """The rules for each level of a cascade."""
        level = self.rules.copy()
        for count in np.unique(misses):
            if self.rules["min_misses"] <= count <= self.rules["max_misses"]:
                level["min_misses"] = level["max_misses"] = count
                yield level

    def solve(self, frame: Frame, pairs: Pairs, costs: np.ndarray) -> np.ndarray:
        pairs.check_against(frame.tracks.rows, frame.detections.rows)
        if np.shape(costs) != (len(pairs),):
            raise ContractError(f"{len(pairs)} pairs need {len(pairs)} costs, not an array of {np.shape(costs)}")
        order = np.argsort(pairs.tracks, kind="stable")
        vetoes = pairs.memo.get(VETOES, np.zeros(len(pairs), np.bool_))
        tracks, fates = frame.tracks.rows.copy(), frame.detections.fates.copy()
        self.solver.call(
            tracks, frame.detections.rows, fates, pairs.index[order], np.asarray(costs, np.float64)[order],
            vetoes[order], self.rules, self._solver_settings, frame.clock,
        )  # fmt: skip
        is_new = ~frame.tracks.observed[pairs.tracks]
        return np.flatnonzero(is_new & (tracks["detection"][pairs.tracks] == pairs.detections))


@helper
def waiting_states(tracks: np.ndarray) -> int:
    states = 0
    for row in range(len(tracks)):
        states |= (not tracks[row].observed) << tracks[row].state
    return states


@helper
def limit_for(track: Any, rules: Any) -> float:
    return rules.lost_limit if track.state == State.LOST else rules.limit
