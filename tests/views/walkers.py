"""People on a square, in metres, and the flawed tracks that pinhole cameras make of them."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from trackweave.views import ViewTracks

SIZE = (1280, 720)
TICK = 0.1  # seconds between a walk's points


@dataclass
class Walk:
    times: np.ndarray
    points: np.ndarray
    height: float


def walks(seed, at_once=6, seconds=60, area=(14, 14), turning=0.5, heading=None, speeds=(0.7, 1.6)):
    """Each passes a random place in an area around the origin, at a random time."""
    rng = np.random.default_rng(seed)
    times = np.arange(-10, 10, TICK)
    made = []
    for _ in range(round(at_once * (seconds + 20) / 20)):
        turns = gaussian_filter1d(rng.normal(0, 6 * turning * TICK, len(times)), 10).cumsum()
        angles = turns - turns[100] + (rng.uniform(0, 2 * np.pi) if heading is None else rng.choice(heading))
        points = np.cumsum(np.column_stack([np.cos(angles), np.sin(angles)]), axis=0) * rng.uniform(*speeds) * TICK
        points += rng.uniform(-0.5, 0.5, 2) * area - points[100]
        made.append(Walk(times + rng.uniform(-10, seconds + 10), points, rng.normal(1.7, 0.08)))
    return made


class Pinhole:
    def __init__(self, bearing, target=(0, 0), distance=12, height=4, focal=1000):
        """It looks at `target` from `distance` away, and stands at `bearing` degrees from it."""
        away = distance * np.array([np.cos(np.radians(bearing)), np.sin(np.radians(bearing))])
        place, forward = np.r_[target + away, height], -np.r_[away, height] / np.hypot(distance, height)
        right = np.cross(forward, [0, 0, 1])
        right /= np.linalg.norm(right)
        turn = np.array([right, np.cross(forward, right), forward])
        lens = np.array([[focal, 0, SIZE[0] / 2], [0, focal, SIZE[1] / 2], [0, 0, 1]])
        self.matrix = lens @ np.column_stack([turn, -turn @ place])
        self.homography = np.linalg.inv(self.matrix[:, [0, 1, 3]])
        self.reach = 1.8 * np.hypot(distance, height)

    def pixels(self, points, height=0.0):
        lifted = np.column_stack([points, np.full(len(points), height), np.ones(len(points))]) @ self.matrix.T
        return np.where((lifted[:, 2:] > 1) & (lifted[:, 2:] < self.reach), lifted[:, :2] / lifted[:, 2:], np.nan)

    def tracks(self, people, seconds=60, fps=10, offset=0.0, seed=0, noise=0.03):
        """Tracks break every 8 seconds or so, and a fifth of the pieces are missed. Its clock is `offset` behind."""
        rng, rows = np.random.default_rng(seed), []
        frames = np.arange(0, seconds, 1 / fps)
        for number, walk in enumerate(people):
            times = frames[(frames + offset > walk.times[0]) & (frames + offset < walk.times[-1])]
            points = np.column_stack([np.interp(times + offset, walk.times, axis) for axis in walk.points.T])
            feet, heads = self.pixels(points), self.pixels(points, walk.height)
            tall = feet[:, 1:] - heads[:, 1:]
            errors = gaussian_filter1d(rng.normal(0, noise, (len(times), 4)), 0.2 * fps, axis=0) * (0.7 * fps) ** 0.5
            boxes = feet[:, [0, 1, 0, 1]] + tall * ([-0.2, -1, 0.2, 0] + errors * [0.6, 1, 0.6, 1])
            pieces = np.cumsum(rng.random(len(times)) < 1 / (8 * fps))
            seen = (feet > 0).all(axis=1) & (feet < SIZE).all(axis=1) & (rng.random(100) > 0.2)[pieces]
            rows.append(np.column_stack([times, 100 * number + pieces, boxes])[seen])
        table = np.concatenate(rows)
        return ViewTracks(table[:, 0], table[:, 1].astype(int), table[:, 2:], SIZE)
