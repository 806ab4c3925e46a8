"""Puts the cameras that overlaps connect on one ground and one clock."""

from collections.abc import Collection, Iterable, Mapping
from itertools import combinations

import numpy as np

from trackweave.views.adjustment import Group, Pose, adjust, match
from trackweave.views.fit import NEAR, Fit, measure
from trackweave.views.matching import Matching
from trackweave.views.overlaps import LEAST_SHARE, Overlap
from trackweave.views.paths import Paths, evenly
from trackweave.views.plan import fit_homography, project

SAME_CLOCK = 0.12  # paces; a smaller offset moves an object by no more than the noise does
MOST_NEIGHBOURS = 8
MOST_STEPS = 12

Pair = tuple[str, str]


def connect(names: Iterable[str], overlaps: Iterable[Overlap]) -> list[tuple[Group, list[Overlap]]]:
    """Chain the overlaps, in their order, into groups of two or more. Each comes with the overlaps that it rests on.

    The poses are rigid, since the small distortions of whole homographies would multiply along a chain.
    """
    groups = {name: {name: Pose(np.eye(3))} for name in names}
    used = []
    for overlap in overlaps:
        here, there = groups[overlap.first], groups[overlap.second]
        if here is not there:
            pose = overlap.pose.rigid(overlap.matching.partners[1].points.mean(axis=0))
            target = pose.moved(here[overlap.first].homography, here[overlap.first].offset)
            here.update(_moved(there, overlap.second, target))
            groups.update(dict.fromkeys(there, here))
            used.append(overlap)
    connected = []
    for name, group in groups.items():
        members = [other for other in groups if other in group]
        if len(members) > 1 and name == members[0]:
            ordered = _moved({member: group[member] for member in members}, name, Pose(np.eye(3)))
            connected.append((ordered, [overlap for overlap in used if overlap.first in group]))
    return connected


def _moved(group: Group, name: str, target: Pose) -> Group:
    """The whole group, moved so that one camera has the target pose."""
    homography = target.homography @ np.linalg.inv(group[name].homography)
    return {other: pose.moved(homography, target.offset - group[name].offset) for other, pose in group.items()}


def settle(
    paths: Mapping[str, Paths], group: Group, overlaps: list[Overlap], given: Mapping[str, np.ndarray]
) -> tuple[dict[str, np.ndarray], dict[str, float], dict[Pair, Fit]]:
    """Refine a group on all its overlaps. Return homographies from pixels, offsets, and each overlap's fit."""
    chain = {(overlap.first, overlap.second): overlap.matching for overlap in overlaps}
    clocks = any(overlap.fit.fixes_clocks for overlap in overlaps)
    group = _converged(group, chain, clocks=clocks)
    for slacks in ((2.5, 2), (2, 1.5, 1)):
        pairs = [*chain, *_other_overlaps(paths, group, chain, slacks[0])]
        group = _adjusted(paths, group, pairs, slacks, clocks=clocks)
    group = _on_one_clock(paths, group)

    known = [name for name in group if name in given]
    to_ground = np.eye(3)
    if known:
        learned = np.concatenate([project(group[name].homography, paths[name].points)[0] for name in known])
        to_ground = fit_homography(learned, np.concatenate([project(given[k], paths[k].feet)[0] for k in known]))
        for name in known:
            fixed = Pose(given[name] @ np.linalg.inv(paths[name].plan), group[name].offset)
            group[name] = fixed.moved(np.linalg.inv(to_ground))
    group = _adjusted(paths, group, pairs, (2, 1) if known else (1,), fixed=known, clocks=False)

    homographies = {name: to_ground @ pose.homography @ paths[name].plan for name, pose in group.items()}
    offsets = {name: round(float(pose.offset), 2) for name, pose in group.items()}
    return homographies, offsets, {pair: measure(match(paths, group, *pair)) for pair in pairs}


def _adjusted(
    paths: Mapping[str, Paths],
    group: Group,
    pairs: list[Pair],
    slacks: Iterable[float],
    clocks: bool,
    fixed: Collection[str] = (),
) -> Group:
    for slack in slacks:
        group = _converged(group, {pair: match(paths, group, *pair, slack) for pair in pairs}, clocks, fixed)
    return group


def _converged(group: Group, matchings: Mapping[Pair, Matching], clocks: bool, fixed: Collection[str] = ()) -> Group:
    """A long step leaves some pairs apart for a while. If they were matched again then, they would be lost."""
    for _ in range(MOST_STEPS):
        before, group = group, adjust(group, matchings, fixed, clocks)
        changes = [np.linalg.solve(before[name].homography, group[name].homography) - np.eye(3) for name in group]
        if np.abs(np.array(changes)[:, :, :2]).max() < 0.01:
            break
    return group


def _other_overlaps(paths: Mapping[str, Paths], group: Group, chain: Iterable[Pair], slack: float) -> list[Pair]:
    """The overlaps that follow from the chain. Nothing was fitted to them, so they need little evidence."""
    shared = {}
    for first, second in combinations(group, 2):
        points = paths[first].points[evenly(len(paths[first].points), 200)]
        carried = project(np.linalg.solve(group[second].homography, group[first].homography), points)[0]
        shared[first, second] = np.mean(paths[second].visited.query(carried, distance_upper_bound=NEAR)[0] < NEAR)
    ranked = sorted(filter(shared.__getitem__, shared), key=shared.__getitem__, reverse=True)
    nearest = {pair for name in group for pair in [pair for pair in ranked if name in pair][:MOST_NEIGHBOURS]}
    fits = {pair: measure(match(paths, group, *pair, slack)) for pair in sorted(nearest - set(chain))}
    return [pair for pair, fit in fits.items() if fit.share >= LEAST_SHARE and fit.evidence >= 3]


def _on_one_clock(paths: Mapping[str, Paths], group: Group) -> Group:
    """The scene's clock is the one that most cameras keep, and of those the first camera's."""
    offsets = np.array([pose.offset for pose in group.values()])
    agree = np.abs(offsets - offsets[:, None]) < SAME_CLOCK * np.median([paths[name].pace for name in group])
    same = agree[agree.sum(axis=1).argmax()]
    offsets = np.where(same, 0, offsets - offsets[same].mean())
    return {name: Pose(pose.homography, offset) for (name, pose), offset in zip(group.items(), offsets, strict=True)}
