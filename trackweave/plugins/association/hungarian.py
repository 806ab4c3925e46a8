"""The round that finds the best assignment overall."""

from typing import Any, Literal

import numpy as np

from trackweave.core.data.assignment import best_assignment, best_dense_assignment
from trackweave.core.data.bookkeeping import match
from trackweave.core.data.frame import Frame
from trackweave.core.data.participation import exclusion
from trackweave.core.runtime.compiled import AllocatingFrameKernel, helper, kernel, pack
from trackweave.core.runtime.parameters import param
from trackweave.plugins.association.compiled_round import CompiledRound, limit_for, waiting_states
from trackweave.plugins.association.narrowing import MANY_PAIRS
from trackweave.plugins.association.widening import choose_by_widening

_CLAMP = 1e-5
_DENSE_SHARE = 0.05  # of a matrix, below which filling and searching it costs more than the list


@helper
def _is_acceptable(track: Any, costs: np.ndarray, vetoes: np.ndarray, pair: int, rules: Any, slack: float) -> bool:
    return costs[pair] < limit_for(track, rules) + slack and not (len(vetoes) > 0 and vetoes[pair])


@helper
def _fill_gains(
    tracks: np.ndarray, detections: np.ndarray, fates: np.ndarray, index: np.ndarray, costs: np.ndarray,
    vetoes: np.ndarray, rules: Any, solver: Any, gains: np.ndarray,
) -> int:  # fmt: skip
    """Write what each pair is worth, or 0 if it cannot be matched. Returns how many can."""
    count = 0
    for pair in range(len(index)):
        if np.isnan(costs[pair]):
            raise FloatingPointError("a cost is NaN")
        track = tracks[index[pair, 0]]
        ceiling = solver.apart if solver.reject else limit_for(track, rules) + solver.slack
        is_open = (costs[pair] < ceiling) & (exclusion(track, detections, fates, index[pair, 1], rules) == 0)
        gains[pair] = ceiling - costs[pair] if is_open else 0.0  # no branch, which the processor could not foresee
        count += is_open

    if solver.reject and solver.apart == np.inf:  # one more match must outweigh any difference in cost
        least, most = np.inf, -np.inf
        for pair in range(len(index)):
            if gains[pair]:
                least, most = min(least, costs[pair]), max(most, costs[pair])
        for pair in range(len(index)):
            if gains[pair]:
                gains[pair] = most + (most - least) * min(len(tracks), len(detections)) + 1 - costs[pair]

    if solver.shortcut:
        claims, competing = np.zeros(len(tracks) + len(detections), np.int64), False
        for pair in range(len(index)):
            if gains[pair] and _is_acceptable(tracks[index[pair, 0]], costs, vetoes, pair, rules, solver.slack):
                for side in (index[pair, 0], len(tracks) + index[pair, 1]):
                    claims[side] += 1
                    competing |= claims[side] > 1
        for pair in range(0 if competing else len(index)):
            gains[pair] *= _is_acceptable(tracks[index[pair, 0]], costs, vetoes, pair, rules, solver.slack)
    return count


@helper
def _match_chosen(
    tracks: np.ndarray, detections: np.ndarray, fates: np.ndarray, index: np.ndarray, costs: np.ndarray,
    vetoes: np.ndarray, rules: Any, solver: Any, chosen: np.ndarray, clock: float,
) -> None:  # fmt: skip
    for pair in chosen:
        if pair >= 0 and _is_acceptable(tracks[index[pair, 0]], costs, vetoes, pair, rules, solver.slack):
            match(tracks[index[pair, 0]], detections, fates, index[pair, 1], clock)


@AllocatingFrameKernel
def _solve(
    tracks: np.ndarray, detections: np.ndarray, fates: np.ndarray, index: np.ndarray, costs: np.ndarray,
    vetoes: np.ndarray, rules: np.ndarray, settings: np.ndarray, clock: float,
) -> int:  # fmt: skip
    gains = np.empty(len(index))
    count = _fill_gains(tracks, detections, fates, index, costs, vetoes, rules[0], settings[0], gains)
    if count:
        chosen = best_assignment(index, gains, len(tracks), len(detections))
        _match_chosen(tracks, detections, fates, index, costs, vetoes, rules[0], settings[0], chosen, clock)
    return waiting_states(tracks)


@kernel
def _gains(*arguments: Any) -> tuple[int, np.ndarray]:
    tracks, detections, fates, index, costs, vetoes, rules, settings, _ = arguments
    gains = np.empty(len(index))
    return _fill_gains(tracks, detections, fates, index, costs, vetoes, rules[0], settings[0], gains), gains


@kernel
def _record(chosen: np.ndarray, *arguments: Any) -> int:
    tracks, detections, fates, index, costs, vetoes, rules, settings, clock = arguments
    _match_chosen(tracks, detections, fates, index, costs, vetoes, rules[0], settings[0], chosen, clock)
    return waiting_states(tracks)


class _SolverOfAllPairs:
    """`_solve` for a round that compares all pairs. In a crowd, it leaves the assignment to a solver of matrices."""

    @staticmethod
    def call(*arguments: Any) -> int:
        tracks, detections, _, index, *_ = arguments
        if len(index) < MANY_PAIRS:
            return _solve.call(*arguments)
        count, gains = _gains(*arguments)
        is_dense = count >= max(MANY_PAIRS, _DENSE_SHARE * len(tracks) * len(detections))
        assign = best_dense_assignment if is_dense else best_assignment
        return _record(assign(index, gains, len(tracks), len(detections)), *arguments)


class Hungarian(CompiledRound):
    """Matches so that the total cost is least."""

    rule: Literal["limit", "clamp", "reject"] = param(
        "limit",
        "'limit' maximises the sum of (max_cost - cost), as ByteTrack does. 'clamp', DeepSORT's, is the same but also "
        "takes a cost equal to the limit. 'reject' matches all it can, then undoes what is too costly, as SORT and "
        "GHOST do.",
    )
    shortcut: bool = param(False, "Skip the solver when the acceptable pairs do not compete, as SORT does.")

    solver = _solve
    recordable = True

    def setup(self) -> None:
        super().setup()
        if not self.is_sparse:
            self.solver = _SolverOfAllPairs  # type: ignore[misc, assignment]
            self._floor = self.formula.least_when_apart()
            self.narrows_crowds = self._can_widen()

    def _can_widen(self) -> bool:
        favours_close = any(cost.apart is not None and cost.weight > 0 for cost in self.costs)
        if not favours_close or self._floor == -np.inf or self.cascade or self.formula.area_gates:
            return False
        if self.rule == "reject" and self.formula.same_when_apart():  # its solver gives distant pairs no worth
            return False
        # The shortcut must see every acceptable pair.
        return not self.shortcut or self._floor >= max(self.limits) + self.slack or self.formula.is_vetoed_when_apart()

    def match_crowd(self, frame: Frame) -> bool:
        tracks, detections = frame.tracks.rows, frame.detections
        if len(tracks) * len(detections.rows) < MANY_PAIRS or not (
            choice := choose_by_widening(self, frame, self._floor)
        ):
            return False
        frame.waiting = _record(
            np.arange(len(choice.pairs)), tracks, detections.rows, detections.fates, *choice, self.rules,
            self._solver_settings, frame.clock,
        )  # fmt: skip
        return True

    def ignores_distant_pairs(self) -> bool:
        if self.rule != "reject":
            return self.formula.least_when_apart() >= max(self.limits) + self.slack
        if same := self.formula.same_when_apart():  # then a distant pair is as good as none, if it gets undone
            return same[1] or same[0] >= max(self.limits)
        return self.formula.least_when_apart() == np.inf

    def offer_limits(self) -> tuple[float, float]:
        return self.limits if self.rule == "limit" else (np.inf, np.inf)

    def explain_unchosen(self) -> tuple[str, str | None]:
        if self.rule == "reject":
            return "the solver chose another pair, which was then undone", self.setting("rule")
        return super().explain_unchosen()

    @property
    def slack(self) -> float:
        return _CLAMP if self.rule == "clamp" else 0.0

    def solver_settings(self) -> np.ndarray:
        same = self.formula.same_when_apart()
        apart = same[0] if same else np.inf
        return pack(reject=self.rule == "reject", apart=apart, slack=self.slack, shortcut=self.shortcut)
