"""Asking Optuna what to try next. The answer depends only on the seed and the trials so far."""

import warnings
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from trackweave.core.errors import MissingExtraError
from trackweave.evaluation.tuning.space import Dimension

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
    """Optuna sees a choice as its index, so that any value can be one."""

    def __init__(self, space: list[Dimension], seed: int) -> None:
        self._optuna, self._space = require_optuna(), space
        self._distributions = {one.key: self._distribution(one) for one in space}
        self._asked: list[Any] = []
        verbosity = self._optuna.logging.get_verbosity()
        self._optuna.logging.set_verbosity(self._optuna.logging.WARNING)
        with warnings.catch_warnings(action="ignore", category=self._optuna.exceptions.ExperimentalWarning):
            sampler = self._optuna.samplers.TPESampler(
                seed=int(np.random.default_rng(seed).integers(2**31)),
                n_startup_trials=RANDOM_TRIALS,
                multivariate=True,
                constant_liar=True,
            )
        self._study = self._optuna.create_study(direction="maximize", sampler=sampler)
        self._optuna.logging.set_verbosity(verbosity)

    def start_from(self, hota: float) -> None:
        """Tell the sampler how the recipe's own values score, so that it looks near them."""
        position = {one.key: _nearest_to_current(one) for one in self._space}
        trial = self._optuna.trial.create_trial(params=position, distributions=self._distributions, value=hota)
        self._study.add_trial(trial)

    def ask(self, count: int) -> list[Values]:
        self._asked = [self._study.ask(self._distributions) for _ in range(count)]
        return [self._values(trial.params) for trial in self._asked]

    def tell(self, scores: list[float | None]) -> None:
        """A trial that failed counts as 0, which steers the search away from it."""
        verbosity = self._optuna.logging.get_verbosity()
        self._optuna.logging.set_verbosity(self._optuna.logging.WARNING)
        for trial, hota in zip(self._asked, scores, strict=True):
            self._study.tell(trial, hota or 0.0)
        self._optuna.logging.set_verbosity(verbosity)

    def _distribution(self, dimension: Dimension) -> Any:
        kinds, limits = self._optuna.distributions, dimension.range or []
        if isinstance(limits, list):
            return kinds.CategoricalDistribution(range(len(limits)))
        low, high = limits
        return (kinds.IntDistribution if dimension.whole else kinds.FloatDistribution)(
            low, high, log=0 < LOG_SCALE_FROM * low <= high
        )

    def _values(self, position: Mapping[str, Any]) -> Values:
        return {
            one.key: one.range[position[one.key]] if isinstance(one.range, list) else one.rounded(position[one.key])
            for one in self._space
        }


def _nearest_to_current(dimension: Dimension) -> Any:
    limits, current = dimension.range or [], dimension.current
    if isinstance(limits, list):
        return limits.index(current) if current in limits else 0
    return min(max(current, limits[0]), limits[1]) if isinstance(current, int | float) else limits[1]
