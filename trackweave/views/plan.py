"""A rough plan of the ground from one view alone, in units of an object's height.

A box's height falls with its distance, and is zero on the horizon. That gives the plan up to a stretch along the line
of sight, which depends on the focal length.
"""

import numpy as np

from trackweave.views.tracks import ViewTracks

FOCAL_LENGTH = 0.9  # a guess, in image diagonals
HEIGHT_SPREAD = 0.1  # how much objects and their boxes differ in height


def lift(points: np.ndarray) -> np.ndarray:
    return np.column_stack([points, np.ones(len(points))])


def project(homography: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Map (N, 2) points by a homography, or by a stack of them. Also return the map's (N, 2, 2) Jacobians."""
    lifted = lift(points) @ homography.mT
    mapped = lifted[..., :2] / lifted[..., 2:]
    slopes = homography[..., None, :2, :2] - mapped[..., None] * homography[..., None, 2:, :2]
    return mapped, slopes / lifted[..., 2:, None]


def fit_homography(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The direct linear transform, with both sides normalised."""
    before, after = _normaliser(points), _normaliser(targets)
    source, (x, y, _) = lift(points) @ before.T, after @ lift(targets).T
    zeros = np.zeros_like(source)
    equations = np.block([[source, zeros, -x[:, None] * source], [zeros, source, -y[:, None] * source]])
    solution = np.linalg.svd(equations, full_matrices=False)[2][-1].reshape(3, 3)
    return np.linalg.inv(after) @ solution @ before


def _normaliser(points: np.ndarray) -> np.ndarray:
    (x, y), spread = points.mean(axis=0), points.std(axis=0).mean()
    return np.array([[1, 0, -x], [0, 1, -y], [0, 0, spread]]) / spread


def rough_plan(view: ViewTracks) -> np.ndarray:
    """The homography from pixels to a plan whose y runs towards the camera, and whose origin is among the objects.

    Its last row gives the height of a box with that foot point.
    """
    size = np.array(view.size or np.ptp(view.boxes.reshape(-1, 2), axis=0), float)
    x, y = size / 2 if view.size else view.boxes.reshape(-1, 2).min(axis=0) + size / 2
    to_ray = np.array([[1, 0, -x], [0, 1, -y], [0, 0, FOCAL_LENGTH * np.hypot(*size)]])
    heights = _fit_heights(view)
    # A ray divided by its box's height ends on the ground, so `heights` holds the ground's normal.
    normal = np.linalg.solve(to_ray.T, heights)
    normal /= np.linalg.norm(normal)
    towards = np.cross(normal, [1, 0, 0])
    towards /= np.linalg.norm(towards)
    plan = np.vstack([np.cross(towards, normal) @ to_ray, towards @ to_ray, heights])
    plan[:2] -= np.outer(np.median(project(plan, view.feet)[0], axis=0), heights)
    return plan


def _fit_heights(view: ViewTracks) -> np.ndarray:
    """A robust fit of height = a x + b y + c. Where the feet leave it open, the camera is taken to be level."""
    centre, usual = np.median(view.feet, axis=0), np.median(view.heights)
    terms, heights = lift((view.feet - centre) / usual), view.heights / usual
    level = np.diag([0.05, 0.001, 0])
    weights = 1 / heights**2
    for _ in range(12):
        weighted = terms.T * weights / weights.sum()
        fit = np.linalg.solve(weighted @ terms + level, weighted @ heights)
        expected = np.maximum(terms @ fit, heights / 2)
        weights = 1 / (expected * (1 + ((heights / expected - 1) / (2 * HEIGHT_SPREAD)) ** 2)) ** 2
    return np.array([fit[0], fit[1], fit[2] * usual - fit[:2] @ centre])
