"""First guesses at the map from one camera's plan to another's.

The plans differ by little more than a rotation and a shift. So any two objects that are seen at the same moment, one
by each camera, propose a map: the one under which they are in the same place and head the same way. Each proposal
gathers the pairs that agree with it, trusting itself less with distance, and is fitted to them as an affine map. The
better half go on to the next round, with less slack.
"""

from typing import NamedTuple

import numpy as np

from trackweave.views.paths import Paths, Sightings, evenly, simultaneous

MOST_PAIRS = 4000
MOST_PROPOSALS = 400
SLACKS = (0.3, 0.2, 0.14, 0.1, 0.07, 0.04, 0.02, 0.0)  # a proposal's error for each unit of distance from its pair
NOISE = 0.25  # of a position, and of a step of one height, in heights
MOVING = 0.3  # of the usual speed


class Guess(NamedTuple):
    support: float
    homography: np.ndarray
    """From the first plan to the second."""
    offset: float
    """Seconds to add to the second camera's times."""


def shared_times(first: Paths, second: Paths, offset: float, step: float, most_pairs: int) -> np.ndarray:
    """Times on the first clock, at least `step` apart, at which both cameras see something."""
    ticks = [np.unique(np.round(times / step)) for times in (first.times, second.times + offset)]
    times = np.intersect1d(ticks[0], ticks[1]) * step
    pairs = len(simultaneous(first.at(times).moments, second.at(times - offset).moments)[0])
    return times[evenly(len(times), len(times) * most_pairs // max(pairs, 1) + 1)]


def best_guess(first: Paths, second: Paths, offset: float) -> Guess | None:
    pace = (first.pace + second.pace) / 2
    times = shared_times(first, second, offset, pace, 2 * MOST_PAIRS)
    here, there = (seen[seen.speeds * pace > MOVING] for seen in (first.at(times), second.at(times - offset)))
    left, right = simultaneous(here.moments, there.moments)
    mismatch = np.abs(np.log(here.speeds[left] / there.speeds[right]))
    alike = np.argsort(mismatch, kind="stable")[: min(MOST_PAIRS, np.count_nonzero(mismatch < 1))]
    if len(alike) < 4:
        return None
    left, right = left[alike], right[alike]
    chance = _crowding(there, pace)[right]
    here, there = here[left], there[right]
    pairs = _Pairs(here, there, pace, chance)

    chosen = evenly(len(alike) * 2 // 3, min(MOST_PROPOSALS, 40 + len(alike) // 8))
    proposed = _proposals(here[chosen], there[chosen])
    maps, origins = proposed, here.points[chosen]
    for slack in SLACKS:
        odds = pairs.odds(maps, origins, slack)
        support = np.log1p(odds).sum(axis=1)
        kept = np.argsort(-support, kind="stable")[: max(len(maps) // 2, 12)]
        odds, proposed, origins = odds[kept], proposed[kept], origins[kept]
        maps = pairs.fit(odds / (1 + odds), proposed, origins)
    support = np.where(np.linalg.det(maps[:, :, :2]) > 0.1, support[kept], 0)
    best = support.argmax()
    return Guess(float(support[best]), np.vstack([maps[best], [0, 0, 1]]), offset) if support[best] else None


def _proposals(here: Sightings, there: Sightings) -> np.ndarray:
    angles = np.arctan2(*there.velocities.T[::-1]) - np.arctan2(*here.velocities.T[::-1])
    turns = np.array([[np.cos(angles), -np.sin(angles)], [np.sin(angles), np.cos(angles)]]).transpose(2, 0, 1)
    return np.dstack([turns, there.points - np.matvec(turns, here.points)])


def _crowding(seen: Sightings, pace: float) -> np.ndarray:
    """The density, in place and velocity, of objects that are like each one at any moment: how easily it is matched."""
    width = 2 * NOISE
    states = np.column_stack([seen.points / 2, seen.velocities * pace]) / width
    others = states[evenly(len(states), 300)]
    distances = (states**2).sum(axis=1)[:, None] + (others**2).sum(axis=1) - 2 * states @ others.T
    share = np.exp(-distances / 2).mean(axis=1) + 1 / len(others)
    return share * np.bincount(seen.moments)[seen.moments] / (4 * width**4)


class _Pairs:
    """Errors and least squares are both linear in the products of a pair's numbers, so each is one matrix product."""

    def __init__(self, here: Sightings, there: Sightings, pace: float, chance: np.ndarray) -> None:
        ones = np.ones((len(here), 1))
        places = np.hstack([here.points, ones, there.points])
        steps = np.hstack([here.velocities, 0 * ones, there.velocities]) * pace
        self._places, self._steps = (_products(one) for one in (places, steps))
        self._chance = chance.astype(np.float32)

    def odds(self, maps: np.ndarray, origins: np.ndarray, slack: float) -> np.ndarray:
        """For each map and pair, the odds that the pair is one object."""
        errors = _squared_length(np.dstack([maps, np.broadcast_to(-np.eye(2), (len(maps), 2, 2))]))
        from_origin = np.zeros((len(maps), 2, 5))
        from_origin[:, :, :2], from_origin[:, :, 2] = np.eye(2), -origins
        variances = NOISE**2 + slack**2 * _squared_length(from_origin) @ self._places.T
        step_variance = NOISE**2 + slack**2
        exponents = errors @ self._places.T / variances + errors / step_variance @ self._steps.T
        return np.exp(-np.clip(exponents, 0, 40) / 2) / (variances * (step_variance * self._chance))

    def fit(self, weights: np.ndarray, proposed: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Weighted least squares, in which each proposal counts as a few pairs around its origin."""
        sums = (weights**2 @ (self._places + self._steps)).reshape(-1, 5, 5).astype(float)
        centres = np.column_stack([origins, np.ones(len(origins))])
        prior = np.diag([1.0, 1.0, 0.0]) + 0.1 * centres[:, :, None] * centres[:, None]
        return np.linalg.solve(sums[:, :3, :3] + prior, sums[:, :3, 3:] + prior @ proposed.mT).mT


def _products(rows: np.ndarray) -> np.ndarray:
    return (rows[:, :, None] * rows[:, None]).reshape(len(rows), -1).astype(np.float32)


def _squared_length(matrices: np.ndarray) -> np.ndarray:
    """What to multiply a row's products by, to get the squared length of each matrix times that row."""
    return (matrices.mT @ matrices).reshape(len(matrices), -1).astype(np.float32)
