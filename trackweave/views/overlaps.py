"""Finds the pairs of views that overlap, and refuses those that chance could explain."""

from collections import Counter
from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.ndimage import uniform_filter1d

from trackweave.views.adjustment import Pose, adjust, distortion, match
from trackweave.views.fit import Fit, measure
from trackweave.views.guesses import Guess, best_guess
from trackweave.views.matching import Matching
from trackweave.views.paths import Paths

SLACKS = (2.5, 2.5, 2, 2, 1.5, 1.5, 1, 1)
LEAST_EVIDENCE = 8.0
MOST_DISTORTION = 10.0  # with enough evidence, it is the boxes' heights that mislead
SURE_EVIDENCE = 25.0  # views that are joined by such overlaps need no more searching
LEAST_SHARE = 0.4
LEAST_LEGS = 4  # a homography can be bent to fit two or three
LEAST_WIDTH = 1.5
MOST_FAILURES = (24, 7)  # for each camera: searches on the same clock, and searches over offsets


class Overlap(NamedTuple):
    first: str
    second: str
    pose: Pose
    """The second camera on the first one's plan and clock."""
    matching: Matching
    fit: Fit
    evidence: float
    """The fit's, less what speaks against the map. A chance fit usually has to bend the plans."""

    def is_likely(self, cameras: int) -> bool:
        """The more pairs of cameras there are, the better the best fit by chance."""
        if self.evidence >= SURE_EVIDENCE:
            return self.fit.share >= LEAST_SHARE
        least = LEAST_EVIDENCE + max(np.log(cameras * (cameras - 1) / 2) - 1.5, 0)
        return self.evidence >= least and self.fit.legs >= LEAST_LEGS and self.fit.share >= 0.5

    def is_accepted(self, cameras: int) -> bool:
        return self.is_likely(cameras) and self.fit.width >= LEAST_WIDTH


def find_overlaps(paths: Mapping[str, Paths], max_offset: float) -> list[Overlap]:
    """The best map for each pair that was searched, accepted or not, with the most evidence first."""
    found: dict[tuple[str, str], Overlap] = {}
    joined = DisjointSet(paths)
    pairs = _likeliest_first(paths)
    for reach, most_failures in zip((0, max_offset), MOST_FAILURES[: 1 + (max_offset > 0)], strict=False):
        failures = Counter[str]()
        for pair in pairs:
            if joined.connected(*pair) or min(failures[name] for name in pair) >= most_failures:
                continue
            overlap = _search(paths, *pair, reach)
            if overlap and (pair not in found or overlap.evidence > max(found[pair].evidence * 1.2, 0)):
                found[pair] = overlap
            if overlap and overlap.is_accepted(len(paths)) and overlap.evidence >= SURE_EVIDENCE:
                joined.merge(*pair)
            else:
                failures.update(pair)
    return sorted(found.values(), key=lambda overlap: -overlap.evidence)


def _likeliest_first(paths: Mapping[str, Paths]) -> list[tuple[str, str]]:
    """Views that overlap grow busy and quiet together."""
    names = list(paths)
    if len(names) < 2:
        return []
    ticks = np.unique(np.concatenate([one.times // 4 for one in paths.values()]))
    counts = np.array([np.bincount(np.searchsorted(ticks, paths[name].times // 4), None, len(ticks)) for name in names])
    changes = counts - uniform_filter1d(counts.astype(float), 15, axis=1)
    changes /= np.linalg.norm(changes, axis=1, keepdims=True) + 1e-9
    together = changes @ changes.T + np.eye(len(names), k=1)  # neighbours by name are often neighbours
    return [(names[i], names[j]) for i, j in sorted(combinations(range(len(names)), 2), key=lambda at: -together[at])]


def _search(paths: Mapping[str, Paths], first: str, second: str, reach: float) -> Overlap | None:
    """On the same clock if `reach` is 0, and else at offsets of up to so many seconds."""
    steps = int(np.clip(np.ceil(2.5 * reach / min(paths[first].pace, paths[second].pace)), 1, 8 + 2 * reach))
    offsets = np.delete(np.linspace(-reach, reach, 2 * steps + 1), steps) if reach else [0.0]
    guesses = filter(None, (best_guess(paths[first], paths[second], offset) for offset in offsets))
    guess = max(guesses, key=lambda guess: guess.support, default=None)
    if guess is None:
        return None
    overlap = _refine(paths, first, second, guess, clocks=True)
    if overlap.fit.fixes_clocks:
        return overlap
    return None if reach else _refine(paths, first, second, guess, clocks=False)


def _refine(paths: Mapping[str, Paths], first: str, second: str, guess: Guess, clocks: bool) -> Overlap:
    group = {first: Pose(np.eye(3)), second: Pose(np.linalg.inv(guess.homography), guess.offset)}
    for slack in SLACKS:
        group = adjust(group, {(first, second): match(paths, group, first, second, slack)}, clocks=clocks)
    pose = group[second].moved(np.linalg.inv(group[first].homography), -group[first].offset)
    matching = match(paths, group, first, second)
    fit = measure(matching)
    return Overlap(first, second, pose, matching, fit, fit.evidence - min(distortion(group), MOST_DISTORTION))
