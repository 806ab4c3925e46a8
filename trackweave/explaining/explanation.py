"""What `explain` returns, and how it reads as text."""

import textwrap
from dataclasses import asdict, dataclass, field
from typing import Any

from trackweave.core.runtime.trace import Candidate, Decision

WIDTH = 110


@dataclass(frozen=True)
class Explanation:
    """Why a track fared as it did in one frame. Print it, or read its fields."""

    sequence: str
    frame: int
    id: int
    summary: str
    setting: str | None = None
    """The setting that decided, as `--set` takes it."""
    reported: bool = False
    """Whether the result has a row for this id in this frame."""
    decisions: list[Decision] = field(default_factory=list)
    learned: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What each stage had estimated from the stream by this frame."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        lines = textwrap.wrap(f"{self.sequence}, frame {self.frame}, id {self.id}: {self.summary}", WIDTH)
        lines += [f"Decided by: {self.setting}"] if self.setting else []
        indent = max((len(decision.stage) for decision in self.decisions), default=0) + 2
        for decision in self.decisions:
            text = decision.text + (f" [{decision.setting}]" if decision.setting and not decision.candidates else "")
            lines += ["", *textwrap.wrap(decision.stage.ljust(indent) + text, WIDTH, subsequent_indent=" " * indent)]
            lines += [" " * indent + line for line in _table(decision.candidates)]
        for stage, learned in self.learned.items():
            lines += ["", f"{stage} has learned:", *(f"  {name}: {value}" for name, value in learned.items())]
        return "\n".join(lines)


def _table(candidates: list[Candidate]) -> list[str]:
    if not candidates:
        return []
    rows = [["track", "detection", "score", *candidates[0].terms, "total"]]
    outcomes = ["outcome"]
    for pair in candidates:
        numbers = ["-" if value is None else f"{value:.3f}" for value in (*pair.terms.values(), pair.total)]
        rows.append([str(pair.track or "no id"), str(pair.detection), f"{pair.score:.2f}", *numbers])
        outcomes.append(pair.outcome + (f" [{pair.setting}]" if pair.setting and not pair.matched else ""))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([*map(str.rjust, row, widths), outcome]) for row, outcome in zip(rows, outcomes, strict=True)]
