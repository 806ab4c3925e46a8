"""The round that finds the best assignment overall."""

from typing import Any, Literal

import numpy as np

from trackweave.core.data.bookkeeping import match
from trackweave.core.data.participation import exclusion
from trackweave.core.runtime.compiled import AllocatingFrameKernel, helper, pack
from trackweave.core.runtime.parameters import param
from trackweave.plugins.association.assignment import best_assignment
from trackweave.plugins.association.compiled_round import FOUND_NAN, CompiledRound, limit_for, waiting_states

_CLAMP = 1e-5


@helper
def _is_acceptable(track: Any, costs: np.ndarray, vetoes: np.ndarray, pair: int, rules: Any, slack: float) -> bool:
    return costs[pair] < limit_for(track, rules) + slack and not (len(vetoes) > 0 and vetoes[pair])


@AllocatingFrameKernel
def _solve(
    tracks: np.ndarray, detections: np.ndarray, fates: np.ndarray, index: np.ndarray, costs: np.ndarray,
    vetoes: np.ndarray, round_rules: np.ndarray, settings: np.ndarray, clock: float,
) -> int:  # fmt: skip
    rules, solver, count = round_rules[0], settings[0], 0
    gains, sources, open_index = np.empty(len(index)), np.empty(len(index), np.int64), np.empty_like(index)
    for pair in range(len(index)):
        if np.isnan(costs[pair]):
            return FOUND_NAN
        track = tracks[index[pair, 0]]
        ceiling = solver.apart if solver.reject else limit_for(track, rules) + solver.slack
        sources[count], gains[count] = pair, ceiling - costs[pair]
        open_index[count, 0], open_index[count, 1] = index[pair, 0], index[pair, 1]
        count += (exclusion(track, detections, fates, index[pair, 1], rules) == 0) & (costs[pair] < ceiling)
    if count == 0:
        return waiting_states(tracks)

    if solver.reject and solver.apart == np.inf:  # one more match must outweigh any difference in cost
        least = most = costs[sources[0]]
        for at in range(count):
            least, most = min(least, costs[sources[at]]), max(most, costs[sources[at]])
        for at in range(count):
            gains[at] = most + (most - least) * min(len(tracks), len(detections)) + 1 - costs[sources[at]]

    if solver.shortcut:
        claims, competing = np.zeros(len(tracks) + len(detections), np.int64), False
        for at in range(count):
            if _is_acceptable(tracks[open_index[at, 0]], costs, vetoes, sources[at], rules, solver.slack):
                for side in (open_index[at, 0], len(tracks) + open_index[at, 1]):
                    claims[side] += 1
                    competing |= claims[side] > 1
        for at in range(0 if competing else count):
            gains[at] *= _is_acceptable(tracks[open_index[at, 0]], costs, vetoes, sources[at], rules, solver.slack)

    chosen = best_assignment(open_index[:count], gains, len(tracks), len(detections))
    for row in range(len(tracks)):
        if chosen[row] >= 0 and _is_acceptable(tracks[row], costs, vetoes, sources[chosen[row]], rules, solver.slack):
            match(tracks[row], detections, fates, open_index[chosen[row], 1], clock)
    return waiting_states(tracks)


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

    def ignores_distant_pairs(self) -> bool:
        if self.rule != "reject":
            return self.formula.least_when_apart() >= max(self.limits) + self._slack()
        if same := self.formula.same_when_apart():  # then a distant pair is as good as none, if it gets undone
            return same[1] or same[0] >= max(self.limits)
        return self.formula.least_when_apart() == np.inf

    def offer_limits(self) -> tuple[float, float]:
        return self.limits if self.rule == "limit" else (np.inf, np.inf)

    def explain_unchosen(self) -> tuple[str, str | None]:
        if self.rule == "reject":
            return "the solver chose another pair, which was then undone", self.setting("rule")
        return super().explain_unchosen()

    def _slack(self) -> float:
        return _CLAMP if self.rule == "clamp" else 0.0

    def solver_settings(self) -> np.ndarray:
        same = self.formula.same_when_apart()
        apart = same[0] if same else np.inf
        return pack(reject=self.rule == "reject", apart=apart, slack=self._slack(), shortcut=self.shortcut)
