import numpy as np
import pytest

from trackweave.evaluation.bootstrap import difference
from trackweave.evaluation.counts import Counts, Score, combine


def scores(qualities, boxes=1000):
    """A sequence for each quality, whose HOTA is that quality in per cent."""
    columns = [[q, 1 - q, 0, q * q, q * q, q * q, q] for q in qualities]
    return [Score({"all": Counts(boxes * np.tile(np.array(column)[:, None], 19))}) for column in columns]


def test_a_small_steady_gain_is_told_from_large_differences_between_sequences():
    base = np.linspace(0.3, 0.9, 8)
    found = difference(scores(base + 0.01), scores(base))
    assert (found.verdict, found.wins, found.losses) == ("better", 8, 0)
    assert found.hota == pytest.approx(combine(scores(base + 0.01)).hota - combine(scores(base)).hota)
    assert 0.8 < found.interval[0] < found.hota < found.interval[1] < 1.1
    assert difference(scores(base), scores(base + 0.01)).verdict == "worse"


def test_a_gain_on_one_sequence_is_unclear():
    assert difference(scores([0.9] + [0.6] * 6), scores([0.6] * 7)).verdict == "unclear"


def test_five_sequences_are_too_few_even_for_a_clean_sweep():
    found = difference(scores([0.9] * 5), scores([0.5] * 5))
    assert (found.verdict, found.interval, found.wins) == ("too few sequences", None, 5)


def test_equal_scores_are_the_same():
    assert difference(scores([0.5, 0.7]), scores([0.5, 0.7])).verdict == "same"


def test_chance_is_rarely_called_a_difference():
    random = np.random.default_rng(0)
    base = random.uniform(0.4, 0.8, (80, 7))
    noisy = base[None] + random.normal(0, 0.02, (2, *base.shape))
    verdicts = [difference(scores(one), scores(other)).verdict for one, other in zip(*noisy, strict=True)]
    assert verdicts.count("unclear") >= 0.9 * len(verdicts)
