"""What `tune` found."""

import json
from dataclasses import dataclass
from typing import Any

from trackweave.core.recipe.resolve import Recipe
from trackweave.evaluation.bootstrap import MIN_SEQUENCES, Difference

_VERDICTS = {
    "better": "The gain on the held-out sequences is unlikely to be chance.",
    "worse": "The tuned recipe is worse on the held-out sequences. Keep the original.",
    "unclear": "The difference on the held-out sequences may be chance.",
    "same": "Tuning made no difference on the held-out sequences.",
    "too few sequences": f"Too few held-out sequences to tell a real difference from chance: it takes {MIN_SEQUENCES}.",
}


@dataclass(frozen=True)
class TuningGain:
    """HOTA on some sequences, before and after tuning."""

    sequences: list[str]
    before: float
    after: float
    difference: Difference | None = None
    """Only for held-out sequences, since the others chose the values."""

    def to_dict(self) -> dict[str, Any]:
        described = {"sequences": self.sequences, "before": self.before, "after": self.after}
        return described | {"gain": self.after - self.before} | (self.difference.to_dict() if self.difference else {})

    def __str__(self) -> str:
        text = f"HOTA {self.before:.2f} -> {self.after:.2f} ({self.after - self.before:+.2f}"
        if self.difference and self.difference.interval:
            text += ", 95% interval {:+.2f} to {:+.2f}".format(*self.difference.interval)
        wins = f"; wins {self.difference.wins} of {len(self.sequences)}" if self.difference else ""
        return f"{text}{wins}) on {', '.join(self.sequences)}"


@dataclass(frozen=True)
class Tuning:
    recipe: Recipe
    changes: dict[str, tuple[Any, Any]]
    """Each parameter that changed, with its old and its new value."""
    searched: TuningGain
    held_out: TuningGain | None
    trials: int
    resumed: int
    """How many of the trials an earlier run had scored."""
    failed: int

    def to_dict(self) -> dict[str, Any]:
        return {
            "changes": {key: new for key, (_, new) in self.changes.items()},
            "searched": self.searched.to_dict(),
            "held_out": self.held_out and self.held_out.to_dict(),
            "trials": self.trials,
            "resumed": self.resumed,
            "failed": self.failed,
        }

    def summary(self) -> str:
        counts = {"from an earlier run": self.resumed, "failed": self.failed}
        lines = [", ".join([f"{self.trials} trials", *(f"{count} {what}" for what, count in counts.items() if count)])]
        width = max(map(len, self.changes), default=0)
        for key, (old, new) in self.changes.items():
            lines.append(f"  {key:{width}}  {json.dumps(old)} -> {json.dumps(new)}".replace('"', ""))
        if not self.changes:
            lines.append("  None did better than the recipe as it is.")
        lines += ["", f"Searched:  {self.searched}"]
        if not (self.held_out and self.held_out.difference):
            return "\n".join([*lines, "", "No sequence was held out, so expect less of a gain on new data."])
        lines += [f"Held out:  {self.held_out}", "", _VERDICTS[self.held_out.difference.verdict]]
        if self.held_out.after < self.held_out.before and self.held_out.difference.verdict != "worse":
            lines.append("There is no sign that the tuned recipe does better on new data.")
        return "\n".join(lines)
