"""Samples of what tracks looked like, kept for after the last frame."""

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.limits import MAX_BOXES
from trackweave.core.runtime.kinds import Appearance
from trackweave.plugins.postprocess.paths import DETECTION, Paths

_RAW_DISTANCES = np.linspace(0, 2, 41)


class AppearanceSamples:
    """Each sample is filed under its frame and detection, which still find it after other stages have changed ids."""

    def __init__(self) -> None:
        self._keys: list[np.ndarray] = []
        self._vectors: list[np.ndarray] = []
        self._standard_distances = _RAW_DISTANCES

    def __bool__(self) -> bool:
        return bool(self._keys)

    def collect(self, frame: Frame, appearance: Appearance, every: int) -> None:
        """Describe every so many of each track's detections, from its second on, as the first may go unreported."""
        tracks = frame.tracks
        rows = tracks.detections[(tracks.detections >= 0) & ((tracks.hits - 2) % every == 0)]
        if not len(rows):
            return
        seen = appearance.of_detections(frame, rows)[rows]
        sums = np.einsum("nsd,ns->nd", seen.vectors, seen.valid)
        lengths = np.linalg.norm(sums, axis=1)
        if (valid := lengths > 0).any():
            self._keys.append(_key(frame.number, frame.detections.indices[rows[valid]]))
            self._vectors.append((sums[valid] / lengths[valid, None]).astype(np.float16))
            self._standard_distances = appearance.standardise(frame, _RAW_DISTANCES.copy())

    def distances(self, paths: Paths, pairs: np.ndarray) -> np.ndarray:
        """For each pair of tracks, the mean distance between their samples; NaN if either has none."""
        keys, vectors = np.concatenate(self._keys), np.concatenate(self._vectors)
        row_keys = _key(paths.frames, paths.rows[:, DETECTION].astype(np.int64))
        _, samples, rows = np.intersect1d(keys, row_keys, return_indices=True)
        owners = paths.first.searchsorted(rows, "right") - 1
        means = np.zeros((len(paths.first), vectors.shape[1]), np.float32)
        np.add.at(means, owners, vectors[samples].astype(np.float32))
        counts = np.bincount(owners, minlength=len(means))
        means /= np.where(counts, counts, np.nan)[:, None]
        cosines = np.einsum("kd,kd->k", means[pairs[:, 0]], means[pairs[:, 1]])
        return np.interp(1 - cosines, _RAW_DISTANCES, self._standard_distances)


def _key(frames: np.ndarray | int, detections: np.ndarray) -> np.ndarray:
    return frames * (MAX_BOXES + 1) + detections + 1
