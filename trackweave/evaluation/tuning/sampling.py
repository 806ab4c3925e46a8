"""Asking Optuna what to try next. The answer depends only on the seed and the trials so far."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from trackweave.core.errors import MissingExtraError
from trackweave.evaluation.tuning.space import Dimension

CHANGES = 3  # parameters that a trial changes, on average
RANDOM_TRIALS = 8
LOG_SCALE_FROM = 10  # the ratio of a range's ends

Values = dict[str, Any]


def require_optuna() -> ModuleType:
    try:
        import optuna
    except ImportError as error:
        raise MissingExtraError("Tuning", "tune") from error
    return optuna


@dataclass(frozen=True, eq=False)
class Trial:
    values: Values
    """Those that the search has chosen; the others are the recipe's."""
    position: dict[str, Any]
    """Every parameter, as Optuna sees it: a choice is its index, so that any value can be one."""
    changed: tuple[str, ...] = ()
    """The keys in which it differs from the trial that it started from."""
    ticket: Any = None
    """Optuna's own trial."""


class Sampler:
    """Each trial starts from the best so far, and changes a few parameters.

    A recipe is usually good already, and changing all of them at once loses that start. Changes that helped in
    another trial come first, and Optuna's TPE chooses the rest.
    """

    def __init__(self, space: list[Dimension], start: float, seed: int, stream: int) -> None:
        self._optuna, self._space, self._random = require_optuna(), space, np.random.default_rng([seed, stream])
        self._distributions = {one.key: self._distribution(one) for one in space}
        self.best, self.best_hota = Trial({}, {one.key: _nearest_to_current(one) for one in space}), start
        self._start, self._asked = start, list[Trial]()
        self._promising: list[tuple[float, Trial]] = []  # each with what it gained, the most last
        with self._quiet():
            seed = int(self._random.integers(2**31))
            sampler = self._optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS, multivariate=False)
            self._study = self._optuna.create_study(direction="maximize", sampler=sampler)
        self._add(self.best, start)

    def ask(self, count: int) -> list[Trial]:
        """Until it is told a score, a sampler draws at random around the recipe."""
        self._asked = [self._next(may_combine=index % 4 < 3) for index in range(count)]
        return self._asked

    def tell(self, trials: list[Trial], scores: list[float | None]) -> None:
        """Trials that it did not ask for started from the recipe. A failure counts as 0, which steers away from it."""
        before = self.best_hota
        for trial, score in zip(trials, scores, strict=True):
            hota, is_own = score or 0.0, trial in self._asked
            if is_own:
                with self._quiet():
                    self._study.tell(trial.ticket, hota)
            else:
                self._add(trial, hota)
            if (gain := hota - (before if is_own else self._start)) > 0:
                self._promising.append((gain, trial))
            if hota > self.best_hota:
                self.best, self.best_hota = trial, hota
        self._promising.sort(key=lambda entry: entry[0])

    def _next(self, may_combine: bool) -> Trial:
        while may_combine and self._promising:
            _, other = self._promising.pop()
            if keys := [key for key in other.changed if other.position[key] != self.best.position[key]]:
                return self._trial(keys, self.best.position | {key: other.position[key] for key in keys})
        count = 1 + self._random.poisson(CHANGES - 1)
        keys = [self._space[index].key for index in sorted(self._random.permutation(len(self._space))[:count])]
        return self._trial(keys, {key: place for key, place in self.best.position.items() if key not in keys})

    def _trial(self, keys: list[str], fixed: dict[str, Any]) -> Trial:
        self._study.enqueue_trial(fixed)
        ticket = self._study.ask(self._distributions)
        values = {one.key: _value(one, ticket.params[one.key]) for one in self._space if one.key in keys}
        return Trial(self.best.values | values, ticket.params, tuple(keys), ticket)

    def _add(self, trial: Trial, hota: float) -> None:
        create = self._optuna.trial.create_trial
        self._study.add_trial(create(params=trial.position, distributions=self._distributions, value=hota))

    @contextmanager
    def _quiet(self) -> Iterator[None]:
        logging = self._optuna.logging
        verbosity = logging.get_verbosity()
        logging.set_verbosity(logging.WARNING)
        try:
            yield
        finally:
            logging.set_verbosity(verbosity)

    def _distribution(self, dimension: Dimension) -> Any:
        kinds, limits = self._optuna.distributions, dimension.range or []
        if isinstance(limits, list):
            return kinds.CategoricalDistribution(range(len(limits)))
        low, high = limits
        return (kinds.IntDistribution if dimension.whole else kinds.FloatDistribution)(
            low, high, log=0 < LOG_SCALE_FROM * low <= high
        )


def _value(dimension: Dimension, position: Any) -> Any:
    return dimension.range[position] if isinstance(dimension.range, list) else dimension.rounded(position)


def _nearest_to_current(dimension: Dimension) -> Any:
    limits, current = dimension.range or [], dimension.current
    if isinstance(limits, list):
        return limits.index(current) if current in limits else 0
    return min(max(current, limits[0]), limits[1]) if isinstance(current, int | float) else limits[1]
