"""`trackweave.tune`: search on some sequences, judge on the others, and write the recipe."""

import functools
import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from trackweave.core.atomic import write_text
from trackweave.core.errors import InputError, TrackweaveError, TrackweaveWarning, nearest
from trackweave.core.recipe.documents import to_yaml
from trackweave.core.recipe.resolve import RecipeSource, load_recipe
from trackweave.evaluation.bootstrap import difference
from trackweave.evaluation.compare import Progress, run_variants
from trackweave.evaluation.comparison import Outcome, Row
from trackweave.evaluation.experiment import Experiment, PathLike, VariantTask, check_destinations
from trackweave.evaluation.tuning.extension import as_extension, files_of
from trackweave.evaluation.tuning.journal import SUFFIX, Journal
from trackweave.evaluation.tuning.result import Tuning, TuningGain
from trackweave.evaluation.tuning.sampling import Sampler, Values, require_optuna
from trackweave.evaluation.tuning.space import Dimension, Search, as_overrides, search_space
from trackweave.evaluation.variants import Variant
from trackweave.running.cache.identity import Identities, digest
from trackweave.running.settings import Settings
from trackweave.running.workers import Workers

MAX_TRIALS = 100_000
BATCH = 8  # trials that are proposed together, however many workers there are, so that their number changes nothing
WORTH_A_LINE = 0.03  # HOTA points that a change must bring to stay in the recipe
SHARE_FOR_BREVITY = 0.1  # the most of the gain that is given up for a shorter recipe


def tune(
    data: PathLike,
    recipe: RecipeSource = "default",
    overrides: Mapping[str, Any] | None = None,
    *,
    output: PathLike | None = None,
    trials: int = 100,
    search: Search | None = None,
    hold_out: Iterable[str] | None = None,
    seed: int = 0,
    truth: PathLike | None = None,
    protocol: str | None = None,
    fps: float | None = None,
    cache: bool = True,
    jobs: int = 1,
    ray: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Tuning:
    """Search the ranges that the recipe's plugins declare for the highest HOTA. `overrides` stay fixed.

    `search` narrows or replaces those ranges, as in `{"motion.*": None, "lifecycle.birth_score": (0.4, 0.8)}`.
    `hold_out` names the sequences to judge on; by default a third are. The recipe is written to `output`, and the
    trials beside it, from which the same call goes on. The other options are those of `compare`.
    """
    require_optuna()
    if not 1 <= trials <= MAX_TRIALS:
        raise InputError(f"the number of trials must be from 1 to {MAX_TRIALS:,}, not {trials}")
    settings = Settings.of(recipe, overrides, **options)
    bench = Experiment.open(os.fspath(data), truth, protocol, fps, cache)
    if bench.truth is None:
        raise InputError(f"tuning needs labels, and {data} has no gt/gt.txt. Give them with --truth.")
    searched, held_out = _split(list(bench.truth.sequences), hold_out, seed)
    output = None if output is None else Path(output)
    journal_path = output and output.with_name(output.stem + SUFFIX)
    check_destinations([output, journal_path], data, [truth, options.get("detections"), *files_of(recipe)])
    journal = Journal(journal_path, _study(bench, settings, searched))

    with Workers(functools.partial(_scored, bench), jobs, ray) as workers:
        before = _required(workers, settings, searched)
        space = search_space(settings.recipe, before.stage_ms, overrides or {}, search)
        study = _Study(workers, settings, space, searched, journal)
        with warnings.catch_warnings(action="ignore", category=TrackweaveWarning):  # advice on trials is of no use
            values, hota = study.search(before.figures["HOTA"], trials, seed, progress)
            resumed, errors = study.resumed, list(study.errors)
            values, hota = study.shortened(values, hota, before.figures["HOTA"])
        tuned = study.settings_for(values)
        if output:
            tuned = _write(tuned, recipe, output, f"{settings.recipe.name}, tuned on {Path(data).resolve().name}.")
        judged = _judge(workers, settings, tuned, held_out) if held_out else None
    if errors:
        warnings.warn(f"{len(errors)} trials failed. The first: {errors[0]}", TrackweaveWarning, stacklevel=2)
    old = as_overrides(space, {one.key: one.current for one in space})
    changes = {key: (old[key], value) for key, value in as_overrides(space, values).items()}
    gain = TuningGain(searched, before.figures["HOTA"], hota)
    return Tuning(tuned.recipe, changes, gain, judged, trials, resumed, len(errors))


class _Study:
    """Scores values on the searched sequences. A search that is run again finds its first trials in the journal."""

    def __init__(
        self,
        workers: Workers[VariantTask],
        settings: Settings,
        space: list[Dimension],
        sequences: list[str],
        journal: Journal,
    ) -> None:
        self._workers, self._settings, self._space = workers, settings, space
        self._sequences, self._journal = sequences, journal
        self.resumed = 0
        self.errors: list[str] = []

    def search(self, start: float, trials: int, seed: int, progress: Progress | None) -> tuple[Values, float]:
        """The best values and their HOTA; no values if none beats the `start`."""
        sampler = Sampler(self._space, start, seed)
        for done in range(0, trials, BATCH):
            batch = sampler.ask(min(BATCH, trials - done))
            sampler.tell(self._score(batch))
            if progress:
                progress(done + len(batch), trials)
        return sampler.best

    def shortened(self, values: Values, hota: float, start: float) -> tuple[Values, float]:
        """Put back each parameter whose change brings next to nothing."""
        values = {one.key: values[one.key] for one in self._space if values.get(one.key, one.current) != one.current}
        floor = hota - SHARE_FOR_BREVITY * (hota - start)
        for key in list(values):
            rest = {other: value for other, value in values.items() if other != key}
            [without] = self._score([rest])
            if without is not None and without >= max(floor, hota - WORTH_A_LINE):
                values, hota = rest, without
        return values, hota

    def settings_for(self, values: Values) -> Settings:
        return replace(self._settings, recipe=load_recipe(self._settings.recipe, as_overrides(self._space, values)))

    def _score(self, batch: list[Values]) -> list[float | None]:
        known = [as_overrides(self._space, values) for values in batch]
        self.resumed += sum(map(self._journal.is_earlier, known))
        new = [index for index, overrides in enumerate(known) if self._journal.get(overrides) is None]
        for position, row in run_variants(self._workers, [self._variant(batch[i]) for i in new], self._sequences):
            if row.error is None:
                self._journal.add(known[new[position]], row.figures["HOTA"])
            else:
                self.errors.append(row.error)
        return [self._journal.get(overrides) for overrides in known]

    def _variant(self, values: Values) -> Variant:
        try:
            return Variant("trial", self.settings_for(values))
        except TrackweaveError as error:
            return Variant("trial", None, str(error))


def _scored(bench: Experiment, task: VariantTask) -> Outcome:
    """Only HOTA is needed, and the tracks need not travel back."""
    outcome = bench.outcome(task, hota_only=True)
    return replace(outcome, tracks=outcome.tracks.select(slice(0)))


def _split(names: list[str], hold_out: Iterable[str] | None, seed: int) -> tuple[list[str], list[str]]:
    if hold_out is None:
        chosen = np.random.default_rng(seed).permutation(len(names))[: max(round(len(names) / 3), 1)]
        hold_out = [names[index] for index in chosen]
    held = {hold_out} if isinstance(hold_out, str) else set(hold_out)
    for name in sorted(held - set(names)):
        raise InputError(f"there is no labelled sequence '{name}' to hold out. {nearest(name, names)}")
    if len(held) == len(names):
        raise InputError(
            f"holding out {', '.join(names)} leaves no sequence to search on. Add sequences or, to tune without a "
            "check on new data, pass --hold-out none."
        )
    return [name for name in names if name not in held], [name for name in names if name in held]


def _study(bench: Experiment, settings: Settings, sequences: list[str]) -> str:
    identities = Identities()
    stages = [(spec.to_dict(), identities.of_stage(spec)) for spec in settings.recipe.stages.values()]
    options = {name: value for name, value in vars(settings).items() if name not in ("recipe", "detections")}
    recipe_options = settings.recipe.options.model_dump(exclude={"name", "description"})
    return digest(stages, recipe_options, options, [bench.fingerprint(name, settings) for name in sequences])[:16]


def _required(workers: Workers[VariantTask], settings: Settings, sequences: list[str]) -> Row:
    [(_, row)] = run_variants(workers, [Variant(settings.recipe.name, settings)], sequences)
    if row.error is not None:
        raise InputError(f"recipe '{row.name}' fails on {row.error}")
    return row


def _judge(workers: Workers[VariantTask], original: Settings, tuned: Settings, sequences: list[str]) -> TuningGain:
    before, after = (_required(workers, settings, sequences) for settings in (original, tuned))
    gap = difference(list(after.scores.values()), list(before.scores.values()))
    return TuningGain(sequences, before.figures["HOTA"], after.figures["HOTA"], gap)


def _write(tuned: Settings, base: RecipeSource, output: Path, description: str) -> Settings:
    recipe = load_recipe(tuned.recipe, {"name": output.stem, "description": description})
    write_text(output, to_yaml(as_extension(recipe, base, output.parent)))
    return replace(tuned, recipe=recipe)
