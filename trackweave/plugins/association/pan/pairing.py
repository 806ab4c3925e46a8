"""Pairing tracks with detections, in several passes."""

import numpy as np

from trackweave.core.data.assignment import best_assignment


def are_near(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N, M): the centres are closer than the side of a square as large as the second box."""
    offsets = (first[:, None, :2] + first[:, None, 2:] - second[:, :2] - second[:, 2:]) / 2
    return np.square(offsets).sum(axis=2) < (second[:, 2:] - second[:, :2]).clip(0).prod(axis=1)


class Pairing:
    """Each pass pairs some of the tracks and detections that the passes before it left."""

    def __init__(self, allowed: np.ndarray) -> None:
        self.open = allowed.copy()
        """(tracks, detections): the pairs that can still be made."""
        self.partners = np.full(len(allowed), -1)
        """Each track's detection, or -1."""

    def add(self, gains: np.ndarray, acceptable: np.ndarray) -> None:
        """Make the acceptable pairs whose total gain is greatest."""
        acceptable = acceptable & self.open
        index = np.ascontiguousarray(np.argwhere(acceptable))
        chosen = best_assignment(index, gains[acceptable], *acceptable.shape)
        tracks, detections = index[chosen[chosen >= 0]].T
        self.partners[tracks] = detections
        self.open[tracks], self.open[:, detections] = False, False
