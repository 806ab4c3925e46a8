"""Refines all cameras' homographies and clocks together, by robust Gauss-Newton steps."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from trackweave.views.matching import Matching, whiten
from trackweave.views.paths import Paths, Sightings, evenly
from trackweave.views.plan import project

MOST_PARTNERS = 500  # for each pair of cameras
PARTNER_WEIGHT = 0.3  # the errors of one track's sightings are much alike
_NUDGE = 1e-6
_NUDGES = np.vstack([np.zeros(9), _NUDGE * np.eye(9)])  # none, then each of a homography's 8 numbers and the clock


@dataclass(frozen=True)
class Pose:
    """How a camera lies in its group."""

    homography: np.ndarray
    """From its rough plan to the group's ground."""
    offset: float = 0.0
    """Seconds to add to its times."""

    def moved(self, homography: np.ndarray, offset: float = 0.0) -> "Pose":
        moved = homography @ self.homography
        return Pose(moved / moved[2, 2], self.offset + offset)

    def rigid(self, around: np.ndarray) -> "Pose":
        """The rotation and shift that are most like it at a point of its plan."""
        (target,), (slopes,) = project(self.homography, around[None])
        left, _, right = np.linalg.svd(slopes)
        turn = left @ right
        return Pose(np.vstack([np.column_stack([turn, target - turn @ around]), [0, 0, 1]]), self.offset)


Group = dict[str, Pose]


def match(paths: Mapping[str, Paths], group: Group, first: str, second: str, slack: float = 1) -> Matching:
    homography = np.linalg.solve(group[second].homography, group[first].homography)
    return Matching(paths[first], paths[second], homography, group[second].offset - group[first].offset, slack)


def adjust(
    group: Group, matchings: Mapping[tuple[str, str], Matching], fixed: Collection[str] = (), clocks: bool = True
) -> Group:
    """One step towards bringing partners together. The `fixed` homographies stay, and so may the clocks."""
    columns = {name: np.arange(9) + 9 * index for index, name in enumerate(group)}
    nudged = {name: pose.homography @ _change(_NUDGES) for name, pose in group.items()}
    normal, gradient = 1e-3 * np.eye(9 * len(group)), np.zeros(9 * len(group))

    def add(where: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> None:
        slopes = (errors[1:] - errors[0]) / _NUDGE
        normal[np.ix_(where, where)] += slopes * weights @ slopes.T
        gradient[where] += slopes * weights @ errors[0]

    for name in group:
        errors = _distortions(nudged[name])
        add(columns[name], errors, 1 / (1 + errors[0] ** 2 / 9))
        normal[columns[name][8], columns[name][8]] += 1  # where the tracks say nothing of a clock, it stays
    for (first, second), matching in matchings.items():
        homographies = np.concatenate(
            [np.linalg.solve(nudged[second][0], nudged[first]), np.linalg.solve(nudged[second][1:], nudged[first][0])]
        )
        rows = evenly(len(matching), MOST_PARTNERS)
        delays = group[second].offset - group[first].offset - matching.offset + np.r_[-_NUDGES[:, 8], _NUDGES[1:, 8]]
        errors = _errors(homographies, delays, *(one[rows] for one in matching.partners))
        weights = PARTNER_WEIGHT / (1 + (errors[0] ** 2).sum(axis=1) / 2)
        add(np.r_[columns[first], columns[second]], errors.reshape(len(errors), -1), weights.repeat(2))

    free = np.concatenate([[name not in fixed] * 8 + [clocks] for name in group])
    steps = np.zeros(len(free))
    steps[free] = -np.linalg.solve(normal[np.ix_(free, free)], gradient[free])
    return {
        name: Pose(pose.homography @ _change(step), pose.offset + step[8])
        for (name, pose), step in zip(group.items(), steps.reshape(-1, 9), strict=True)
    }


def distortion(group: Group) -> float:
    """How unlikely the poses are, given the heights of the boxes: a negative log-likelihood."""
    return float((_distortions(np.array([pose.homography for pose in group.values()])) ** 2).sum() / 2)


def _change(steps: np.ndarray) -> np.ndarray:
    return np.eye(3) + (steps * (np.arange(9) < 8)).reshape(*steps.shape[:-1], 3, 3)


def _errors(homographies: np.ndarray, delays: np.ndarray, here: Sightings, there: Sightings) -> np.ndarray:
    """Distances between partners in standard deviations, which no choice of the ground can change."""
    points, slopes = project(homographies, here.points)
    targets = there.points - delays[:, None, None] * there.velocities
    return whiten(points - targets, slopes @ here.noise @ slopes.mT + there.noise)


def _distortions(homographies: np.ndarray) -> np.ndarray:
    """How far each is from a rotation and a shift, in standard deviations. Held small, the ground is a true plan.

    A rough plan is good across the line of sight, and poor along it.
    """
    homographies = homographies / homographies[:, 2:, 2:]
    across, along = project(homographies, np.zeros((1, 2)))[1][:, 0].transpose(2, 0, 1)
    width, depth = np.hypot(*across.T), np.hypot(*along.T)
    shear = np.vecdot(across, along) / (width * depth)
    return np.column_stack([np.log(width) / 0.1, np.log(depth) / 0.4, shear / 0.1, homographies[:, 2, :2] / 0.02])
