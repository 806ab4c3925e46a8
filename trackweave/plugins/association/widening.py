"""The best assignment over all pairs of a crowd, from the close pairs and only those distant ones that can matter.

In each class group, the tracks or the detections, whichever are fewer, are the *seekers*. No distant pair costs less
than a known floor. So each seeker is offered its close pairs, and in place of all the others one imaginary partner at
that floor. No real assignment beats the best of this easier problem, which is therefore the answer if nobody takes an
imaginary partner. Those who do, newcomers mostly, are *widened*: they get all their real pairs, and it is solved again.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from trackweave.core.data.assignment import best_assignment
from trackweave.core.data.frame import Frame
from trackweave.core.data.pairs import Pairs
from trackweave.core.data.table import State
from trackweave.plugins.association.narrowing import MANY_PAIRS, detection_groups, pairs_in_groups, with_every_detection

if TYPE_CHECKING:
    from trackweave.plugins.association.hungarian import Hungarian

_MOST_PASSES = 12


class Offer(NamedTuple):
    """(K, 2) rows of tracks and detections, with each pair's cost and whether a gate will undo it."""

    pairs: np.ndarray
    costs: np.ndarray
    vetoes: np.ndarray

    def only(self, rows: np.ndarray) -> "Offer":
        return Offer(self.pairs.take(rows, axis=0), self.costs[rows], self.vetoes[rows])


def choose_by_widening(stage: "Hungarian", frame: Frame, floor: float) -> Offer | None:
    """The best assignment, before any pair is undone; or None if comparing all pairs is the quicker way to it."""
    masks = stage.participants(frame)
    if np.count_nonzero(masks[0]) * np.count_nonzero(masks[1]) < MANY_PAIRS:
        return None
    close = frame.close_pairs(stage.reach)
    index = with_every_detection(stage, frame, close.index[stage.takes_part(frame, close)])
    near = _evaluate(stage, frame, index, close)
    if stage.shortcut:
        good = near.only(np.flatnonzero((near.costs < _limits(stage, frame, index)) & ~near.vetoes))
        if all(np.bincount(side).max(initial=0) <= 1 for side in good.pairs.T):
            return good

    crowd = _Crowd(frame, *masks)
    offered = near.only(np.argsort(crowd.seekers_in(near.pairs), kind="stable"))
    is_widened = np.zeros(crowd.size, np.bool_)
    for _ in range(_MOST_PASSES):
        links = crowd.links(offered.pairs)
        gains, gain_at_floor = _gains(stage, frame, offered, floor)
        gains -= gain_at_floor * ~is_widened[links[:, 0]]  # so that to stay unmatched is to take the imaginary partner
        chosen = best_assignment(links, gains, crowd.size, crowd.size)
        unsure = crowd.seeks & ~is_widened & (chosen < 0)
        if not unsure.any():
            return offered.only(chosen[chosen >= 0])
        is_widened |= unsure
        if 2 * np.count_nonzero(is_widened) > np.count_nonzero(crowd.seeks):
            break
        # A cost may judge a pair by the close pairs around it, so it is shown those again.
        around = near.pairs[~unsure[crowd.seekers_in(near.pairs)]]
        wider = _evaluate(stage, frame, np.vstack([around, crowd.all_pairs(unsure)]), close)
        parts = offered.only(np.flatnonzero(~unsure[links[:, 0]])), (part[len(around) :] for part in wider)
        offered = Offer(*map(np.concatenate, zip(*parts, strict=True)))
    return None


class _Crowd:
    """Numbers a round's tracks and then its detections as one list. A *link* is a pair as (seeker, partner)."""

    def __init__(self, frame: Frame, open_tracks: np.ndarray, open_detections: np.ndarray) -> None:
        self._first_detection, self.size = len(open_tracks), len(open_tracks) + len(open_detections)
        is_open, is_track = np.concatenate([open_tracks, open_detections]), np.arange(self.size) < len(open_tracks)
        _, self._groups = np.unique(np.concatenate([frame.tracks.groups, detection_groups(frame)]), return_inverse=True)
        spare_tracks = np.bincount(self._groups, is_open * np.where(is_track, 1.0, -1.0))
        self.seeks = is_open & (is_track == (spare_tracks < 0)[self._groups])
        self._partners = np.flatnonzero(is_open & ~self.seeks)

    def seekers_in(self, index: np.ndarray) -> np.ndarray:
        return np.where(self.seeks[index[:, 0]], index[:, 0], index[:, 1] + self._first_detection)

    def links(self, index: np.ndarray) -> np.ndarray:
        seekers = self.seekers_in(index)
        return np.column_stack([seekers, index[:, 0] + index[:, 1] + self._first_detection - seekers])

    def all_pairs(self, seekers: np.ndarray) -> np.ndarray:
        """Every open pair of the seekers in a mask, each seeker's in one run."""
        groups, partners = self._groups, self._partners
        ends = pairs_in_groups(np.flatnonzero(seekers), groups[seekers], partners, groups[partners]).T
        return np.column_stack([np.minimum(*ends), np.maximum(*ends) - self._first_detection])


def _evaluate(stage: "Hungarian", frame: Frame, index: np.ndarray, like: Pairs) -> Offer:
    if not len(index):
        return Offer(index, np.empty(0), np.empty(0, np.bool_))
    pairs = Pairs(index, like.track_table, like.detection_table)
    costs, vetoes = stage.formula.evaluate(frame, pairs)
    if np.isnan(costs).any():
        raise stage.formula.blame_nan(frame, pairs)
    return Offer(index, costs, vetoes if len(vetoes) else np.zeros(len(pairs), np.bool_))


def _limits(stage: "Hungarian", frame: Frame, index: np.ndarray) -> np.ndarray:
    return np.take(stage.limits, frame.tracks.states == State.LOST.value)[index[:, 0]] + stage.slack


def _gains(stage: "Hungarian", frame: Frame, offered: Offer, floor: float) -> tuple[np.ndarray, float]:
    """What each pair is worth, and the most that a distant one can be."""
    costs = offered.costs
    if stage.rule != "reject":
        return _limits(stage, frame, offered.pairs) - costs, max(stage.limits) + stage.slack - floor
    least, most = costs.min(initial=floor), costs.max(initial=floor, where=costs < np.inf)
    ceiling = most + (most - least) * len(frame.detections) + 1  # one more match outweighs any difference in cost
    return ceiling - costs, ceiling - floor
