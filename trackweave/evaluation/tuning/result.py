"""What `tune` found."""

import json
from dataclasses import dataclass, field
from typing import Any

from trackweave.core.recipe.resolve import Recipe
from trackweave.evaluation.bootstrap import MIN_SEQUENCES, Difference

_VERDICTS = {
    "better": "The gain on the held-out sequences is unlikely to be chance.",
    "worse": "Tuning did harm on the held-out sequences. Keep the original recipe.",
    "unclear": "The difference on the held-out sequences may be chance.",
    "same": "Tuning made no difference on the held-out sequences.",
    "too few sequences": f"Too few held-out sequences to tell a real difference from chance: it takes {MIN_SEQUENCES}.",
}


@dataclass(frozen=True)
class TuningGain:
    """HOTA on some sequences, before and after tuning. Over several sets, the mean of theirs."""

    sequences: list[str]
    before: float
    after: float
    difference: Difference | None = None
    """Only for held-out sequences, since the others chose the values."""
    sets: dict[str, "TuningGain"] = field(default_factory=dict)
    """The same on each set, if the data has several."""

    @property
    def gain(self) -> float:
        return self.after - self.before

    def to_dict(self) -> dict[str, Any]:
        described = {"sequences": self.sequences, "before": self.before, "after": self.after, "gain": self.gain}
        sets = {"sets": {name: gain.to_dict() for name, gain in self.sets.items()}} if self.sets else {}
        return described | (self.difference.to_dict() if self.difference else {}) | sets

    def __str__(self) -> str:
        text = f"HOTA {self.before:.2f} -> {self.after:.2f} ({self.gain:+.2f}"
        if gap := self.difference:
            text += ", 95% interval {:+.2f} to {:+.2f}".format(*gap.interval) if gap.interval else ""
            text += f"; wins {gap.wins} of {gap.wins + gap.losses + gap.ties}"
        if len(self.sets) > 1:
            return f"{text}), the mean of {len(self.sets)} sets"
        return f"{text}) on {', '.join(self.sequences)}"


@dataclass(frozen=True)
class Fold:
    """A search of the cross-validation: what it saw, what it chose, and how that did on the rest."""

    searched: list[str]
    changes: dict[str, Any]
    held_out: TuningGain

    def to_dict(self) -> dict[str, Any]:
        return {"searched": self.searched, "changes": self.changes, "held_out": self.held_out.to_dict()}


@dataclass(frozen=True)
class Tuning:
    recipe: Recipe
    changes: dict[str, tuple[Any, Any]]
    """Each parameter that changed, with its old and its new value."""
    searched: TuningGain
    held_out: TuningGain | None
    """With folds, each sequence is scored with the values of the fold that did not see it."""
    trials: int
    resumed: int
    """How many of the trials an earlier run had scored."""
    failed: int
    folds: list[Fold] = field(default_factory=list)
    folded_by: str | None = None
    """`set` or `sequence`."""
    shares_scenes: bool = False
    """Whether a held-out sequence has the labels of one that chose its values."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "changes": {key: new for key, (_, new) in self.changes.items()},
            "searched": self.searched.to_dict(),
            "held_out": self.held_out and self.held_out.to_dict(),
            "trials": self.trials,
            "resumed": self.resumed,
            "failed": self.failed,
            "folded_by": self.folded_by,
            "folds": [fold.to_dict() for fold in self.folds],
            "shares_scenes": self.shares_scenes,
        }

    def summary(self) -> str:
        counts = {"from an earlier run": self.resumed, "failed": self.failed}
        lines = [", ".join([f"{self.trials} trials", *(f"{count} {what}" for what, count in counts.items() if count)])]
        width = max(map(len, self.changes), default=0)
        for key, (old, new) in self.changes.items():
            lines.append(f"  {key:{width}}  {json.dumps(old)} -> {json.dumps(new)}".replace('"', ""))
        if not self.changes:
            lines.append("  None did better than the recipe as it is.")
        lines += ["", *self._by_set(), f"Searched:  {self.searched}"]
        if self.held_out:
            lines.append(f"Held out:  {self.held_out}")
        return "\n".join([*lines, "", *self._reading()])

    def _by_set(self) -> list[str]:
        held = self.held_out.sets if self.held_out else {}
        if not (names := list(self.searched.sets | held)):
            return []
        width = max(map(len, ["set", *names]))
        lines = [f"{'set':{width}}  {'searched':24}  {'held out' * bool(held)}"]
        for name in names:
            gains = self.searched.sets.get(name), held.get(name)
            cells = [f"{one.before:5.2f} -> {one.after:5.2f} ({one.gain:+.2f})" if one else "" for one in gains]
            lines.append(f"{name:{width}}  {cells[0]:24}  {cells[1]}")
        return [*map(str.rstrip, lines), ""]

    def _reading(self) -> list[str]:
        if not ((held := self.held_out) and held.difference):
            return ["No sequence was held out, so expect less of a gain on new data."]
        lines = []
        if self.folds:
            lines.append(
                f"Cross-validated in {len(self.folds)} folds: each {self.folded_by} was scored with the values "
                "of a search that did not see it."
            )
        if self.shares_scenes:
            lines.append("Held-out sequences have the same labels as searched ones, so this is no test on new scenes.")
        lines.append(_VERDICTS[held.difference.verdict])
        if held.gain < 0 and held.difference.verdict != "worse":
            lines.append("There is no sign that the tuned recipe does better on new data.")
        if len(held.sets) > 1:
            name, worst = min(held.sets.items(), key=lambda item: item[1].gain)
            lines.append(f"The worst case is {worst.gain:+.2f}, on {name}.")
        return lines
