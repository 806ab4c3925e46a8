import pytest

from tests.evaluation.test_bootstrap import scores
from trackweave.evaluation.bootstrap import Difference
from trackweave.evaluation.comparison import Comparison, Outcome, Row
from trackweave.evaluation.headline import headline

BETTER, WORSE = Difference(1, (0.5, 2), 6, 0, 0), Difference(-1, (-2, -0.5), 0, 6, 0)
UNCLEAR, FEW, SAME = Difference(3, (-1, 5), 4, 2, 0), Difference(9, None, 2, 0, 0), Difference(0, (0, 0), 0, 0, 6)


def row(name, gap=None, **sets):
    [score] = scores([0.5 + (gap.hota / 100 if gap else 0)])
    parts = {key: row(name, one) for key, one in sets.items()}
    return Row(name, None, {"tank": Outcome(None, 1, {}, score=score)}, difference=gap, sets=parts)


@pytest.mark.parametrize(
    ("gaps", "claim"),
    [
        ([BETTER], "a is better than base"),
        ([WORSE], "a is worse than base"),
        ([UNCLEAR], "No clear difference between a and base"),
        ([FEW], "Too few sequences to tell whether a is better or worse than base"),
        ([SAME], "a scores the same as base"),
        ([UNCLEAR, BETTER], "b is better than base"),
        ([UNCLEAR, WORSE], "No variant is clearly better than base"),
        ([WORSE, WORSE], "Every other variant is worse than base"),
    ],
)
def test_the_claim_follows_the_verdicts(gaps, claim):
    rows = [row("base"), *(row(name, gap) for name, gap in zip("ab", gaps, strict=False))]
    assert headline(Comparison(rows, [])).claim == claim


@pytest.mark.parametrize(
    ("night", "ending"),
    [
        (BETTER, ""),
        (WORSE, ", but it is worse on night"),
        (Difference(-1, None, 0, 1, 0), ", but it scores lower on night"),
    ],
)
def test_a_mean_does_not_hide_a_set_that_loses(night, ending):
    rows = [row("base", day=None, night=None), row("a", BETTER, day=UNCLEAR, night=night)]
    assert headline(Comparison(rows, [])).claim == f"a is better than base on average over 2 sets{ending}"
