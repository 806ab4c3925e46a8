"""How well a map between two views fits, and whether that is more than chance."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from trackweave.views.guesses import MOVING
from trackweave.views.matching import MOMENTS_IN_A_PACE, Matching
from trackweave.views.paths import Sightings, evenly
from trackweave.views.plan import lift, project

NEAR = 0.4  # heights; a camera covers the ground this close to where it has seen something


@dataclass(frozen=True)
class Fit:
    """How well a map explains the moving objects on the ground that two cameras both cover."""

    share: float = 0.0
    """How many of them have a partner in the other view."""
    chance: float = 0.0
    """The same with the views taken from different times, at the delay that suits them best."""
    legs: int = 0
    """The straight stretches that partners cover. Each is one piece of evidence, however long it is."""
    error: float = np.inf
    """The median distance between partners, in object heights."""
    width: float = 0.0
    """How far partners stray from one straight line, in units of their error across it."""
    variety: float = 0.0
    """How much velocities differ at one place, as a share of the speed."""

    @property
    def fixes_clocks(self) -> bool:
        """Where all move alike, another place at another time looks the same as an overlap."""
        return bool(self.variety >= np.clip(3 * self.error, 0.15, 0.3))

    @property
    def evidence(self) -> float:
        """The log-likelihood ratio of the legs: a true overlap against chance."""
        share, chance = min(self.share, 0.99), min(max(self.chance, 0.05), 0.98)
        if share <= chance:
            return 0.0
        return self.legs * float(np.log(share / chance) + (1 / share - 1) * np.log((1 - share) / (1 - chance)))


def measure(matching: Matching) -> Fit:
    here, there, pace = matching.carried, matching.there, matching.pace
    back = project(np.linalg.inv(matching.homography), there.points)[0]
    counted = [
        (seen.speeds * pace > MOVING) & (other.visited.query(points, distance_upper_bound=NEAR)[0] < NEAR)
        for seen, other, points in ((here, matching.second, here.points), (there, matching.first, back))
    ]
    matched = counted[0][matching.left] & counted[1][matching.right]
    if matched.sum() < 8:
        return Fit()
    share = float(matched.sum() / min(one.sum() for one in counted))
    echo = _echo(here[counted[0]], there[counted[1]], matching.times, pace)

    here, there = here[matching.left[matched]], there[matching.right[matched]]
    points, velocities = (here.points + there.points) / 2, (here.velocities + there.velocities) / 2
    errors = here.points - there.points
    across = np.linalg.eigh(np.cov(points.T))[1][:, 0]
    first, second = (
        seen.velocities - lift(points) @ np.linalg.lstsq(lift(points), seen.velocities)[0] for seen in (here, there)
    )
    variety = np.sum(first * second) / np.sum(velocities**2)  # the two cameras' noise cancels
    return Fit(
        share=share,
        chance=share * echo,
        legs=_count_legs(matching.times[here.moments], points, velocities),
        error=float(np.median(np.hypot(*errors.T))),
        width=float(np.std(points @ across) / max(np.std(errors @ across), 0.02)),
        variety=float(np.sqrt(max(variety, 0))),
    )


def _echo(here: Sightings, there: Sightings, times: np.ndarray, pace: float) -> float:
    """How many sightings are alike at the best wrong delay, against none. It is near 1 where the traffic repeats."""
    here = here[evenly(len(here), 1000)]
    first, second = (KDTree(np.hstack([seen.points, seen.velocities * pace])) for seen in (here, there))
    alike = first.sparse_distance_matrix(second, 0.6, output_type="ndarray")
    delays = np.round((times[here.moments[alike["i"]]] - times[there.moments[alike["j"]]]) / pace * MOMENTS_IN_A_PACE)
    delays, counts = np.unique(delays, return_counts=True)
    wrong = counts[np.abs(delays) > 2 * MOMENTS_IN_A_PACE].max(initial=0)
    return min(float(wrong / max(counts[delays == 0].sum(), 1)), 1.0)


def _count_legs(times: np.ndarray, points: np.ndarray, velocities: np.ndarray) -> int:
    """A leg is what going straight on from one sighting explains, so it may hold several tracks or companions."""
    legs = 0
    while len(times):
        ahead = np.outer(times - times[0], velocities[0])
        travelled = np.hypot(*ahead.T)
        explained = np.hypot(*(points - points[0] - ahead).T) < 0.6 + 0.3 * np.minimum(travelled, 10)
        legs += int(np.count_nonzero(explained) >= 3)
        times, points, velocities = times[~explained], points[~explained], velocities[~explained]
    return legs
