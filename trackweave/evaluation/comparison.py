"""The result of `compare`: a row for each variant, with its tracks, scores and times on each sequence."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from trackweave.core.recipe.resolve import Recipe
from trackweave.evaluation.bootstrap import MIN_SEQUENCES, Difference
from trackweave.evaluation.counts import Score, combine
from trackweave.evaluation.truth import Truth
from trackweave.io.box_table import BoxTable
from trackweave.io.sources import Clip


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


@dataclass(frozen=True)
class Row:
    """One variant on all sequences."""

    name: str
    recipe: Recipe | None
    """None if it did not load."""
    outcomes: Mapping[str, Outcome] = field(default_factory=dict)
    """By sequence; empty if the variant failed."""
    error: str | None = None
    difference: Difference | None = None
    """From the baseline. None for the baseline itself, and without labels."""
    agreement: float | None = None
    """Only without labels: HOTA with the baseline's tracks taken as the truth."""

    @property
    def scores(self) -> dict[str, Score]:
        return {name: outcome.score for name, outcome in self.outcomes.items() if outcome.score}

    @cached_property
    def figures(self) -> dict[str, float]:
        """What `eval` gives as `combined`; empty without labels."""
        return combine(self.scores.values()).figures() if self.scores else {}

    @cached_property
    def stage_ms(self) -> dict[str, float]:
        """Milliseconds a frame in each stage."""
        outcomes = self.outcomes.values()
        frames = max(sum(outcome.frames for outcome in outcomes), 1)
        stages = dict.fromkeys(stage for outcome in outcomes for stage in outcome.seconds)
        return {stage: 1000 * sum(one.seconds.get(stage, 0) for one in outcomes) / frames for stage in stages}

    @property
    def ms(self) -> float:
        """Milliseconds a frame in all stages."""
        return sum(self.stage_ms.values())

    @property
    def cached(self) -> frozenset[str]:
        return frozenset().union(*(outcome.cached for outcome in self.outcomes.values()))

    @property
    def track_count(self) -> int:
        return sum(len(set(outcome.tracks.ids.tolist())) for outcome in self.outcomes.values())

    def to_dict(self) -> dict[str, Any]:
        described: dict[str, Any] = {"name": self.name, **self.figures, "error": self.error}
        if self.error is not None:
            return described
        return described | {
            "difference": self.difference and self.difference.to_dict(),
            "agreement": self.agreement,
            "tracks": self.track_count,
            "ms": self.ms,
            "stage_ms": self.stage_ms,
            "cached": sorted(self.cached),
            "sequences": {name: score.figures() for name, score in self.scores.items()},
        }


@dataclass(frozen=True)
class Comparison:
    rows: list[Row]
    sequences: list[Clip]
    truth: Truth | None = None

    @property
    def baseline(self) -> Row | None:
        """The first row that did not fail."""
        return next((row for row in self.rows if row.error is None), None)

    @property
    def notes(self) -> list[str]:
        """What a reader of the table must know."""
        if self.truth is None:
            return ["There are no labels. Agreement is HOTA with the baseline's tracks taken as the truth."]
        notes, count = [], len(self.truth.sequences)
        if unlabelled := [sequence.name for sequence in self.sequences if sequence.name not in self.truth.sequences]:
            notes.append(f"Not scored, for lack of labels: {', '.join(unlabelled)}.")
        if count < MIN_SEQUENCES and len(self.rows) > 1:
            notes.append(
                f"Too few sequences to tell a real difference from chance: {count}, and it takes {MIN_SEQUENCES}."
            )
        return notes
