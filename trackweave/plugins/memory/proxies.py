"""Ways to sum up everything that a track has looked like, each in bounded memory.

A description is a set of vectors, and the proxies work on each place in the set by itself.
"""

from types import SimpleNamespace

import numpy as np

from trackweave.core.descriptions import Descriptions
from trackweave.core.table import Column, TrackTable


class Proxy:
    """Owns some columns of the track table, from which it gives a description for each track."""

    def __init__(self, name: str, depth: int = 1) -> None:
        self.name, self.depth = name, depth
        self._declared: tuple[int, ...] = ()

    def store(self, tracks: TrackTable, rows: np.ndarray, seen: Descriptions) -> None:
        """Take in one new description for each of `rows`."""
        if seen.vectors.shape[1:] != self._declared:
            places, width = self._declared = seen.vectors.shape[1:]
            slots = self.depth * places
            tracks.declare(
                self,
                vectors=Column((slots, width), np.float32),
                valid=Column((slots,), np.bool_),
                positions=Column((slots, 2), np.float32),
                counts=Column((places,), np.int64),
            )
        self.update(tracks[self], rows, seen)

    def update(self, own: SimpleNamespace, rows: np.ndarray, seen: Descriptions) -> None:
        raise NotImplementedError

    def recall(self, tracks: TrackTable, rows: np.ndarray | slice) -> Descriptions:
        own = tracks[self]
        return Descriptions(own.vectors[rows], own.valid[rows], own.positions[rows])


class Latest(Proxy):
    def update(self, own: SimpleNamespace, rows: np.ndarray, seen: Descriptions) -> None:
        own.vectors[rows], own.valid[rows], own.positions[rows] = seen.vectors, seen.valid, seen.positions


class Mean(Proxy):
    """The mean of all vectors so far. Left shorter than 1, it gives exactly the mean of the distances to them."""

    def update(self, own: SimpleNamespace, rows: np.ndarray, seen: Descriptions) -> None:
        counts = own.counts[rows] + seen.valid
        means = own.vectors[rows]
        means += (seen.vectors - means) * (seen.valid / np.maximum(counts, 1)).astype(np.float32)[..., None]
        own.vectors[rows], own.valid[rows], own.positions[rows] = means, counts > 0, seen.positions
        own.counts[rows] = counts

    def recall(self, tracks: TrackTable, rows: np.ndarray | slice) -> Descriptions:
        means = super().recall(tracks, rows)
        if means.vectors.shape[1] > 1:  # patches compete for the best cosine, which is fair only at equal lengths
            means.vectors = _unit(means.vectors)
        return means


class MovingAverage(Proxy):
    """g ← unit(momentum · g + (1 − momentum) · f)."""

    def __init__(self, name: str, momentum: float) -> None:
        super().__init__(name)
        self.momentum = momentum

    def update(self, own: SimpleNamespace, rows: np.ndarray, seen: Descriptions) -> None:
        fresh = seen.vectors * seen.valid[..., None]
        own.vectors[rows] = _unit(self.momentum * own.vectors[rows] + (1 - self.momentum) * fresh)
        own.valid[rows] |= seen.valid
        own.positions[rows] = seen.positions


class Recent(Proxy):
    """The last `depth` descriptions as one set, whose best cosine is the smallest distance to any of them."""

    def update(self, own: SimpleNamespace, rows: np.ndarray, seen: Descriptions) -> None:
        places = own.counts.shape[1]
        slots = rows[:, None], own.counts[rows] % self.depth * places + np.arange(places)
        own.vectors[slots], own.valid[slots], own.positions[slots] = seen.vectors, seen.valid, seen.positions
        own.counts[rows] += 1


class Median(Recent):
    """The median of the last `depth` descriptions, value by value."""

    def recall(self, tracks: TrackTable, rows: np.ndarray | slice) -> Descriptions:
        recent = super().recall(tracks, rows)
        shape = len(recent), self.depth, tracks[self].counts.shape[1]
        valid = recent.valid.reshape(shape)
        vectors = recent.vectors.reshape(*shape, recent.vectors.shape[2])
        ordered = np.sort(np.where(valid[..., None], vectors, np.inf), axis=1)
        counts = valid.sum(axis=1)[:, None, :, None]
        middle = np.take_along_axis(ordered, np.concatenate([(counts - 1) // 2, counts // 2], axis=1), axis=1)
        medians = np.where(counts > 0, middle, 0).mean(axis=1)
        return Descriptions(_unit(medians), valid.any(axis=1), recent.positions[:, : shape[2]])


def _unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("nsd,nsd->ns", vectors, vectors))
    return vectors / np.maximum(lengths, 1e-12)[..., None]
