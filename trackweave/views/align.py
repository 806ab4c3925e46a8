"""From each camera's tracks to homographies and clock offsets."""

from collections.abc import Mapping

import numpy as np

from trackweave.core.errors import InputError, nearest
from trackweave.views.alignment import Alignment
from trackweave.views.groups import connect, settle
from trackweave.views.overlaps import Overlap, find_overlaps
from trackweave.views.paths import Paths, evenly
from trackweave.views.plan import project
from trackweave.views.tracks import ViewTracks

MAX_OFFSET = 4.0
OFFSET_LIMIT = 60.0
STRETCH = 30.0  # seconds
MOST_STRETCHES = 30


def align_views(
    views: Mapping[str, ViewTracks], given: Mapping[str, np.ndarray] | None = None, max_offset: float = MAX_OFFSET
) -> Alignment:
    """Find which views overlap, a homography from each of those to a shared ground, and how their clocks differ.

    The cameras must be still, and the objects must stand on one plane. `given` homographies are kept, and the others
    lead to the same ground. Without any, the ground's unit is about one object's height. Clocks may differ by
    `max_offset` seconds. Nothing is random: the same tracks give the same result.
    """
    given = {name: np.asarray(matrix, float) for name, matrix in (given or {}).items()}
    _check(views, given, max_offset)
    paths = {name: found for name, view in _excerpts(views).items() if (found := Paths.of(view))}
    overlaps = find_overlaps(paths, max_offset)

    alignment = Alignment(dict.fromkeys(views, 0.0), given=list(given))
    groups = [list(given)]
    for group, used in connect(paths, [overlap for overlap in overlaps if overlap.is_accepted(len(paths))]):
        homographies, offsets, fits = settle(paths, group, used, given)
        alignment.homographies |= homographies
        alignment.offsets |= offsets
        alignment.fits |= fits
        if given.keys() & group.keys():
            groups[0] += group
        else:
            groups.append(list(group))
    alignment.alone = {name: _reason(name, paths, overlaps) for name in views if name not in alignment.homographies}
    alignment.homographies |= given
    alignment.groups = [[name for name in views if name in group] for group in groups if group]
    _lay_apart(alignment, paths)
    return alignment


def _check(views: Mapping[str, ViewTracks], given: Mapping[str, np.ndarray], max_offset: float) -> None:
    if not 0 <= max_offset <= OFFSET_LIMIT:
        raise InputError(f"the largest clock offset must be from 0 to {OFFSET_LIMIT:.0f} seconds, not {max_offset}")
    for name, matrix in given.items():
        if name not in views:
            raise InputError(f"there is a homography for '{name}', which is no camera. {nearest(name, views)}")
        if matrix.shape != (3, 3) or not np.isfinite(matrix).all() or not np.linalg.det(matrix):
            raise InputError(f"the homography of '{name}' must be an invertible 3x3 matrix of finite numbers")


def _excerpts(views: Mapping[str, ViewTracks]) -> dict[str, ViewTracks]:
    """Of a long recording, the stretches in which most cameras see something move."""
    stretches = {name: view.times // STRETCH for name, view in views.items()}
    starts = np.unique(np.concatenate([[], *map(np.unique, stretches.values())]))
    if len(starts) <= MOST_STRETCHES:
        return dict(views)
    # Each is weighed against the camera's own total, so that a quiet camera's few passers-by are kept.
    activity = sum(_activity(views[name], np.searchsorted(starts, stretches[name]), len(starts)) for name in views)
    kept = starts[np.argsort(-np.asarray(activity), kind="stable")[:MOST_STRETCHES]]
    return {name: view.select(np.isin(stretches[name], kept)) for name, view in views.items()}


def _activity(view: ViewTracks, stretches: np.ndarray, count: int) -> np.ndarray:
    """How far the tracks get in each stretch, from their first box to their last, as a share of the total."""
    order = np.lexsort([view.times, view.ids])
    view, stretches = view.select(order), stretches[order]
    is_new = np.r_[True, (view.ids[1:] != view.ids[:-1]) | (np.diff(stretches) != 0)][: len(order)]
    first, last = np.flatnonzero(is_new), np.flatnonzero(np.roll(is_new, -1))
    distances = np.hypot(*(view.feet[last] - view.feet[first]).T) / np.maximum(view.heights[first], 1e-9)
    activity = np.sqrt(np.bincount(stretches[first], np.clip(distances - 0.5, 0, 5), count))
    return activity / max(activity.sum(), 1e-9)


def _reason(name: str, paths: Mapping[str, Paths], overlaps: list[Overlap]) -> str:
    if name not in paths:
        return "nothing moves there with its feet in view"
    own, others = paths[name].times, [other.times for key, other in paths.items() if key != name]
    if others and all(own.min() > times.max() or times.min() > own.max() for times in others):
        return "nothing moves in another view at the same time; if the clocks differ, give an offset"
    tried = [overlap for overlap in overlaps if name in (overlap.first, overlap.second)]
    if any(overlap.is_likely(len(paths)) for overlap in tried):
        return "the paths that fit another view lie along one line, which does not fix a plane"
    return "no other view shows the same movements, or too few of them to rule out chance"


def _lay_apart(alignment: Alignment, paths: Mapping[str, Paths]) -> None:
    """Put each further group to the right of the last, and in the first group's unit, with a wide gap between."""
    right, top, unit = None, 0.0, 1.0
    for group in alignment.groups:
        on_ground = [
            project(alignment.homographies[name] @ np.linalg.inv(one.plan), one.points[evenly(len(one.points), 500)])
            for name in group
            if (one := paths.get(name))
        ]
        if not on_ground:
            continue
        points, slopes = map(np.concatenate, zip(*on_ground, strict=True))
        low, high = np.quantile(points, [0.01, 0.99], axis=0)
        gap = (high - low).max()
        if right is None:
            right, top, unit = high[0] + gap, low[1], float(np.median(np.sqrt(np.abs(np.linalg.det(slopes)))))
            continue
        move = np.array([[unit, 0, right + unit * (gap - low[0])], [0, unit, top - unit * low[1]], [0, 0, 1]])
        alignment.homographies |= {name: move @ alignment.homographies[name] for name in group}
        right += unit * (high[0] - low[0] + 2 * gap)
