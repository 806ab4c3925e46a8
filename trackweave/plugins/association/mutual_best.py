"""The round that takes the clearest matches first."""

import numpy as np

from trackweave.core.data.bookkeeping import match
from trackweave.core.data.participation import exclusion
from trackweave.core.runtime.compiled import AllocatingFrameKernel, pack
from trackweave.core.runtime.parameters import param
from trackweave.plugins.association.compiled_round import CompiledRound, limit_for, waiting_states


@AllocatingFrameKernel
def _solve(
    tracks: np.ndarray, detections: np.ndarray, fates: np.ndarray, index: np.ndarray, costs: np.ndarray,
    vetoes: np.ndarray, round_rules: np.ndarray, settings: np.ndarray, clock: float,
) -> int:  # fmt: skip
    rules, lowered, count = round_rules[0], 0.0, len(index)
    remaining = np.arange(count)
    best = np.empty(len(tracks) + len(detections), np.int64)  # each track's cheapest pair, then each detection's
    while count:
        kept = 0
        for at in range(count):
            pair = remaining[kept] = remaining[at]
            if np.isnan(costs[pair]):
                raise FloatingPointError("a cost is NaN")
            track, row = tracks[index[pair, 0]], index[pair, 1]
            best[index[pair, 0]] = best[len(tracks) + row] = -1
            kept += (exclusion(track, detections, fates, row, rules) == 0) & (
                costs[pair] < limit_for(track, rules) - lowered
            )
        for pair in remaining[:kept]:
            for side in (index[pair, 0], len(tracks) + index[pair, 1]):
                if best[side] < 0 or costs[pair] < costs[best[side]]:
                    best[side] = pair
        count = 0
        for pair in remaining[:kept]:
            if best[index[pair, 0]] != pair or best[len(tracks) + index[pair, 1]] != pair:
                remaining[count] = pair
                count += 1
            elif not (len(vetoes) > 0 and vetoes[pair]):
                match(tracks[index[pair, 0]], detections, fates, index[pair, 1], clock)
        lowered += settings[0].tighten
    return waiting_states(tracks)


class MutualBest(CompiledRound):
    """Matches each track and detection that are one another's cheapest choice, and repeats with the rest.

    Unlike `hungarian`, it never breaks up a good match to make two poor ones.
    """

    tighten: float = param(0.0, "Lower the limit by this much after each pass.", ge=0, search=(0.0, 0.1))

    solver = _solve
    recordable = True

    def explain_unchosen(self) -> tuple[str, str | None]:
        return (
            ("over the limit of a later pass", self.setting("tighten")) if self.tighten else super().explain_unchosen()
        )

    def solver_settings(self) -> np.ndarray:
        return pack(tighten=self.tighten)
