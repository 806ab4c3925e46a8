"""DETracker's patch memory network."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from trackweave.core.data.descriptions import Descriptions
from trackweave.core.data.frame import Frame
from trackweave.core.data.table import Column
from trackweave.core.runtime.kinds import Memory
from trackweave.core.runtime.parameters import param


class PatchMemory(Memory):
    """Keeps a track's latest patches, and those that it has lately stopped showing, until they are seen again.

    A patch is matched if the round found it, and the track's new patches hold one like it. An unmatched patch passes
    through attention into a first-in, first-out memory, and a remembered patch that matches leaves it. Only a detection
    renews a track's patches, or a track that is followed alone would come to resemble whatever hides it.
    """

    requires: ClassVar[Mapping[str, str]] = {"appearance": "patches"}
    extra = "models"

    window: int = param(5, "β: for how many of a track's detections a patch is remembered.", ge=0, search=(0, 30))
    capacity: int = param(72, "The most patches that a track remembers, beside its latest.", ge=0, le=1024)
    patch_threshold: float = param(0.75, "The least cosine of a matched patch.", ge=-1, le=1, search=(0.5, 0.9))

    def recall(self, frame: Frame) -> Descriptions | None:
        if self not in frame.tracks:
            return None
        stored = frame.tracks[self]
        return Descriptions(stored.vectors, stored.valid, stored.positions)

    def observe(self, frame: Frame) -> None:
        tracks = frame.tracks
        rows = np.flatnonzero(tracks.detections >= 0)
        if not len(rows):
            return
        latest = self.inputs["appearance"].of_boxes(frame, tracks.last_boxes[rows])
        _, count, width = latest.vectors.shape
        slots = count + self.capacity
        tracks.declare(
            self,
            vectors=Column((slots, width), np.float32),
            valid=Column((slots,), np.bool_),
            positions=Column((slots, 2), np.float32),
            ages=Column((slots,), np.int64),  # detections since it was among the latest
        )
        stored = self.recall(frame)
        assert stored is not None
        known, ages = stored[rows], tracks[self].ages[rows] + 1

        alike = (known.vectors @ latest.vectors.transpose(0, 2, 1)).max(axis=2) >= self.patch_threshold
        kept = known.valid & ~(alike & self._found(frame, slots)[rows]) & (ages <= self.window)
        if kept[:, :count].any():
            known.vectors[:, :count] = self._attend(known, count)

        # Slots are in order of age, so the first ones that are kept are the newest.
        each, newest = np.arange(len(rows))[:, None], np.argsort(~kept, axis=1, kind="stable")[:, : self.capacity]
        stored[rows, :count] = latest
        stored[rows, count:] = Descriptions(known.vectors, kept, known.positions)[each, newest]
        tracks[self].ages[rows, count:] = ages[each, newest]

    def _found(self, frame: Frame, slots: int) -> np.ndarray:
        """Which of each track's patches the rounds found. A round that doesn't say is taken to have found all."""
        found = np.ones((len(frame.tracks), slots), bool)
        for observations in frame.observations:
            if observations.matched is not None:
                found[observations.tracks] = observations.matched
        return found

    def _attend(self, known: Descriptions, count: int) -> np.ndarray:
        """The first `count` patches of each track, as they are to be remembered."""
        from trackweave.models.detracker.matching import PatchQueries

        writer = self.inputs["appearance"].heads.memory_writer
        queries = PatchQueries.of(known, next(writer.parameters()).device)
        return writer(queries.vectors[:, :count], queries.places[:, :count], queries).cpu().numpy()
