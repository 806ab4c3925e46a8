"""What a comparison shows, in a sentence that claims no more than the verdicts do."""

from typing import NamedTuple

from trackweave.evaluation.bootstrap import MIN_SEQUENCES, TIE
from trackweave.evaluation.comparison import Comparison, Miscount, Row


class Headline(NamedTuple):
    claim: str
    evidence: str = ""
    subject: Row | None = None
    """The variant that it is about, unless that is the baseline."""


def headline(comparison: Comparison) -> Headline:
    return counting_headline(comparison) or tracking_headline(comparison)


def counting_headline(comparison: Comparison) -> Headline | None:
    errors = {row.name: row.miscount for row in comparison.by_counting_error if row.miscount}
    if len(errors) < 2:
        return None
    (best, second, *_), (error, next_error, *_) = comparison.by_counting_error, errors.values()
    if error.off == next_error.off:
        return Headline(f"{best.name} and {second.name} count equally well", f"Each is off by {error.off}.")
    pairs = [[Miscount.of(row.outcomes[key].counts.values()) for row in (best, second)] for key in best.outcomes]
    gaps = [one.off - other.off for one, other in pairs if one and other]
    evidence = (
        f"It is off by {error.off} where {error.true} are true, and the next, {second.name}, by {next_error.off}."
    )
    if len(gaps) > 1:
        closer, further = sum(gap < 0 for gap in gaps), sum(gap > 0 for gap in gaps)
        evidence += f" It is closer on {closer} of {len(gaps)} sequences, and further off on {further}."
    return Headline(f"{best.name} has the least counting error", f"{evidence} A small lead may be chance.")


def tracking_headline(comparison: Comparison) -> Headline:
    if (baseline := comparison.baseline) is None:
        return Headline("Every variant failed" + " on some set" * comparison.has_several_sets)
    others = [row for row in comparison.rows if row.error is None and row is not baseline]
    if not baseline.figures:
        return Headline("Where the variants disagree" if others else baseline.name)
    sets = sum(bool(part.figures) for part in baseline.sets.values())
    average = f" on average over {sets} sets" * (sets > 1)
    if not others:
        return Headline(f"{baseline.name} scores {baseline.figures['HOTA']:.2f} HOTA{average}")

    verdicts = {row.name: row.difference.verdict for row in others if row.difference}
    row = max(
        others, key=lambda one: (verdicts[one.name] == "better", verdicts[one.name] != "worse", one.figures["HOTA"])
    )
    assert row.difference is not None
    verdict, alike = row.difference.verdict, len(set(verdicts.values())) == 1
    if verdict == "better":
        claim = f"{row.name} is better than {baseline.name}{average}{_exception(row)}"
    elif verdict == "too few sequences":
        claim = f"Too few sequences to tell whether {row.name} is better or worse than {baseline.name}"
    elif len(others) == 1 or (alike and verdict != "unclear"):
        subject = row.name if len(others) == 1 else "Every other variant"
        claim = {
            "worse": f"{subject} is worse than {baseline.name}{average}",
            "same": f"{subject} scores the same as {baseline.name}",
            "unclear": f"No clear difference between {row.name} and {baseline.name}{average}",
        }[verdict]
    else:
        claim = f"No variant is clearly better than {baseline.name}{average}"
    return Headline(claim, _evidence(row, len(others), sets), row)


def _exception(row: Row) -> str:
    """A mean must not hide a set on which the variant loses."""
    gap = row.sets[row.worst_set].difference if row.worst_set and len(row.sets) > 1 else None
    if gap is None or gap.hota >= -TIE:
        return ""
    return f", but it {'is worse' if gap.verdict == 'worse' else 'scores lower'} on {row.worst_set}"


def _evidence(row: Row, rivals: int, sets: int) -> str:
    gap = row.difference
    assert gap is not None
    if gap.verdict == "same":
        return ""
    total = gap.wins + gap.losses + gap.ties
    units = f"{total} {'set' if sets > 1 else 'sequence'}{'s' * (total > 1)}"
    sentences = [f"Against the baseline, {row.name} scores {gap.hota:+.2f} HOTA and wins on {gap.wins} of {units}."]
    if gap.interval:
        reading = "that may be chance" if gap.verdict == "unclear" else "chance is an unlikely explanation"
        low, high = gap.interval
        sentences.append(f"The 95% interval is {low:+.2f} to {high:+.2f}, so {reading}.")
    else:
        sentences.append(f"It takes {MIN_SEQUENCES} different sequences to tell a real difference from chance.")
    if sets > 1 and row.worst_set and (worst := row.sets[row.worst_set].difference):
        sentences.append(f"Its worst case is {worst.hota:+.2f}, on {row.worst_set}.")
    if rivals > 1 and gap.hota > 0:
        sentences.append(f"As the pick of {rivals}, it may do less well on other data.")
    return " ".join(sentences)
