"""Running the searches of one `tune`: the final one, and beside it one for each fold."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import fmean

from trackweave.core.errors import InputError, TrackweaveError
from trackweave.core.recipe.resolve import load_recipe
from trackweave.evaluation.compare import Progress, run_variants
from trackweave.evaluation.comparison import Row
from trackweave.evaluation.counts import Score, combine
from trackweave.evaluation.experiment import Experiment, VariantTask
from trackweave.evaluation.tuning.journal import Journal, key_of
from trackweave.evaluation.tuning.sampling import Sampler, Values
from trackweave.evaluation.tuning.space import Dimension, as_overrides
from trackweave.evaluation.variants import Variant
from trackweave.running.cache.keys import digest, stage_digest
from trackweave.running.settings import Settings
from trackweave.running.workers import Workers

BATCH = 8  # trials that are proposed together, however many workers there are, so that their number changes nothing
SHARED = 4  # of a batch, those that are drawn without a look at any score
WORTH_A_LINE = 0.03  # HOTA points that a change must bring to stay in the recipe
SHARE_FOR_BREVITY = 0.1  # the most of the gain that is given up for a shorter recipe


@dataclass(frozen=True)
class Scope:
    """The sequences that one search sees."""

    sequences: list[str]
    start: float
    """Their HOTA with the recipe as it is."""
    digest: str
    """Of these sequences, the recipe and the code."""


class Study:
    """Scores values on some sequences. A search that is run again finds its first trials in the journal."""

    def __init__(
        self,
        experiment: Experiment,
        workers: Workers[VariantTask],
        settings: Settings,
        space: list[Dimension],
        journal: Journal,
    ) -> None:
        self._experiment, self._workers, self._settings = experiment, workers, settings
        self._space, self._journal = space, journal
        self._fingerprints: dict[str, str] = {}
        self.resumed = 0
        self.errors: list[str] = []
        """Both are of the final search's trials."""

    def scope(self, sequences: list[str], before: Mapping[str, Score]) -> Scope:
        settings = self._settings
        stages = [(spec.to_dict(), stage_digest(spec)) for spec in settings.recipe.stages.values()]
        options = {name: value for name, value in vars(settings).items() if name not in ("recipe", "detections")}
        recipe_options = settings.recipe.options.model_dump(exclude={"name", "description"})
        for key in set(sequences) - self._fingerprints.keys():
            self._fingerprints[key] = self._experiment.fingerprint(key, settings)
        data = [[self._fingerprints[key] for key in keys] for keys in by_set(self._experiment, sequences).values()]
        start = mean_hota(self._experiment, before, sequences)
        return Scope(sequences, start, digest(stages, recipe_options, options, *data)[:16])

    def search(
        self, final: Scope, folds: list[Scope], trials: int, seed: int, progress: Progress | None
    ) -> list[tuple[Values, float]]:
        """The best values and their HOTA, for the final search and then each fold; no values if none beats the start.

        A trial that was proposed after a look at a sequence's score would carry that knowledge into the fold that
        holds it out. So folds share only the trials that no score has shaped, and each builds on those by itself.
        """
        scopes, blind = [final, *folds], Sampler(self._space, 0.0, seed, stream=0)
        samplers = [Sampler(self._space, scope.start, seed, stream=1) for scope in scopes]
        for done in range(0, trials, BATCH):
            size = min(BATCH, trials - done)
            shared, own = blind.ask(min(size, SHARED)), max(size - SHARED, 0)
            # Together, the folds' own trials track about as many frames as the final search's.
            counts = [own, *[min(own, max(own // max(len(folds) - 1, 1), 1))] * len(folds)]
            batches = [shared + sampler.ask(count) for sampler, count in zip(samplers, counts, strict=True)]
            self.resumed += sum(self._journal.is_earlier(final.digest, self._known(one.values)) for one in batches[0])
            wanted = [(scope, one.values) for scope, batch in zip(scopes, batches, strict=True) for one in batch]
            errors = self._run(wanted)
            self.errors += filter(None, (errors.get(key_of(one.values)) for one in batches[0]))
            for scope, sampler, batch in zip(scopes, samplers, batches, strict=True):
                sampler.tell(batch, [self._hota(scope, one.values) for one in batch])
            if progress:
                progress(done + size, trials)
        return [(self._changed(sampler.best.values), sampler.best_hota) for sampler in samplers]

    def shortened(self, scope: Scope, values: Values, hota: float) -> Values:
        """Put back each parameter whose change brings next to nothing."""
        floor = hota - SHARE_FOR_BREVITY * (hota - scope.start)
        for key in list(values):
            rest = {other: value for other, value in values.items() if other != key}
            self._run([(scope, rest)])
            if (without := self._hota(scope, rest)) is not None and without >= max(floor, hota - WORTH_A_LINE):
                values, hota = rest, without
        return values

    def settings_for(self, values: Values) -> Settings:
        return replace(self._settings, recipe=load_recipe(self._settings.recipe, self._known(values)))

    def _run(self, wanted: list[tuple[Scope, Values]]) -> dict[str, str]:
        """Bring the journal up to date, tracking each sequence once for equal values. Return the errors, by values."""
        groups: dict[str, tuple[Values, list[Scope]]] = {}
        for scope, values in wanted:
            if self._hota(scope, values) is None:
                groups.setdefault(key_of(values), (values, []))[1].append(scope)
        runs = [
            (self._variant(values), list(dict.fromkeys(key for scope in scopes for key in scope.sequences)))
            for values, scopes in groups.values()
        ]
        errors, listed = {}, list(groups.values())
        for index, row in run_variants(self._workers, runs):
            values, scopes = listed[index]
            if row.error is not None:
                errors[key_of(values)] = row.error
                continue
            for scope in scopes:
                hota = mean_hota(self._experiment, row.scores, scope.sequences)
                self._journal.add(scope.digest, self._known(values), hota)
        return errors

    def _hota(self, scope: Scope, values: Values) -> float | None:
        return self._journal.get(scope.digest, self._known(values))

    def _known(self, values: Values) -> Values:
        return as_overrides(self._space, values)

    def _changed(self, values: Values) -> Values:
        return {one.key: values[one.key] for one in self._space if values.get(one.key, one.current) != one.current}

    def _variant(self, values: Values) -> Variant:
        try:
            return Variant("trial", self.settings_for(values))
        except TrackweaveError as error:
            return Variant("trial", None, str(error))


def by_set(experiment: Experiment, sequences: list[str]) -> dict[str, list[str]]:
    sets: dict[str, list[str]] = {}
    for key in sequences:
        sets.setdefault(experiment.set_of[key], []).append(key)
    return sets


def mean_hota(experiment: Experiment, scores: Mapping[str, Score], sequences: list[str]) -> float:
    """As in `compare`, every set weighs the same."""
    return fmean(combine(scores[key] for key in keys).hota for keys in by_set(experiment, sequences).values())


def run_all(workers: Workers[VariantTask], runs: list[tuple[Settings, list[str]]]) -> list[Row]:
    """Runs that must not fail."""
    rows = dict(run_variants(workers, [(Variant(settings.recipe.name, settings), keys) for settings, keys in runs]))
    for row in rows.values():
        if row.error is not None:
            raise InputError(f"recipe '{row.name}' fails on {row.error}")
    return [rows[index] for index in range(len(runs))]
