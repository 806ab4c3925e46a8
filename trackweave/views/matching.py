"""Which objects two cameras both see under a given map."""

import numpy as np

from trackweave.views.guesses import shared_times
from trackweave.views.paths import Paths, Sightings, simultaneous
from trackweave.views.plan import lift, project

MOST_PAIRS = 20_000
GATE = 3.0  # standard deviations
MOMENTS_IN_A_PACE = 3


def whiten(errors: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Errors in standard deviations, by the Cholesky factor of each 2x2 covariance."""
    xx, xy, yy = covariances[..., 0, 0], covariances[..., 0, 1], covariances[..., 1, 1]
    x, y = errors[..., 0], errors[..., 1]
    return np.stack([x / np.sqrt(xx), (y - x * xy / xx) / np.sqrt(np.maximum(yy - xy**2 / xx, 1e-12))], axis=-1)


def carry(homography: np.ndarray, seen: Sightings) -> Sightings:
    """The same sightings on another plan."""
    points, slopes = project(homography, seen.points)
    return Sightings(
        seen.moments, seen.tracks, points, np.matvec(slopes, seen.velocities), slopes @ seen.noise @ slopes.mT
    )


class Matching:
    """Two cameras' sightings at the same moments, paired under the homography from the first plan to the second."""

    def __init__(self, first: Paths, second: Paths, homography: np.ndarray, offset: float, slack: float = 1) -> None:
        self.first, self.second, self.homography, self.offset = first, second, homography, offset
        self.pace = (first.pace + second.pace) / 2
        self.times = shared_times(first, second, offset, self.pace / MOMENTS_IN_A_PACE, MOST_PAIRS)
        here, self.there = first.at(self.times), second.at(self.times - offset)
        self.here = here[lift(here.points) @ homography[2] > 0.05]  # the others lie beyond the second's horizon
        self.carried = carry(homography, self.here)
        self.left, self.right = _mutually_nearest(self.carried, self.there, self.pace, slack)

    def __len__(self) -> int:
        return len(self.left)

    @property
    def partners(self) -> tuple[Sightings, Sightings]:
        """Row by row the same object, each on its own camera's plan."""
        return self.here[self.left], self.there[self.right]


def _mutually_nearest(here: Sightings, there: Sightings, pace: float, slack: float) -> tuple[np.ndarray, np.ndarray]:
    left, right = simultaneous(here.moments, there.moments)
    reach = [GATE * slack * np.sqrt(np.trace(one.noise, axis1=1, axis2=2)) for one in (here, there)]
    close = np.abs(here.points[left, 0] - there.points[right, 0]) < reach[0][left] + reach[1][right]
    left, right = left[close], right[close]
    noise = (here.noise[left] + there.noise[right]) * slack**2
    places = whiten(here.points[left] - there.points[right], noise)
    steps = whiten((here.velocities[left] - there.velocities[right]) * pace, 2 * noise)
    distances = (places**2 + steps**2).sum(axis=1)
    order = np.argsort(distances, kind="stable")[: np.count_nonzero(distances < GATE**2)]
    left, right = left[order], right[order]
    mutual = np.intersect1d(np.unique(left, return_index=True)[1], np.unique(right, return_index=True)[1])
    mutual = mutual[np.argsort(left[mutual])]
    return left[mutual], right[mutual]
