"""What objects look like."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from trackweave.core.runtime.compiled import kernel


@dataclass(slots=True)
class Descriptions:
    """A set of S unit vectors for each of N objects: one for re-identification, n² for patches."""

    vectors: np.ndarray
    """(N, S, D) float32."""
    valid: np.ndarray
    """(N, S) bool. An object with no valid vector has no description."""
    positions: np.ndarray
    """(N, S, 2) float32: where in its box each vector was taken, as x and y from 0 to 1."""

    @classmethod
    def of_embeddings(cls, embeddings: np.ndarray) -> "Descriptions":
        """Describe each object by one vector of any length. A zero or non-finite vector describes nothing."""
        vectors, valid = np.array(embeddings, np.float32, order="C"), np.empty(len(embeddings), np.bool_)
        positions = np.empty((len(vectors), 1, 2), np.float32)
        positions.fill(0.5)
        _normalise(vectors, valid)
        return cls(vectors[:, None], valid[:, None], positions)

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: Any) -> "Descriptions":
        return Descriptions(self.vectors[rows], self.valid[rows], self.positions[rows])

    def __setitem__(self, rows: Any, other: "Descriptions") -> None:
        self.vectors[rows], self.valid[rows], self.positions[rows] = other.vectors, other.valid, other.positions

    def blank(self, count: int) -> "Descriptions":
        """`count` empty descriptions of the same shape as these."""
        _, places, length = self.vectors.shape
        vectors, positions = np.zeros((count, places, length), np.float32), np.zeros((count, places, 2), np.float32)
        return Descriptions(vectors, np.zeros((count, places), np.bool_), positions)


@functools.partial(kernel, fastmath={"reassoc"})
def _normalise(vectors: np.ndarray, valid: np.ndarray) -> None:
    for row in range(len(vectors)):
        vector, squares = vectors[row], np.float32(0)
        for index in range(len(vector)):
            squares += vector[index] * vector[index]
        valid[row] = 0 < squares < np.inf
        scale = np.float32(1 / np.sqrt(squares))
        for index in range(len(vector)):
            vector[index] = vector[index] * scale if 0 < squares < np.inf else np.float32(0)
