"""`trackweave.compare`: several trackers on the same data, side by side."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from trackweave.core.recipe.resolve import RecipeSource
from trackweave.evaluation.bootstrap import difference
from trackweave.evaluation.comparison import Comparison, Outcome, Row
from trackweave.evaluation.counts import combine
from trackweave.evaluation.experiment import Experiment, PathLike, VariantTask
from trackweave.evaluation.truth import Truth
from trackweave.evaluation.variants import Swaps, Variant, cross
from trackweave.io.box_table import BoxTable
from trackweave.running.workers import Workers

Progress = Callable[[int, int], None]
"""Called with the number of steps that are done, and their total."""


def compare(
    data: PathLike,
    recipes: RecipeSource | list[RecipeSource] | tuple[RecipeSource, ...] = "default",
    swaps: Swaps | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    truth: PathLike | None = None,
    protocol: str | None = None,
    fps: float | None = None,
    cache: bool = True,
    jobs: int = 1,
    ray: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Comparison:
    """Track `data` with each recipe under each combination of `swaps`, and score the tracks if there are labels.

    `swaps` look like `{"motion": ["kalman", "imm"], "lifecycle.birth_score": [0.5, 0.7]}`, and `overrides` apply to
    every variant. `truth` gives labels that are not in the sequences' folders. A variant that fails gets a row with
    an `error`. The other options are those of `track`, such as `detections`, `detector`, `classes` and `device`.
    """
    variants = cross(recipes if isinstance(recipes, list | tuple) else [recipes], swaps or {}, overrides or {}, options)
    bench = Experiment.open(os.fspath(data), truth, protocol, fps, cache)
    with Workers(bench.outcome, jobs, ray) as workers:
        by_index = dict(run_variants(workers, variants, list(bench.sequences), progress))
    rows = [by_index[index] for index in range(len(variants))]
    comparison = Comparison(rows, list(bench.sequences.values()), bench.truth)
    baseline = comparison.baseline
    return replace(comparison, rows=[_against(row, baseline) for row in rows]) if baseline else comparison


def run_variants(
    workers: Workers[VariantTask], variants: list[Variant], sequences: list[str], progress: Progress | None = None
) -> Iterator[tuple[int, Row]]:
    """Yield each variant's index and row: at once if it works, and last if it fails, which ends its tasks."""
    outcomes: list[dict[str, Outcome]] = [{} for _ in variants]
    errors: list[dict[str, str]] = [{} for _ in variants]
    tasks = (
        VariantTask(index, variant.settings, name)
        for index, variant in enumerate(variants)
        for name in sequences
        if variant.settings and not errors[index]
    )
    for task, reply in workers.map(tasks):
        index, finished = task.variant, outcomes[task.variant]
        if reply.error is None:
            finished[task.sequence] = reply.value
        else:
            errors[index][task.sequence] = f"{task.sequence}: {reply.error}"
        if len(finished) == len(sequences):
            yield index, Row(variants[index].name, task.settings.recipe, {name: finished[name] for name in sequences})
        if progress:
            states = zip(variants, outcomes, errors, strict=True)
            done = sum(len(sequences) if failed or one.error else len(results) for one, results, failed in states)
            progress(done, len(variants) * len(sequences))
    for index, (variant, failed) in enumerate(zip(variants, errors, strict=True)):
        if error := variant.error or next((failed[name] for name in sequences if name in failed), None):
            yield index, Row(variant.name, variant.settings.recipe if variant.settings else None, error=error)


def _against(row: Row, baseline: Row) -> Row:
    if row is baseline or row.error is not None:
        return row
    if row.scores:
        return replace(row, difference=difference(list(row.scores.values()), list(baseline.scores.values())))
    return replace(row, agreement=_agreement(_tracks_of(row), _tracks_of(baseline)))


def _tracks_of(row: Row) -> Iterable[BoxTable]:
    return (outcome.tracks for outcome in row.outcomes.values())


def _agreement(tracks: Iterable[BoxTable], baseline: Iterable[BoxTable]) -> float:
    results = {str(index): table for index, table in enumerate(tracks)}
    labels = {str(index): as_labels(table) for index, table in enumerate(baseline)}
    if not any(map(len, labels.values())):
        return 0.0 if any(map(len, results.values())) else 100.0
    return combine(Truth.from_tables(labels, "classless").score(results, hota_only=True).values()).hota


def as_labels(tracks: BoxTable) -> BoxTable:
    """Every row counts, whatever its score was."""
    return replace(tracks, detections=np.column_stack([tracks.boxes, np.ones(len(tracks)), tracks.classes]))
