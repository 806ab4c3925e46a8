"""Whether one variant really scores higher than another, judged by resampling the sequences."""

from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from trackweave.evaluation.counts import Score, hota_figures

MIN_SEQUENCES = 6  # with five, even a clean sweep happens by chance more often than one time in twenty
RESAMPLES = 2000
TIE = 0.005  # HOTA points: closer than this prints as the same figure

Verdict = Literal["better", "worse", "unclear", "same", "too few sequences"]


@dataclass(frozen=True)
class Difference:
    """A variant's HOTA minus the baseline's, in points."""

    hota: float
    interval: tuple[float, float] | None
    """The 95% interval, or None with too few sequences."""
    wins: int
    losses: int
    ties: int
    """These count sequences or, where there are several data sets, sets."""

    @property
    def verdict(self) -> Verdict:
        if not (self.wins or self.losses):
            return "same"
        if self.interval is None:
            return "too few sequences"
        low, high = self.interval
        return "better" if low > 0 else "worse" if high < 0 else "unclear"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"verdict": self.verdict}


def difference(
    scores: Sequence[Score],
    baseline: Sequence[Score],
    sets: Sequence[Hashable] | None = None,
    scenes: Sequence[Hashable] | None = None,
) -> Difference:
    """Compare two variants' scores on the same sequences.

    `sets` names each sequence's data set, and the difference is then the mean of theirs. Sequences with the same
    entry in `scenes`, such as one video with two detectors, are one piece of evidence and are drawn together.
    """
    counts = np.array([[score.counts.hota for score in side] for side in (scores, baseline)])
    set_of, scene_of = _numbers(sets or [0] * len(scores)), _numbers(scenes or range(len(scores)))
    in_set = [np.flatnonzero(set_of == number) for number in range(set_of.max() + 1)]
    by_set = np.array([_gap(counts[:, own].sum(axis=1)) for own in in_set])
    each = by_set if len(by_set) > 1 else _gap(counts)
    wins, losses = int((each > TIE).sum()), int((each < -TIE).sum())
    interval = _interval(counts, in_set, scene_of) if scene_of.max() + 1 >= MIN_SEQUENCES else None
    return Difference(float(by_set.mean()), interval, wins, losses, len(each) - wins - losses)


def _numbers(groups: Sequence[Hashable]) -> np.ndarray:
    """Each sequence's group, counted from 0 in the order in which they appear."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(group, len(numbers)) for group in groups])


def _gap(counts: np.ndarray) -> np.ndarray:
    variant, baseline = hota_figures(counts)["HOTA"]
    return variant - baseline


def _interval(counts: np.ndarray, in_set: list[np.ndarray], scene_of: np.ndarray) -> tuple[float, float]:
    """Both variants get the same draws of sequences, and each draw is scored as the whole data is.

    A set can be missing from a draw, so one of few sequences widens the interval.
    """
    from scipy.special import ndtr, stdtrit

    size = int(scene_of.max()) + 1
    draws = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), RESAMPLES)[:, scene_of]
    totals = sum(_gap(np.einsum("rs,vs...->vr...", draws[:, own], counts[:, own], optimize=True)) for own in in_set)
    gaps = totals / sum(draws[:, own].any(axis=1) for own in in_set)
    # Plain percentiles are too narrow for a few sequences, so they move out as Student's t does from the normal.
    tail = ndtr(np.sqrt(size / (size - 1)) * stdtrit(size - 1, 0.025))
    low, high = np.quantile(gaps, [tail, 1 - tail])
    return float(low), float(high)
