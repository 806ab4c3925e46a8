"""Asking Optuna what to try next. The answer depends only on the seed and the trials so far."""

from collections.abc import Iterator
from contextlib import contextmanager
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


class Sampler:
    """Each trial starts from the best so far, and lets Optuna's TPE choose a few of the parameters anew.

    A recipe is usually good already, and changing all of them at once loses that start. Optuna sees a choice as
    its index, so that any value can be one.
    """

    def __init__(self, space: list[Dimension], start: float, seed: int) -> None:
        self._optuna, self._space, self._random = require_optuna(), space, np.random.default_rng(seed)
        self._distributions = {one.key: self._distribution(one) for one in space}
        self._asked: list[tuple[Any, Values]] = []
        self.best: tuple[Values, float] = {}, start
        """The values that differ from the recipe's, and their HOTA."""
        self._position = {one.key: _nearest_to_current(one) for one in space}
        with self._quiet():
            seed = int(self._random.integers(2**31))
            sampler = self._optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS, multivariate=False)
            self._study = self._optuna.create_study(direction="maximize", sampler=sampler)
        trial = self._optuna.trial.create_trial(params=self._position, distributions=self._distributions, value=start)
        self._study.add_trial(trial)

    def ask(self, count: int) -> list[Values]:
        self._asked = [self._next() for _ in range(count)]
        return [values for _, values in self._asked]

    def tell(self, scores: list[float | None]) -> None:
        """A trial that failed counts as 0, which steers the search away from it."""
        for (trial, values), hota in zip(self._asked, scores, strict=True):
            with self._quiet():
                self._study.tell(trial, hota or 0.0)
            if hota and hota > self.best[1]:
                self.best, self._position = (values, hota), trial.params

    def _next(self) -> tuple[Any, Values]:
        count = 1 + self._random.poisson(CHANGES - 1)
        free = [self._space[index] for index in sorted(self._random.permutation(len(self._space))[:count])]
        self._study.enqueue_trial({one.key: self._position[one.key] for one in self._space if one not in free})
        trial = self._study.ask(self._distributions)
        return trial, self.best[0] | {one.key: _value(one, trial.params[one.key]) for one in free}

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
