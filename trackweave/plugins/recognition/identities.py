"""What is kept of objects that a track may turn out to be."""

from typing import Any, NamedTuple

import numpy as np

from trackweave.core.data.frame import Frame


class Identities(NamedTuple):
    ids: np.ndarray
    """0 marks an empty place."""
    classes: np.ndarray
    seen_at: np.ndarray
    """The clock of each one's last trusted crop."""
    vectors: np.ndarray
    weights: np.ndarray

    @classmethod
    def of_tracks(cls, frame: Frame, memory: Any, rows: np.ndarray) -> "Identities":
        tracks = frame.tracks
        return cls(tracks.ids[rows], tracks.classes[rows], tracks[memory].trusted_at[rows], *memory.known(frame, rows))

    def room_for(self, count: int) -> "Identities":
        return Identities(*(np.zeros((count, *column.shape[1:]), column.dtype) for column in self))

    def add(self, new: "Identities") -> None:
        """Fill the empty places, and then those of the objects that were seen longest ago."""
        places = np.lexsort((self.seen_at, self.ids > 0))[: len(new.ids)]
        for column, values in zip(self, new, strict=True):
            column[places] = values[: len(places)]
