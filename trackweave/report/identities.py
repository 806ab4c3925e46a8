"""Which id each variant gave each object, and the moments at which two variants part ways."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trackweave.evaluation.compare import as_labels
from trackweave.evaluation.comparison import Comparison, Row
from trackweave.evaluation.truth import Truth
from trackweave.io.box_table import BoxTable
from trackweave.io.sources import Clip

FRAME, OBJECT, TRACK = range(3)  # the columns of a match


@dataclass(frozen=True)
class Parting:
    """An object whose id changes in one variant, between two frames, and stays in the other."""

    sequence: Clip
    frames: tuple[int, int]
    baseline_ids: tuple[int, int]
    variant_ids: tuple[int, int]
    weight: int
    """For how many frames the shorter of the two ids lasted: a flicker matters less than a lasting switch."""

    @property
    def in_baseline(self) -> bool:
        return self.baseline_ids[0] != self.baseline_ids[1]


@dataclass(frozen=True)
class Identities:
    """One sequence's objects: those of its labels or, without any, the baseline's tracks."""

    sequence: Clip
    is_labelled: bool
    objects: BoxTable
    matches: dict[str, np.ndarray]
    """By variant, the baseline first: (K, 3) frame, object, track."""

    @classmethod
    def of(cls, comparison: Comparison, sequence: Clip, rows: list[Row]) -> "Identities":
        outcomes = {row.name: row.outcomes[sequence.name] for row in rows}
        if labels := comparison.truth and comparison.truth.sequences.get(sequence.name):
            counted = np.isin(labels.labels.lines, np.concatenate([target.labels.lines for target in labels.targets]))
            matches = {name: outcome.score.matches for name, outcome in outcomes.items() if outcome.score}
            return cls(sequence, True, labels.labels.select(counted), matches)
        objects = as_labels(outcomes[rows[0].name].tracks)
        if not len(objects):
            return cls(sequence, False, objects, dict.fromkeys(outcomes, np.empty((0, 3), np.int64)))
        stand_in = Truth.from_tables({sequence.name: objects}, "classless").sequences[sequence.name]
        return cls(
            sequence, False, objects, {name: stand_in.score(one.tracks).matches for name, one in outcomes.items()}
        )

    def partings(self, variant: str) -> Iterator[Parting]:
        """Only frames in which both follow the object count, so that a miss is not taken for a cure."""
        baseline, other = next(iter(self.matches.values())), self.matches[variant]
        both = np.vstack([baseline, other])
        keys = np.unique(both[:, OBJECT], return_inverse=True)[1] * (self.objects.last_frame + 1) + both[:, FRAME]
        _, here, there = np.intersect1d(keys[: len(baseline)], keys[len(baseline) :], return_indices=True)
        frames, objects, old, new = *baseline[here].T, other[there, TRACK]
        # Without labels, an object is whatever the variant that keeps its id says it is.
        yield from self._changes(frames, objects if self.is_labelled else new, old, new, in_baseline=True)
        yield from self._changes(frames, objects, old, new, in_baseline=False)

    def _changes(
        self, frames: np.ndarray, objects: np.ndarray, old: np.ndarray, new: np.ndarray, in_baseline: bool
    ) -> Iterator[Parting]:
        frames, objects, old, new = np.array([frames, objects, old, new])[:, np.lexsort((frames, objects))]
        changing, steady = (old, new) if in_baseline else (new, old)
        starts = run_starts(objects, changing)
        lengths = np.diff(starts, append=len(frames))
        for run, at in enumerate(starts.tolist()):
            if run and objects[at - 1] == objects[at] and steady[at - 1] == steady[at]:
                moments, before, after = ((int(column[at - 1]), int(column[at])) for column in (frames, old, new))
                yield Parting(self.sequence, moments, before, after, int(min(lengths[run - 1], lengths[run])))


def run_starts(*columns: np.ndarray) -> np.ndarray:
    """The rows at which any column changes, and the first."""
    return np.flatnonzero(np.any([np.diff(column, prepend=column[:1] - 1) != 0 for column in columns], axis=0))
