"""`trackweave.compare`: several trackers on the same data, side by side."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from trackweave.core.errors import InputError
from trackweave.core.recipe.resolve import RecipeSource
from trackweave.evaluation.bootstrap import difference
from trackweave.evaluation.comparison import Comparison, Outcome, Row
from trackweave.evaluation.counts import combine
from trackweave.evaluation.data_sets import BySet, Data, PathLike
from trackweave.evaluation.experiment import Experiment, VariantTask
from trackweave.evaluation.miscounts import CountJudge, Stages, analysis_stages
from trackweave.evaluation.truth import Truth
from trackweave.evaluation.variants import Swaps, Variant, cross
from trackweave.io.box_table import BoxTable
from trackweave.running.settings import Settings
from trackweave.running.workers import Workers

Progress = Callable[[int, int], None]
"""Called with the number of steps that are done, and their total."""


def compare(
    data: Data,
    recipes: RecipeSource | list[RecipeSource] | tuple[RecipeSource, ...] = "default",
    swaps: Swaps | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    truth: BySet[PathLike] = None,
    protocol: BySet[str] = None,
    counts: Mapping[str, Any] | None = None,
    across_cameras: bool = False,
    results_first_frame: int | None = None,
    fps: float | None = None,
    cache: bool = True,
    jobs: int = 1,
    ray: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Comparison:
    """Track `data` with each recipe under each combination of `swaps`, and score the tracks if there are labels.

    `data` is one data set or several. In place of a recipe may stand a folder of another tracker's results.
    `swaps` look like `{"motion": ["kalman", "imm"], "lifecycle.birth_score": [0.5, 0.7]}`, and `overrides` apply to
    every recipe. `truth` gives labels that are not in the sequences' folders; it and `protocol` may be mappings by
    set. A variant that fails gets a row with an `error`. The other options are those of `track`, such as
    `detections`, `detector`, `classes` and `device`.

    With `lines` or `zones`, variants are ranked by counting error: against the same counts on the labels, or against
    `counts`, which look like `{"door.in": 12}` or `{"street": {"door": {"in": 12}}}`.

    With `across_cameras`, or if a recipe links cameras, each data set is a scene, in which an id must hold everywhere.
    """
    sources = recipes if isinstance(recipes, list | tuple) else [recipes]
    variants = cross(sources, swaps or {}, overrides or {}, options, results_first_frame)
    experiment = Experiment.open(data, truth, protocol, fps, cache)
    stages = _counting_stages(variants, options)
    across_cameras |= any(variant.recipe and variant.recipe.of_kind("linking") for variant in variants)
    if across_cameras:
        from trackweave.evaluation.scene_experiment import SceneExperiment

        if stages:
            raise InputError(f"counts cannot be compared across cameras: leave out {', '.join(stages)}, or use `track`")
        experiment = SceneExperiment.of(experiment)
    variants = [_checked(variant, experiment) for variant in variants]
    judge = CountJudge(experiment, stages, counts)
    runs = [(variant, list(experiment.members(one))) for one in experiment.sets for variant in variants]
    with Workers(experiment.outcome, jobs, ray) as workers:
        by_index = {index: judge.counted(row) for index, row in run_variants(workers, runs, progress)}
    count = len(variants)
    rows_by_set = [[by_index[at + i] for i in range(count)] for at in range(0, len(runs), count)]
    return replace(_assemble(experiment, rows_by_set), across_cameras=across_cameras)


def run_variants(
    workers: Workers[VariantTask], runs: Sequence[tuple[Variant, list[str]]], progress: Progress | None = None
) -> Iterator[tuple[int, Row]]:
    """Run each variant on its sequences, and yield its index and row: at once if it works, and last if it fails."""
    outcomes: list[dict[str, Outcome]] = [{} for _ in runs]
    errors: list[dict[str, str]] = [{} for _ in runs]
    tasks = (
        VariantTask(index, variant.settings, key)
        for index, (variant, keys) in enumerate(runs)
        for key in keys
        if variant.settings and not errors[index]
    )
    total = sum(len(keys) for _, keys in runs)
    done = sum(len(keys) for variant, keys in runs if not variant.settings)
    for task, reply in workers.map(tasks):
        index, finished, (variant, keys) = task.variant, outcomes[task.variant], runs[task.variant]
        if not errors[index]:
            done += 1 if reply.error is None else len(keys) - len(finished)
        if reply.error is None:
            finished[task.sequence] = reply.value
        else:
            errors[index][task.sequence] = f"{task.sequence}: {reply.error}"
        if len(finished) == len(keys):
            yield index, Row(variant.name, variant.recipe, {key: finished[key] for key in keys})
        if progress:
            progress(done, total)
    for index, ((variant, keys), failed) in enumerate(zip(runs, errors, strict=True)):
        if error := variant.error or next((failed[key] for key in keys if key in failed), None):
            yield index, Row(variant.name, variant.recipe, error=error)


def _counting_stages(variants: list[Variant], options: Mapping[str, Any]) -> Stages:
    """Those of the first recipe that has any, or else those that the options ask for."""
    recipes = [variant.recipe for variant in variants if variant.recipe]
    recipes = recipes or [Settings.of("sort", lines=options.get("lines"), zones=options.get("zones")).recipe]
    return next(filter(None, map(analysis_stages, recipes)), {})


def _checked(variant: Variant, experiment: Experiment) -> Variant:
    try:
        if variant.settings:
            experiment.check_files_differ(variant.settings)
    except InputError as error:
        return Variant(variant.name, None, str(error))
    return variant


def _assemble(experiment: Experiment, rows_by_set: list[list[Row]]) -> Comparison:
    """One baseline serves all sets, so that their differences can be read together."""
    wholes = [_joined(rows) for rows in zip(*rows_by_set, strict=True)]
    baseline = next((row for row in wholes if row.error is None), None)
    sets = {}
    for data_set, rows in zip(experiment.sets, rows_by_set, strict=True):
        names = {key: sequence.name for key, sequence in experiment.members(data_set).items()}
        rows = [replace(row, outcomes={names[key]: one for key, one in row.outcomes.items()}) for row in rows]
        part = Comparison(rows, data_set.sequences, data_set.truth, baseline_name=baseline.name if baseline else None)
        sets[data_set.name] = replace(part, rows=[_against(row, part.baseline) for row in rows])
    wholes = [replace(row, sets={name: part.rows[at] for name, part in sets.items()}) for at, row in enumerate(wholes)]
    sequences = [replace(sequence, name=key) for key, sequence in experiment.sequences.items()]
    return Comparison([_overall(row, baseline, experiment) for row in wholes], sequences, experiment.truth, sets)


def _joined(rows: Sequence[Row]) -> Row:
    """A variant that fails on one set has no mean."""
    if failed := next((row for row in rows if row.error is not None), None):
        return failed
    return replace(rows[0], outcomes={key: outcome for row in rows for key, outcome in row.outcomes.items()})


def _overall(row: Row, baseline: Row | None, experiment: Experiment) -> Row:
    if baseline is None or row.name == baseline.name or row.error is not None:
        return row
    if not row.scores:
        return replace(row, agreement=fmean(part.agreement or 0.0 for part in row.sets.values()))
    return replace(row, difference=experiment.difference(row.scores, baseline.scores))


def _against(row: Row, baseline: Row | None) -> Row:
    if baseline is None or row is baseline or row.error is not None:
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
