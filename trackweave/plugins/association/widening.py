"""The best assignment over all pairs of a crowd, from the close pairs and only those distant ones that can matter.

In each class group, the tracks or the detections, whichever are fewer, are the *seekers*. No distant pair costs less
than a known floor. So each seeker is offered its close pairs, and in place of all the others one imaginary partner at
that floor. No real assignment beats the best of this easier problem, which is therefore the answer if nobody takes an
imaginary partner. Those who do, newcomers mostly, are *widened*: they get all their real pairs, and it is solved again.
"""

from typing import TYPE_CHECKING

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.pairs import Pairs
from trackweave.core.data.table import State
from trackweave.plugins.association.assignment import best_assignment
from trackweave.plugins.association.narrowing import MANY_PAIRS, detection_groups, pairs_in_groups, with_every_detection

if TYPE_CHECKING:
    from trackweave.plugins.association.hungarian import Hungarian

_MOST_PASSES = 12

Choice = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Pairs that do not compete, their costs, and their vetoes."""


def choose_by_widening(stage: "Hungarian", frame: Frame, floor: float) -> Choice | None:
    """The best assignment, before any pair is undone; or None if comparing all pairs is the quicker way to it."""
    masks = stage.participants(frame)
    if np.count_nonzero(masks[0]) * np.count_nonzero(masks[1]) < MANY_PAIRS:
        return None
    close = frame.close_pairs(stage.reach)
    index = with_every_detection(stage, frame, close.index[stage.takes_part(frame, close)])
    costs, vetoes = _evaluate(stage, frame, Pairs(index, close.track_table, close.detection_table))
    if stage.shortcut:
        good = (costs < _limits(stage, frame, index)) & ~vetoes
        if all(np.bincount(side).max(initial=0) <= 1 for side in index[good].T):
            return index[good], costs[good], vetoes[good]

    crowd = _Crowd(frame, *masks)
    links = crowd.links(index)
    order = np.argsort(links[:, 0], kind="stable")
    index, links, costs, vetoes = index[order], links[order], costs[order], vetoes[order]
    close_links, is_widened = links, np.zeros(crowd.size, np.bool_)
    for _ in range(_MOST_PASSES):
        gains, gain_at_floor = _gains(stage, frame, index, costs, floor)
        gains -= gain_at_floor * ~is_widened[links[:, 0]]  # so that to stay unmatched is to take the imaginary partner
        chosen = best_assignment(links, gains, crowd.size, crowd.size)
        unsure = crowd.seeks & ~is_widened & (chosen < 0)
        if not unsure.any():
            chosen = chosen[chosen >= 0]
            return index[chosen], costs[chosen], vetoes[chosen]
        is_widened |= unsure
        if 2 * np.count_nonzero(is_widened) > np.count_nonzero(crowd.seeks):
            break
        links = np.vstack([close_links[~is_widened[close_links[:, 0]]], crowd.all_links(is_widened)])
        index = crowd.index(links)
        costs, vetoes = _evaluate(stage, frame, Pairs(index, close.track_table, close.detection_table))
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

    def links(self, index: np.ndarray) -> np.ndarray:
        ends = index + np.array([0, self._first_detection])
        return np.where(self.seeks[ends[:, :1]], ends, ends[:, ::-1])

    def index(self, links: np.ndarray) -> np.ndarray:
        index = np.empty_like(links)
        index[:, 0], index[:, 1] = np.minimum(*links.T), np.maximum(*links.T) - self._first_detection
        return index

    def all_links(self, seekers: np.ndarray) -> np.ndarray:
        return pairs_in_groups(
            np.flatnonzero(seekers), self._groups[seekers], self._partners, self._groups[self._partners]
        )


def _evaluate(stage: "Hungarian", frame: Frame, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    if not len(pairs):
        return np.empty(0), np.empty(0, np.bool_)
    costs, vetoes = stage.formula.evaluate(frame, pairs)
    if np.isnan(costs).any():
        raise stage.formula.blame_nan(frame, pairs)
    return costs, vetoes if len(vetoes) else np.zeros(len(pairs), np.bool_)


def _limits(stage: "Hungarian", frame: Frame, index: np.ndarray) -> np.ndarray:
    return np.take(stage.limits, frame.tracks.states == State.LOST.value)[index[:, 0]] + stage.slack


def _gains(
    stage: "Hungarian", frame: Frame, index: np.ndarray, costs: np.ndarray, floor: float
) -> tuple[np.ndarray, float]:
    """What each pair is worth, and the most that a distant one can be."""
    if stage.rule != "reject":
        return _limits(stage, frame, index) - costs, max(stage.limits) + stage.slack - floor
    least, most = costs.min(initial=floor), costs.max(initial=floor, where=costs < np.inf)
    ceiling = most + (most - least) * len(frame.detections) + 1  # one more match outweighs any difference in cost
    return ceiling - costs, ceiling - floor
