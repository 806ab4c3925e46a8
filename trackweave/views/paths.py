"""A camera's tracks as smooth paths on its rough plan, which can be read at any time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from trackweave.core.data.ranges import expand_ranges
from trackweave.views.plan import lift, project, rough_plan
from trackweave.views.tracks import ViewTracks

# Lengths are in object heights.
FOOT_NOISE, MOST_FOOT_NOISE = 0.03, 0.07  # of a foot point in the image
GROUND_NOISE = 0.06  # each camera sees the near side of an object, not its middle
STILL = 0.6  # a track that spans less may be a poster, and it fits at any time
STEP = 0.25  # seconds; boxes within one are averaged
LONGEST_GAP = 1.0  # seconds
FEWEST_POINTS = 12


@dataclass(frozen=True)
class Sightings:
    """The objects that one camera sees at some moments, ordered by moment."""

    moments: np.ndarray
    tracks: np.ndarray
    points: np.ndarray
    velocities: np.ndarray
    noise: np.ndarray
    """The covariance of each point."""

    def __len__(self) -> int:
        return len(self.moments)

    def __getitem__(self, rows: np.ndarray) -> "Sightings":
        return Sightings(*(values[rows] for values in vars(self).values()))

    @property
    def speeds(self) -> np.ndarray:
        return np.hypot(*self.velocities.T)


class Paths:
    """Points ordered by track and then by time."""

    def __init__(self, view: ViewTracks) -> None:
        self.plan = rough_plan(view)
        view = view.select(np.abs(lift(view.feet) @ self.plan[2] / view.heights - 1.25) < 0.75)
        self.times, self.tracks, self.feet = view.times, view.ids, view.feet
        self.points, slopes = project(self.plan, view.feet)
        slopes *= _foot_noise(view, self.plan) * view.heights[:, None, None]
        self.noise = slopes @ slopes.mT + GROUND_NOISE**2 * np.eye(2)
        self.velocities = self._velocities(0.5)
        self.pace = float(np.clip(1 / max(np.quantile(np.hypot(*self.velocities.T), 0.7), 1e-9), 0.1, 10))
        """The seconds in which a moving object covers its own height."""
        self.velocities = self._velocities(max(self.pace / 2, STEP))

    @classmethod
    def of(cls, view: ViewTracks) -> "Paths | None":
        """None if too little moves in the view."""
        whole = view.heights > 0
        if view.size:  # a box that the image's lower edge cuts has no feet
            whole &= view.boxes[:, 3] < view.size[1] - FOOT_NOISE * view.heights
        if whole.sum() < FEWEST_POINTS:
            return None
        view = _without_still_tracks(_averaged(view.select(whole)))
        return cls(view) if len(view.times) >= FEWEST_POINTS else None

    @cached_property
    def visited(self) -> KDTree:
        return KDTree(self.points)

    def at(self, times: np.ndarray) -> Sightings:
        """Interpolate every track that is alive at each of the ascending times."""
        starts = np.flatnonzero(self.tracks[1:] == self.tracks[:-1])
        first, stop = np.searchsorted(times, [self.times[starts], self.times[starts + 1]])
        segments, moments = expand_ranges(first, stop - first)
        order = np.argsort(moments, kind="stable")
        rows, moments = starts[segments[order]], moments[order]
        share = ((times[moments] - self.times[rows]) / (self.times[rows + 1] - self.times[rows]))[:, None]
        points, velocities = (one[rows] + share * (one[rows + 1] - one[rows]) for one in (self.points, self.velocities))
        return Sightings(moments, self.tracks[rows], points, velocities, self.noise[rows])

    def _velocities(self, reach: float) -> np.ndarray:
        """From `reach` seconds before each point to as long after, within its track."""
        clock = self.times - self.times.min()
        clock = clock + self.tracks * (clock.max() + 1)  # lays the tracks end to end
        before = np.maximum(clock - reach, clock[np.searchsorted(self.tracks, self.tracks)])
        after = np.minimum(clock + reach, clock[np.searchsorted(self.tracks, self.tracks, "right") - 1])
        steps = [np.interp(after, clock, axis) - np.interp(before, clock, axis) for axis in self.points.T]
        return np.column_stack(steps) / np.maximum(after - before, 1e-9)[:, None]


def simultaneous(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All pairs of rows with the same moment. The second's moments ascend."""
    starts = np.searchsorted(second, first)
    return expand_ranges(starts, np.searchsorted(second, first, "right") - starts)


def evenly(count: int, most: int) -> np.ndarray:
    """At most `most` of the numbers below `count`, evenly spread."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _foot_noise(view: ViewTracks, plan: np.ndarray) -> float:
    """An object keeps its height, so the scatter of one track's heights shows how well the boxes' edges are placed."""
    ratios = np.log(view.heights / (lift(view.feet) @ plan[2]))
    means = np.bincount(view.ids, ratios)[view.ids] / np.bincount(view.ids)[view.ids]
    return float(np.clip(np.median(np.abs(ratios - means)) * 1.48 / np.sqrt(2), FOOT_NOISE, MOST_FOOT_NOISE))


def _averaged(view: ViewTracks) -> ViewTracks:
    """One box for each track and `STEP`. A track is cut at a gap, since it may go on with another object."""
    view = view.select(np.lexsort([view.times, view.ids]))
    gaps = np.diff(view.times)
    is_new = (view.ids[1:] != view.ids[:-1]) | (gaps > max(LONGEST_GAP, 2.5 * np.median(gaps)))
    starts = np.flatnonzero(np.r_[True, is_new | (np.diff(view.times // STEP) != 0)])
    rows = np.add.reduceat(np.column_stack([view.times, view.boxes]), starts)
    rows /= np.diff(starts, append=len(view.times))[:, None]
    return ViewTracks(rows[:, 0], np.r_[0, np.cumsum(is_new)][starts], rows[:, 1:], view.size)


def _without_still_tracks(view: ViewTracks) -> ViewTracks:
    starts = np.flatnonzero(np.diff(view.ids, prepend=-1))
    extents = np.hypot(*(np.maximum.reduceat(view.feet, starts) - np.minimum.reduceat(view.feet, starts)).T)
    return view.select((extents > STILL * np.minimum.reduceat(view.heights, starts))[view.ids])
