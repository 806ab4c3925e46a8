"""Ways to sum up everything that a track has looked like, each in bounded memory.

A description is a set of vectors, and the proxies work on each place in the set by itself.
"""

import numpy as np

from trackweave.core.data.descriptions import Descriptions
from trackweave.core.data.table import Column, OwnColumns, TrackTable
from trackweave.core.runtime.compiled import kernel

_EQUAL_SHARES = -1.0  # in place of a fixed share for the newest vector


class Proxy:
    """Owns some columns of the track table, from which it gives a description for each track."""

    def __init__(self, name: str, depth: int = 1) -> None:
        self.name, self.depth = name, depth
        self._declared: tuple[int, ...] = ()

    def store(self, tracks: TrackTable, rows: np.ndarray, seen: Descriptions, picks: np.ndarray) -> None:
        """Add `seen[picks[i]]` to what is known of the track in `rows[i]`."""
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
        self.update(tracks[self], rows, seen, picks)

    def update(self, own: OwnColumns, rows: np.ndarray, seen: Descriptions, picks: np.ndarray) -> None:
        raise NotImplementedError

    def recall(self, tracks: TrackTable) -> Descriptions:
        own = tracks[self]
        return Descriptions(own.vectors, own.valid, own.positions)


class Latest(Proxy):
    def update(self, own: OwnColumns, rows: np.ndarray, seen: Descriptions, picks: np.ndarray) -> None:
        copy_rows(own, rows, seen, picks)


class Mean(Proxy):
    """The mean of all vectors so far. Left shorter than 1, it gives exactly the mean of the distances to them."""

    def update(self, own: OwnColumns, rows: np.ndarray, seen: Descriptions, picks: np.ndarray) -> None:
        _blend(*_parts(own), rows, *_parts(seen), picks, own.counts, _EQUAL_SHARES)

    def recall(self, tracks: TrackTable) -> Descriptions:
        means = super().recall(tracks)
        if means.vectors.shape[1] > 1:  # patches compete for the best cosine, which is fair only at equal lengths
            means.vectors = _unit(means.vectors)
        return means


class MovingAverageProxy(Proxy):
    """g ← unit(momentum · g + (1 − momentum) · f)."""

    def __init__(self, name: str, momentum: float) -> None:
        super().__init__(name)
        self.momentum = momentum

    def update(self, own: OwnColumns, rows: np.ndarray, seen: Descriptions, picks: np.ndarray) -> None:
        _blend(*_parts(own), rows, *_parts(seen), picks, own.counts, 1.0 - self.momentum)
        own.vectors[rows] = _unit(own.vectors[rows])


class Recent(Proxy):
    """The last `depth` descriptions as one set, whose best cosine is the smallest distance to any of them."""

    def update(self, own: OwnColumns, rows: np.ndarray, seen: Descriptions, picks: np.ndarray) -> None:
        places = own.counts.shape[1]
        slots = rows[:, None], own.counts[rows] % self.depth * places + np.arange(places)
        own.vectors[slots], own.valid[slots], own.positions[slots] = _parts(seen[picks])
        own.counts[rows] += 1


class Median(Recent):
    """The median of the last `depth` descriptions, value by value."""

    def recall(self, tracks: TrackTable) -> Descriptions:
        recent = super().recall(tracks)
        shape = len(recent), self.depth, tracks[self].counts.shape[1]
        valid = recent.valid.reshape(shape)
        vectors = recent.vectors.reshape(*shape, recent.vectors.shape[2])
        ordered = np.sort(np.where(valid[..., None], vectors, np.inf), axis=1)
        counts = valid.sum(axis=1)[:, None, :, None]
        middle = np.take_along_axis(ordered, np.concatenate([(counts - 1) // 2, counts // 2], axis=1), axis=1)
        medians = np.where(counts > 0, middle, 0).mean(axis=1)
        return Descriptions(
            _unit(medians), counts[:, 0, :, 0] > 0, np.ascontiguousarray(recent.positions[:, : shape[2]])
        )


def copy_rows(target: Descriptions | OwnColumns, rows: np.ndarray, source: Descriptions, picks: np.ndarray) -> None:
    """`target[rows] = source[picks]`, into the first slots of a target that has more."""
    _copy(*_parts(target), rows, *_parts(source), picks)


def _parts(described: Descriptions | OwnColumns) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return described.vectors, described.valid, described.positions


def _unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("nsd,nsd->ns", vectors, vectors))
    return vectors / np.maximum(lengths, 1e-12)[..., None]


@kernel
def _copy(
    vectors: np.ndarray, valid: np.ndarray, positions: np.ndarray, rows: np.ndarray,
    new_vectors: np.ndarray, new_valid: np.ndarray, new_positions: np.ndarray, picks: np.ndarray,
) -> None:  # fmt: skip
    for row, pick in zip(rows, picks):  # noqa: B905
        for place in range(new_vectors.shape[1]):
            valid[row, place] = new_valid[pick, place]
            for axis in range(2):
                positions[row, place, axis] = new_positions[pick, place, axis]
            for value in range(vectors.shape[2]):
                vectors[row, place, value] = new_vectors[pick, place, value]


@kernel
def _blend(
    vectors: np.ndarray, valid: np.ndarray, positions: np.ndarray, rows: np.ndarray,
    new_vectors: np.ndarray, new_valid: np.ndarray, new_positions: np.ndarray, picks: np.ndarray,
    counts: np.ndarray, new_share: float,
) -> None:  # fmt: skip
    """Move each stored vector towards the new one, where that is valid."""
    for row, pick in zip(rows, picks):  # noqa: B905
        for place in range(vectors.shape[1]):
            if not new_valid[pick, place]:
                continue
            counts[row, place] += 1
            share = np.float32(1 / counts[row, place] if new_share == _EQUAL_SHARES else new_share)
            valid[row, place] = True
            for axis in range(2):
                positions[row, place, axis] = new_positions[pick, place, axis]
            for value in range(vectors.shape[2]):
                vectors[row, place, value] += share * (new_vectors[pick, place, value] - vectors[row, place, value])
