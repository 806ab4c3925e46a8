"""How well an embedder tells the objects of one video apart, learned without labels."""

from functools import cache

import numpy as np
from scipy.optimize import isotonic_regression

SAME, DIFFERENT = 0, 1
SHARES = (0.35, 0.85)  # of a box: comparisons that rest on little are learned apart from those that rest on much
LOG_DISTANCES = np.linspace(np.log(1e-3), np.log(2), 200)
BLUR = 0.25  # of the spread of the distances
CHANCE, CONVINCING = 0.75, 0.9  # shares of the pairs in which an object is nearer to itself than to a stranger
MARGIN = 0.25  # over the root of the number of samples, since few fall in order by chance
FEWEST = 4.0  # samples of each kind
UNSEEN = 0.3  # samples that each kind is taken to have at any distance, so that few samples give weak evidence
MOST_SAMPLES = 500.0  # older ones fade


class Separation:
    """The log of the likelihood ratio "one object" to "two objects", as a function of their cosine.

    It is the ratio of two histograms, made monotonic, and 0 everywhere unless they lie well apart. All that it knows is
    in `state`, a dict of arrays that a stage can save.
    """

    def __init__(self, state: dict[str, np.ndarray] | None = None) -> None:
        self.state = {} if state is None else state
        if "histograms" not in self.state:
            self.state["histograms"] = np.zeros((len(SHARES), 2, len(LOG_DISTANCES)))
            self.state["ratios"] = np.zeros((len(SHARES), len(LOG_DISTANCES)))

    @property
    def separates(self) -> bool:
        return bool(self.state["ratios"].any())

    @property
    def has_strangers(self) -> bool:
        """Whether two objects have ever been compared."""
        return bool(self.state["histograms"][:, DIFFERENT].any())

    def add(self, kind: int, cosines: np.ndarray, shares: np.ndarray, weights: np.ndarray | float = 1.0) -> None:
        """Count what `compare_parts` gave for pairs of this kind. Give a pair that says nothing new less weight."""
        bins = LOG_DISTANCES[:-1].searchsorted(_log_distances(cosines))
        for histograms, share in zip(self.state["histograms"], _memberships(shares), strict=True):
            histograms[kind] += np.bincount(bins, weights * share, len(LOG_DISTANCES))

    def fit(self) -> None:
        """Bring the ratios up to date with what has been added."""
        for histograms, ratios in zip(self.state["histograms"], self.state["ratios"], strict=True):
            histograms /= np.maximum(histograms.sum(axis=1, keepdims=True) / MOST_SAMPLES, 1)
            ratios[:] = _log_ratios(histograms)

    def evidence(self, cosines: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """In nats: above 0 speaks for one object, below 0 for two."""
        distances, (partly, wholly) = _log_distances(cosines), _memberships(shares)
        low, high = (np.interp(distances, LOG_DISTANCES, ratios) for ratios in self.state["ratios"])
        return partly * low + wholly * high

    def summary(self) -> dict[str, float]:
        """Of the objects that were well in view."""
        histograms, ratios = self.state["histograms"][-1], self.state["ratios"][-1]
        if histograms.sum(axis=1).min() < FEWEST:
            return {}
        same, different = (np.exp(LOG_DISTANCES[row.cumsum().searchsorted(row.sum() / 2)]) for row in histograms)
        figures = {
            "usual distance of an object from itself": same,
            "usual distance between two objects": different,
            "share of pairs in the right order": _share_in_order(histograms),
            "strongest evidence for one object, in nats": ratios.max(),
            "strongest evidence for two, in nats": 0 - ratios.min(),
        }
        return {name: float(f"{value:.3g}") for name, value in figures.items()}


def _log_distances(cosines: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(1 - cosines, 1e-9))


def _memberships(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    wholly = np.interp(shares, SHARES, (0, 1))
    return np.minimum(shares / SHARES[0], 1 - wholly), wholly


def _share_in_order(histograms: np.ndarray) -> float:
    same, different = histograms / histograms.sum(axis=1, keepdims=True)
    return float(different @ (same.cumsum() - same / 2))


@cache
def _gaps() -> np.ndarray:
    return np.abs(LOG_DISTANCES[:, None] - LOG_DISTANCES)


def _log_ratios(histograms: np.ndarray) -> np.ndarray | float:
    counts = histograms.sum(axis=1, keepdims=True)
    if counts.min() < FEWEST:
        return 0.0
    margin = MARGIN / np.sqrt(counts.min())
    trust = np.interp(_share_in_order(histograms) - margin, (CHANCE, CONVINCING), (0, 1))
    if not trust:
        return 0.0
    shares = histograms / counts
    spread = np.sqrt((shares * (LOG_DISTANCES - (shares @ LOG_DISTANCES)[:, None]) ** 2).sum(axis=1)).mean()
    same, different = shares @ np.exp(-_gaps() / (BLUR * spread + _gaps()[0, 1]))
    both = same + different
    is_same = isotonic_regression(same / both, weights=both, increasing=False).x
    floor = UNSEEN / counts[:, 0]
    return trust * (np.log(is_same + floor[SAME]) - np.log(1 - is_same + floor[DIFFERENT]))
