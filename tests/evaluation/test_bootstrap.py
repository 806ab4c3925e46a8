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


def test_every_set_weighs_the_same():
    large, sets = scores([0.5] * 6, boxes=100_000), ["large"] * 6 + ["small"] * 2
    found = difference(large + scores([0.4] * 2), large + scores([0.6] * 2), sets)
    assert found.hota == pytest.approx(-10) and (found.wins, found.losses, found.ties) == (0, 1, 1)


def test_a_set_of_one_sequence_cannot_carry_the_verdict():
    assert difference(scores([0.9] + [0.6] * 6), scores([0.6] * 7), ["one"] + ["six"] * 6).verdict == "unclear"


def test_the_same_scenes_in_two_sets_are_not_twice_the_evidence():
    better, base, sets = scores([0.9] * 6), scores([0.5] * 6), "aaabbb"
    assert difference(better, base, sets).verdict == "better"
    assert difference(better, base, sets, "xyzxyz").verdict == "too few sequences"


def test_chance_is_rarely_called_a_difference_between_means_of_sets():
    random = np.random.default_rng(0)
    noisy = random.uniform(0.4, 0.8, (80, 10)) + random.normal(0, 0.02, (2, 80, 10))
    found = [difference(scores(one), scores(other), "aabbbccccc") for one, other in zip(*noisy, strict=True)]
    assert sum(one.verdict == "unclear" for one in found) >= 0.9 * len(found)
