"""The result of `compare`: a row for each variant, with its tracks, scores and times on each sequence."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from trackweave.core.recipe.resolve import Recipe
from trackweave.evaluation.bootstrap import MIN_SEQUENCES, Difference
from trackweave.evaluation.counts import Score, combine
from trackweave.evaluation.truth import Truth
from trackweave.io.box_table import BoxTable
from trackweave.io.sources import Clip


class Count(NamedTuple):
    found: int
    true: int | None


class Miscount(NamedTuple):
    """Summed over sequences, stages and directions, so that too many here cannot make up for too few there."""

    off: int
    true: int

    @property
    def percent(self) -> float | None:
        return 100 * self.off / self.true if self.true else None

    @classmethod
    def of(cls, counts: Iterable[Count]) -> "Miscount | None":
        known = [(found, true) for found, true in counts if true is not None]
        return cls(sum(abs(found - true) for found, true in known), sum(true for _, true in known)) if known else None


@dataclass(frozen=True)
class Outcome:
    """One variant on one sequence."""

    tracks: BoxTable
    frames: int
    seconds: Mapping[str, float]
    """By stage. For a stage in `cached`, what its work took when it was done."""
    cached: frozenset[str] = frozenset()
    """The stages whose results came from the cache."""
    score: Score | None = None
    """None for a sequence without labels."""
    summary: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """What the analysis stages found."""
    counts: Mapping[str, Count] = field(default_factory=dict)
    """By names such as `door.in`."""


@dataclass(frozen=True)
class Row:
    """One variant on all sequences of a set, or of all sets."""

    name: str
    recipe: Recipe | None
    """None for another tracker's results, and if it did not load."""
    outcomes: Mapping[str, Outcome] = field(default_factory=dict)
    """By sequence; empty if the variant failed."""
    error: str | None = None
    difference: Difference | None = None
    """From the baseline. None for the baseline itself, and without labels."""
    agreement: float | None = None
    """Only without labels: HOTA with the baseline's tracks taken as the truth."""
    sets: Mapping[str, "Row"] = field(default_factory=dict)
    """The same variant on each data set alone."""

    @property
    def scores(self) -> dict[str, Score]:
        return {name: outcome.score for name, outcome in self.outcomes.items() if outcome.score}

    @cached_property
    def figures(self) -> dict[str, float]:
        """What `eval` gives as `combined`; empty without labels. Over several sets: mean scores, summed counts."""
        if not self.scores:
            return {}
        if len(self.sets) > 1:
            return _over_sets(part.figures for part in self.sets.values() if part.figures)
        return combine(self.scores.values()).figures()

    @property
    def counts(self) -> list[Count]:
        return [count for outcome in self.outcomes.values() for count in outcome.counts.values()]

    @cached_property
    def miscount(self) -> Miscount | None:
        """None where no count is known to be true."""
        return Miscount.of(self.counts)

    @property
    def count_figures(self) -> dict[str, float | None]:
        figures: dict[str, float | None] = {"counted": sum(one.found for one in self.counts)} if self.counts else {}
        if error := self.miscount:
            figures |= {"miscounted": error.off, "true_count": error.true, "count_error": error.percent}
        return figures

    @property
    def worst_set(self) -> str | None:
        """Where it does least well against the baseline. For the baseline itself, where its HOTA is lowest."""
        if self.error is not None:
            return None
        if self.difference:
            standing = {name: part.difference.hota for name, part in self.sets.items() if part.difference}
        elif self.figures:
            standing = {name: part.figures["HOTA"] for name, part in self.sets.items() if part.figures}
        else:
            standing = {name: part.agreement for name, part in self.sets.items() if part.agreement is not None}
        return min(standing, key=standing.__getitem__, default=None)

    @cached_property
    def stage_ms(self) -> dict[str, float]:
        """Milliseconds a frame in each stage."""
        outcomes = self.outcomes.values()
        frames = max(sum(outcome.frames for outcome in outcomes), 1)
        stages = dict.fromkeys(stage for outcome in outcomes for stage in outcome.seconds)
        return {stage: 1000 * sum(one.seconds.get(stage, 0) for one in outcomes) / frames for stage in stages}

    @property
    def ms(self) -> float | None:
        """Milliseconds a frame in all stages. Unknown for another tracker's results."""
        return sum(self.stage_ms.values()) if self.recipe else None

    @property
    def cached(self) -> frozenset[str]:
        return frozenset().union(*(outcome.cached for outcome in self.outcomes.values()))

    @property
    def track_count(self) -> int:
        return sum(len(set(outcome.tracks.ids.tolist())) for outcome in self.outcomes.values())

    def to_dict(self) -> dict[str, Any]:
        described: dict[str, Any] = {"name": self.name, **self.figures, "error": self.error}
        if len(self.sets) > 1:
            described |= {"worst_set": self.worst_set, "sets": {name: one.to_dict() for name, one in self.sets.items()}}
        if self.error is not None:
            return described
        if self.counts:
            described |= self.count_figures
            described["counts"] = {
                key: {name: count._asdict() for name, count in one.counts.items()} for key, one in self.outcomes.items()
            }
        return described | {
            "difference": self.difference and self.difference.to_dict(),
            "agreement": self.agreement,
            "tracks": self.track_count,
            "ms": self.ms,
            "stage_ms": self.stage_ms,
            "cached": sorted(self.cached),
            "sequences": {name: score.figures() for name, score in self.scores.items()},
        }


def _over_sets(figures: Iterable[dict[str, float]]) -> dict[str, float]:
    """Every set weighs the same, so that a large one does not drown the others."""
    first, *others = figures
    shared = {name: [one[name] for one in (first, *others)] for name in first if all(name in one for one in others)}
    return {name: sum(values) if isinstance(values[0], int) else fmean(values) for name, values in shared.items()}


@dataclass(frozen=True)
class Comparison:
    """With several data sets, sequences are named `SET/NAME`, and `sets` has the comparison on each alone."""

    rows: list[Row]
    sequences: list[Clip]
    truth: Truth | None = None
    sets: Mapping[str, "Comparison"] = field(default_factory=dict)
    baseline_name: str | None = None
    across_cameras: bool = False
    """Whether each set is a scene, and its one sequence is the cameras laid end to end."""

    @property
    def baseline(self) -> Row | None:
        """The first row that failed on no set."""
        return next((row for row in self.rows if row.error is None and self.baseline_name in (None, row.name)), None)

    @property
    def by_counting_error(self) -> list[Row]:
        """The rows whose counts could be checked, the best first."""
        return sorted((row for row in self.rows if row.miscount), key=lambda row: row.miscount or ())

    @property
    def has_several_sets(self) -> bool:
        return len(self.sets) > 1

    @property
    def notes(self) -> list[str]:
        """What a reader of the table must know."""
        agreement = "Agreement is HOTA with the baseline's tracks taken as the truth."
        notes = [
            "Figures are across cameras: a scene's frames are laid end to end, as one sequence."
        ] * self.across_cameras
        if self.truth is None:
            return [*notes, f"There are no labels. {agreement}"]
        if unlabelled := [sequence.name for sequence in self.sequences if sequence.name not in self.truth.sequences]:
            notes.append(f"Not scored, for lack of labels: {', '.join(unlabelled)}.")
        if any(part.truth is None for part in self.sets.values()):
            notes.append(f"A set without labels is in neither the mean nor the worst case. {agreement}")
        parts = self.sets if self.has_several_sets else {"": self}
        sizes = {name: len(part.truth.sequences) for name, part in parts.items() if part.truth}
        few = [f"{size} in {name}" if name else str(size) for name, size in sizes.items() if size < MIN_SEQUENCES]
        if few and len(self.rows) > 1:
            counts = f"{', '.join(few)}, and it takes {MIN_SEQUENCES}"
            notes.append(f"Too few sequences to tell a real difference from chance: {counts}.")
        return notes
