"""Samples of what tracks looked like, kept for after the last frame."""

from typing import NamedTuple

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.runtime.kinds import Appearance
from trackweave.plugins.memory.profile import unit
from trackweave.plugins.memory.visibility import compare_parts, part_weights, visible_points
from trackweave.plugins.postprocess.paths import DETECTION, Paths, detection_keys

_RAW_DISTANCES = np.linspace(0, 2, 41)
_ENOUGH = 1.5  # samples' worth of a part, after which more add little
_AT_ONCE = 1024  # spans, roughly, which bounds the memory of their means


class AppearanceSamples:
    """Each sample is filed under its frame and detection, which still find it after other stages have changed ids."""

    def __init__(self) -> None:
        self._keys: list[np.ndarray] = []
        self._vectors: list[np.ndarray] = []
        self._weights: list[np.ndarray] = []
        self._standard_distances = _RAW_DISTANCES

    def __bool__(self) -> bool:
        return bool(self._keys)

    def collect(self, frame: Frame, appearance: Appearance, every: int) -> None:
        """Describe every so many of each track's detections, from its second on, as the first may go unreported."""
        tracks, detections = frame.tracks, frame.detections
        is_seen = tracks.detections >= 0
        rows = tracks.detections[is_seen & ((tracks.hits - 2) % every == 0)]
        if not len(rows):
            return
        seen = appearance.of_detections(frame, rows)[rows]
        size = None if frame.image is None else frame.image.shape[1::-1]
        points = visible_points(detections.boxes[rows], detections.boxes[tracks.detections[is_seen]], size)
        if (valid := seen.valid.any(axis=1)).any():
            self._keys.append(detection_keys(frame.number, detections.indices[rows[valid]]))
            self._vectors.append((seen.vectors * seen.valid[..., None])[valid].astype(np.float16))
            self._weights.append(part_weights(seen, points)[valid])
            self._standard_distances = appearance.standardise(frame, _RAW_DISTANCES.copy())

    def along(self, paths: Paths) -> "TrackSamples":
        for parts in (self._keys, self._vectors, self._weights):
            parts[:] = [parts[0] if len(parts) == 1 else np.concatenate(parts)]
        row_keys = detection_keys(paths.frames, paths.rows[:, DETECTION])
        _, samples, rows = np.intersect1d(self._keys[0], row_keys, return_indices=True)
        order = rows.argsort()
        tracks = paths.first.searchsorted(rows[order], "right") - 1
        bounds = tracks.searchsorted(tracks), tracks.searchsorted(tracks, "right")
        return TrackSamples(rows[order], tracks, *bounds, samples[order], self._vectors[0], self._weights[0])

    def distances(self, paths: Paths, pairs: np.ndarray) -> np.ndarray:
        """For each pair of tracks, the mean distance between their samples; NaN if either has none."""
        samples = self.along(paths)
        wholes = samples.vectors.sum(axis=1, dtype=np.float32)[samples.places]
        means = np.zeros((len(paths.first), wholes.shape[1]), np.float32)
        np.add.at(means, samples.tracks, unit(wholes))
        counts = np.bincount(samples.tracks, minlength=len(means))
        means /= np.where(counts, counts, np.nan)[:, None]
        cosines = np.einsum("kd,kd->k", means[pairs[:, 0]], means[pairs[:, 1]])
        return np.interp(1 - cosines, _RAW_DISTANCES, self._standard_distances)


class TrackSamples(NamedTuple):
    """The samples in the order of some `Paths`. A span is a row of a start and a stop in that order."""

    rows: np.ndarray
    """The row of the paths that each shows."""
    tracks: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    """These two are the span of each one's track."""
    places: np.ndarray
    """Where each is in `vectors` and `weights`."""
    vectors: np.ndarray
    weights: np.ndarray

    def up_to(self, samples: np.ndarray, lengths: np.ndarray | int) -> np.ndarray:
        """The spans that end with these samples, within their tracks."""
        return np.column_stack([np.maximum(self.starts[samples], samples + 1 - lengths), samples + 1])

    def starting_at(self, samples: np.ndarray, lengths: np.ndarray | int) -> np.ndarray:
        return np.column_stack([samples, np.minimum(self.stops[samples], samples + lengths)])

    def mean(self, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each short span, (S, D) unit vectors of what its parts looked like while in view, and (S,) weights."""
        sums = np.zeros((len(spans), *self.vectors.shape[1:]), np.float32)
        totals, lengths = np.zeros(sums.shape[:2], np.float32), spans[:, 1] - spans[:, 0]
        for step in range(lengths.max(initial=0)):
            longer = np.flatnonzero(lengths > step)
            places = self.places[spans[longer, 0] + step]
            weights = self.weights[places] ** 2  # a half-hidden part mostly shows what hides it
            sums[longer] += self.vectors[places] * weights[..., None]
            totals[longer] += weights
        return unit(sums), 1 - np.exp(-totals / _ENOUGH)

    def compare(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What `compare_parts` gives for each span of one array and that of the other."""
        limit = len(self.rows) + 1
        keys, index = np.unique(np.stack([first, second]) @ (limit, 1), return_inverse=True)
        spans, results = np.column_stack(np.divmod(keys, limit)), np.empty((2, len(first)))
        at_once = _AT_ONCE * (len(first) // max(len(spans), 1) + 1)
        for start in range(0, len(first), at_once):
            needed, pairs = np.unique(index[:, start : start + at_once], return_inverse=True)
            means = self.mean(spans[needed])
            results[:, start : start + at_once] = compare_parts(*means, *means, pairs.T)
        return results[0], results[1]
