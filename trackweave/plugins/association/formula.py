"""Combines a round's costs into one number for each pair."""

import itertools
import sys
from collections.abc import Callable, Sequence
from operator import call, getitem
from typing import Any

import numpy as np

from trackweave.core.data.frame import Frame, Reach
from trackweave.core.data.pairs import Pairs
from trackweave.core.errors import ContractError
from trackweave.core.runtime.compiled import FrameKernel
from trackweave.core.runtime.kinds import Cost
from trackweave.plugins.costs.overlap import overlaps

COMBINATIONS = ("sum", "min", "product")
_SUM, _MIN, _PRODUCT = range(3)
_NO_VETOES = np.zeros(0, np.bool_)
_MOST_ABSTAINERS = 8  # beyond this, trying every subset of them costs more than it can save


class Formula:
    """Weights, gates and one way of combining.

    A sum is weighted. A product multiplies the similarities, 1 - weight × cost, none below 0. A cost that
    abstains leaves a sum to the others, scaled up to the same total weight. Under `min`, a gate removes only its
    own cost.
    """

    def __init__(self, costs: Sequence[Cost], combine: str) -> None:
        self.costs, self._combination = tuple(costs), COMBINATIONS.index(combine)
        self._key = sys.intern(f"{combine} of {[id(cost) for cost in costs]}")  # equal formulas share their totals
        gates = [(np.inf if cost.gate is None else cost.gate, cost.gate_after) for cost in costs]
        self._terms = np.array([(cost.weight, *gate, _abstains(cost)) for cost, gate in zip(costs, gates, strict=True)])
        self._vetoes = any(cost.gate is not None and cost.gate_after for cost in costs)
        first = self.costs[0]
        self._is_one_cost = len(costs) == 1 and first.weight == 1 and first.gate is None and not _abstains(first)
        self._is_one_cost &= combine != "product"
        self.is_expensive = any(cost.expensive for cost in costs)
        self.area_gates = [cost for cost in costs if _has_area_gate(cost, combine)]
        """The costs whose gate alone refuses a pair, and that may say where it does not."""
        self._optional = frozenset(cost.name for cost in costs if cost.optional)
        required = [cost for cost in costs if not cost.optional]
        self._required = Formula(required, combine) if self._optional and required and combine != "sum" else None
        """Gives the same totals in a frame that has none of the optional costs, and spends nothing on them."""

    def reach(self, last_seen: bool) -> Reach:
        reaches = [cost.reach() for cost in self.costs]
        return Reach(max(reach.share for reach in reaches), max(reach.margin for reach in reaches), last_seen)

    def gate_areas(self, frame: Frame, boxes: np.ndarray) -> np.ndarray | None:
        """For each track, an area outside which a gate refuses every detection, if a cost knows of one."""
        for cost in self.area_gates:
            if (areas := cost.gate_areas(frame, boxes)) is not None:
                if np.shape(areas) != boxes.shape or not np.isfinite(areas).all():
                    raise ContractError("gate_areas must return None, or a finite box for each track", cost)
                return np.ascontiguousarray(areas, np.float64)
        return None

    def evaluate(self, frame: Frame, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's total, infinite if it is refused; and a mask, possibly empty, of pairs to undo after solving."""
        result = pairs.memo.get(self._key)
        if result is None:
            if self._is_one_cost:
                result = frame.compute(np.empty, frame.compute(len, pairs.index)), _NO_VETOES
                self.costs[0].work(frame, pairs, result[0])
            elif self._required and self._optional.isdisjoint(frame.running):
                result = self._required._combined(self._required.terms(frame, pairs), frame.compute)
            else:
                result = self._combined(self.terms(frame, pairs), frame.compute)
            pairs.memo[self._key] = result
        return result

    def terms(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        """(costs, pairs): each cost before its weight and gate, or NaN where it abstains."""
        terms = frame.compute(np.empty, (len(self.costs), frame.compute(len, pairs.index)))
        for row, cost in enumerate(self.costs):
            if cost.optional and cost.name not in frame.running:
                terms[row] = np.nan
            elif cost.min_iou:
                close = frame.compute(overlaps, pairs) >= cost.min_iou
                values, terms[row] = terms[row, close], np.nan
                if len(values):
                    cost.work(frame, pairs[close], values)
                    terms[row, close] = values
            else:
                cost.work(frame, pairs, terms[row])
        return terms

    def _combined(self, terms: np.ndarray, compute: Callable[..., Any] = call) -> tuple[np.ndarray, np.ndarray]:
        """The totals take the place of the first cost."""
        if self._is_one_cost:
            return terms[0], _NO_VETOES
        vetoes = compute(np.zeros, compute(len, terms[0]), np.bool_) if self._vetoes else _NO_VETOES
        compute(_combine.call, terms, self._terms, self._combination, vetoes)
        return compute(getitem, terms, 0), vetoes

    def blame_nan(self, frame: Frame, pairs: Pairs) -> ContractError:
        """The error for a total that is NaN."""
        terms = zip(self.costs, self.terms(frame, pairs), strict=True)
        culprit = next((cost for cost, values in terms if not _abstains(cost) and np.isnan(values).any()), None)
        return ContractError("a cost is NaN; a cost that means 'no opinion' by that sets may_abstain", culprit)

    def least_when_apart(self) -> float:
        """A lower bound on the total of any pair that is out of reach."""
        if sum(map(_abstains, self.costs)) > _MOST_ABSTAINERS:
            return -np.inf
        options = [
            [np.nan] if cost.min_iou else [_least_apart(cost), *([np.nan] * _abstains(cost))] for cost in self.costs
        ]
        return float(self._combined(np.array(list(itertools.product(*options)), np.float64).T.copy())[0].min())

    def is_vetoed_when_apart(self) -> bool:
        """Whether a gate undoes every pair that is out of reach."""
        gated = [cost for cost in self.costs if cost.gate_after and not _abstains(cost)]
        return any(cost.gate is not None and _least_apart(cost) > cost.gate for cost in gated)

    def same_when_apart(self) -> tuple[float, bool] | None:
        """If all pairs out of reach have one total, which no pair exceeds: that, and whether a gate undoes them."""
        for cost in self.costs:
            if cost.apart is None or _abstains(cost) or (cost.gate is not None and not cost.gate_after):
                return None
        totals, vetoes = self._combined(np.array([[cost.apart] for cost in self.costs], np.float64))
        return float(totals[0]), bool(vetoes.any())


def _abstains(cost: Cost) -> bool:
    return cost.may_abstain or cost.optional or cost.min_iou > 0


def _has_area_gate(cost: Cost, combine: str) -> bool:
    refuses = cost.gate is not None and not cost.gate_after and (combine != "min" or cost.weight == 0)
    return refuses and not _abstains(cost) and type(cost).gate_areas is not Cost.gate_areas


def _least_apart(cost: Cost) -> float:
    return cost.lowest if cost.apart is None else cost.apart


@FrameKernel
def _combine(values: np.ndarray, terms: np.ndarray, combination: int, vetoes: np.ndarray) -> None:
    totals = values[0]
    for pair in range(len(totals)):
        total = (0.0, np.inf, 1.0)[combination]
        all_weight = used_weight = 0.0
        refused = broken = False
        for term in range(len(terms)):
            value, weight, gate, gate_after = values[term, pair], terms[term, 0], terms[term, 1], terms[term, 2]
            all_weight += weight
            if np.isnan(value):
                broken |= not terms[term, 3]
                continue
            if value > gate and gate_after:
                vetoes[pair] = True
            elif value > gate or value == np.inf:
                refused |= combination != _MIN or weight == 0
                continue
            if weight == 0:
                continue
            used_weight += weight
            if combination == _SUM:
                total += weight * value
            elif combination == _MIN:
                total = min(total, weight * value)
            else:
                total *= max(0.0, 1 - weight * value)
        if broken:
            totals[pair] = np.nan
        elif refused or used_weight == 0:
            totals[pair] = np.inf
        elif combination == _SUM:
            totals[pair] = total * (all_weight / used_weight)
        else:
            totals[pair] = total if combination == _MIN else 1 - total
