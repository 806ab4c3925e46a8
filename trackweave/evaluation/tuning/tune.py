"""`trackweave.tune`: search, judge the search on data that it did not see, and write the recipe."""

import functools
import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from trackweave.core.atomic import write_text
from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.core.recipe.documents import to_yaml
from trackweave.core.recipe.resolve import RecipeSource, load_recipe
from trackweave.evaluation.compare import Progress
from trackweave.evaluation.comparison import Outcome
from trackweave.evaluation.counts import Score
from trackweave.evaluation.data_sets import BySet, Data, PathLike
from trackweave.evaluation.experiment import Experiment, VariantTask, check_destinations
from trackweave.evaluation.tuning.extension import as_extension, files_of
from trackweave.evaluation.tuning.folds import Split, plan_splits
from trackweave.evaluation.tuning.journal import SUFFIX, Journal
from trackweave.evaluation.tuning.result import Fold, Tuning, TuningGain
from trackweave.evaluation.tuning.sampling import require_optuna
from trackweave.evaluation.tuning.space import Search, as_overrides, search_space
from trackweave.evaluation.tuning.study import Study, by_set, mean_hota, run_all
from trackweave.running.settings import Settings
from trackweave.running.workers import Workers

MAX_TRIALS = 100_000


def tune(
    data: Data,
    recipe: RecipeSource = "default",
    overrides: Mapping[str, Any] | None = None,
    *,
    output: PathLike | None = None,
    trials: int = 100,
    search: Search | None = None,
    hold_out: Iterable[str] | None = None,
    seed: int = 0,
    truth: BySet[PathLike] = None,
    protocol: BySet[str] = None,
    fps: float | None = None,
    cache: bool = True,
    jobs: int = 1,
    ray: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Tuning:
    """Search the ranges that the recipe's plugins declare for the highest HOTA. `overrides` stay fixed.

    `search` narrows or replaces those ranges, as in `{"motion.*": None, "lifecycle.birth_score": (0.4, 0.8)}`.
    The gain is cross-validated, by set if `data` has several and else by sequence, unless `hold_out` names the sets
    or sequences to judge on. The recipe is written to `output`, and the trials beside it, from which the same call
    goes on. The other options are those of `compare`.
    """
    require_optuna()
    if not 1 <= trials <= MAX_TRIALS:
        raise InputError(f"the number of trials must be from 1 to {MAX_TRIALS:,}, not {trials}")
    settings = Settings.of(recipe, overrides, **options)
    data = data if isinstance(data, str | os.PathLike | Mapping) else list(data)
    experiment = Experiment.open(data, truth, protocol, fps, cache)
    if settings.links_cameras:
        from trackweave.evaluation.scene_experiment import SceneExperiment

        experiment = SceneExperiment.of(experiment)
    for unlabelled in (one.name for one in experiment.sets if one.truth is None):
        raise InputError(f"tuning needs labels, and {unlabelled} has no gt/gt.txt. Give them with --truth.")
    experiment.check_files_differ(settings)
    plan = plan_splits(experiment, hold_out, seed)
    output = None if output is None else Path(output)
    journal_path = output and output.with_name(output.stem + SUFFIX)
    truths = truth.values() if isinstance(truth, Mapping) else [truth]
    check_destinations([output, journal_path], data, [*truths, options.get("detections"), *files_of(recipe)])
    journal = Journal(journal_path)

    with Workers(functools.partial(_scored, experiment), jobs, ray) as workers:
        searched, held_out = plan.final.searched, plan.final.held_out
        [original] = run_all(workers, [(settings, searched)])
        space = search_space(settings.recipe, original.stage_ms, overrides or {}, search)
        study, before = Study(experiment, workers, settings, space, journal), original.scores
        final, *scopes = (study.scope(split.searched, before) for split in (plan.final, *plan.folds))
        with warnings.catch_warnings(action="ignore", category=TrackweaveWarning):  # advice on trials is of no use
            best, *winners = study.search(final, scopes, trials, seed, progress)
            values = study.shortened(final, *best)
            tuned = study.settings_for(values)
            if output:
                sets = ", ".join(by_set(experiment, searched))
                tuned = _write(tuned, recipe, output, f"{settings.recipe.name}, tuned on {sets}.")
            chosen = [(one, split) for (one, _), split in zip(winners, plan.folds, strict=True)]
            judged = run_all(workers, [(study.settings_for(one), split.held_out) for one, split in chosen])
        [after] = run_all(workers, [(tuned, searched + held_out)])
        unseen = {key: score for row in judged for key, score in row.scores.items()}
        if held_out:
            before |= run_all(workers, [(settings, held_out)])[0].scores
            unseen = {key: after.scores[key] for key in held_out}
    if errors := study.errors:
        warnings.warn(f"{len(errors)} trials failed. The first: {errors[0]}", TrackweaveWarning, stacklevel=2)
    old = as_overrides(space, {one.key: one.current for one in space})
    gain = functools.partial(_gain, experiment, before)
    return Tuning(
        tuned.recipe,
        {key: (old[key], value) for key, value in as_overrides(space, values).items()},
        gain(after.scores, searched, is_judged=False),
        gain(unseen, [key for key in experiment.sequences if key in unseen]) if unseen else None,
        trials,
        study.resumed,
        len(errors),
        [Fold(split.searched, as_overrides(space, one), gain(unseen, split.held_out)) for one, split in chosen],
        plan.unit,
        any(_shares_scenes(experiment, split) for split in (plan.final, *plan.folds)),
    )


def _scored(experiment: Experiment, task: VariantTask) -> Outcome:
    """Only HOTA is needed, and the tracks need not travel back."""
    outcome = experiment.outcome(task, hota_only=True)
    return replace(outcome, tracks=outcome.tracks.select(slice(0)))


def _gain(
    experiment: Experiment,
    before: Mapping[str, Score],
    after: Mapping[str, Score],
    sequences: list[str],
    is_judged: bool = True,
) -> TuningGain:
    def on(keys: list[str]) -> TuningGain:
        gap = experiment.difference({key: after[key] for key in keys}, before) if is_judged else None
        return TuningGain(keys, mean_hota(experiment, before, keys), mean_hota(experiment, after, keys), gap)

    sets = by_set(experiment, sequences) if len(experiment.sets) > 1 else {}
    return replace(on(sequences), sets={name: on(keys) for name, keys in sets.items()})


def _shares_scenes(experiment: Experiment, split: Split) -> bool:
    return not {experiment.scene_of[key] for key in split.searched}.isdisjoint(
        map(experiment.scene_of.get, split.held_out)
    )


def _write(tuned: Settings, base: RecipeSource, output: Path, description: str) -> Settings:
    recipe = load_recipe(tuned.recipe, {"name": output.stem, "description": description})
    write_text(output, to_yaml(as_extension(recipe, base, output.parent)))
    return replace(tuned, recipe=recipe)
