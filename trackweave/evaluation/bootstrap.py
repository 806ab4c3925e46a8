"""Whether one variant really scores higher than another, judged by resampling the sequences."""

from collections.abc import Sequence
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


def difference(scores: Sequence[Score], baseline: Sequence[Score]) -> Difference:
    """Compare two variants' scores on the same sequences."""
    counts = np.array([[score.counts.hota for score in side] for side in (scores, baseline)])
    each = _gap(counts)
    wins, losses = int((each > TIE).sum()), int((each < -TIE).sum())
    interval = _interval(counts) if len(each) >= MIN_SEQUENCES else None
    return Difference(float(_gap(counts.sum(axis=1))), interval, wins, losses, len(each) - wins - losses)


def _gap(counts: np.ndarray) -> np.ndarray:
    variant, baseline = hota_figures(counts)["HOTA"]
    return variant - baseline


def _interval(counts: np.ndarray) -> tuple[float, float]:
    """Both variants get the same draws of sequences, and each draw is scored as a data set of its own."""
    from scipy.special import ndtr, stdtrit

    size = counts.shape[1]
    draws = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), RESAMPLES)
    gaps = _gap(np.einsum("rs,vs...->vr...", draws, counts, optimize=True))
    # Plain percentiles are too narrow for a few sequences, so they move out as Student's t does from the normal.
    tail = ndtr(np.sqrt(size / (size - 1)) * stdtrit(size - 1, 0.025))
    low, high = np.quantile(gaps, [tail, 1 - tail])
    return float(low), float(high)
