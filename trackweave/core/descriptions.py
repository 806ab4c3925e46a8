"""What objects look like."""

from dataclasses import dataclass

import numpy as np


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
        vectors = np.asarray(embeddings, np.float32)[:, None]
        lengths = np.sqrt(np.einsum("nsd,nsd->ns", vectors, vectors))
        valid = np.isfinite(lengths) & (lengths > 0)
        lengths[~valid] = 1
        vectors = vectors / lengths[..., None]
        vectors[~valid] = 0
        return cls(vectors, valid, np.full((len(vectors), 1, 2), 0.5, np.float32))

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: np.ndarray | slice) -> "Descriptions":
        return Descriptions(self.vectors[rows], self.valid[rows], self.positions[rows])

    def __setitem__(self, rows: np.ndarray | slice, other: "Descriptions") -> None:
        self.vectors[rows], self.valid[rows], self.positions[rows] = other.vectors, other.valid, other.positions

    def blank(self, count: int) -> "Descriptions":
        """`count` empty descriptions of the same shape as these."""
        parts = (self.vectors, self.valid, self.positions)
        return Descriptions(*(np.zeros((count, *part.shape[1:]), part.dtype) for part in parts))
