"""Sets what lines and zones counted against the same counts on the labels, or against the user's own numbers."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from trackweave.core.data.trajectories import Trajectories
from trackweave.core.errors import InputError, nearest
from trackweave.core.recipe.documents import read_document
from trackweave.core.recipe.resolve import Recipe
from trackweave.core.runtime.tracker import Tracker
from trackweave.evaluation.comparison import Count, Outcome, Row
from trackweave.evaluation.experiment import Experiment
from trackweave.io.box_table import BoxTable
from trackweave.io.sources import Clip

COUNTED = ("in", "out", "entered")
_ON_LABELS: dict[str, dict[str, Any]] = {"line": {"extrapolate": 0}, "zone": {}}  # labels hide nothing to guess at
_GEOMETRY = ("use", "points", "anchor")

Stages = dict[str, dict[str, Any]]
Summary = Mapping[str, Mapping[str, Any]]


def analysis_stages(recipe: Recipe) -> Stages:
    return {spec.name: spec.to_dict() for spec in recipe.of_kind("analysis")}


def summary_of(tables: Sequence[BoxTable], stages: Stages, clip: Clip) -> Summary:
    """What these stages find in finished tracks. Each table has ids of its own."""
    frames, blocks, first_id = [np.empty(0, np.int64)], [np.empty((0, 8))], 1
    for table in (table.with_size(clip.size) for table in tables):
        ids = first_id + np.unique(table.ids, return_inverse=True)[1]
        blocks.append(np.column_stack([table.boxes, ids, table.scores, table.classes, np.full(len(table), -1)]))
        frames.append(table.frames)
        first_id += len(table)
    numbers = np.concatenate(frames)
    tracker = Tracker("sort", stages, clip.fps, offline=True)
    for number in np.union1d(numbers, [1]).tolist():
        tracker.step(tracker.accept(number, (number - 1) / clip.fps, detect=False))
    for _ in tracker.replay(Trajectories(numbers, np.concatenate(blocks), int(numbers.max(initial=1)))):
        pass
    return tracker.summary


class CountJudge:
    """Adds the counts to rows. `stages` are run on other trackers' results, and `given` overrule the labels."""

    def __init__(self, experiment: Experiment, stages: Stages, given: Mapping[str, Any] | None) -> None:
        self._experiment, self._stages = experiment, stages
        self._given: dict[str, dict[str, int]] = {}
        self._on_labels: dict[tuple[str, str], Summary] = {}
        if not isinstance(given, Mapping | None):
            raise InputError(f"counts are numbers by name, as in {{'door.in': 12}}, not {given!r:.60}")
        if given and not stages:
            raise InputError("counts were given, but nothing counts. Add a --line or a --zone.")
        summary = Tracker("sort", stages).summary if stages else {}
        for path, number in _flattened(given or {}):
            key, name = self._split(path)
            _look_up(summary, name)
            if not isinstance(number, Integral) or int(number) < 0:
                raise InputError(f"the count '{path}' must be a whole number, not {number!r}")
            self._given.setdefault(key, {})[name] = int(number)

    def _split(self, path: str) -> tuple[str, str]:
        """A sequence's key, and `stage` or `stage.what`."""
        keys = list(self._experiment.sequences)
        key = max((key for key in keys if path.startswith(f"{key}/")), key=len, default=None)
        if key is None and len(keys) > 1:
            raise InputError(f"the count '{path}' must start with its sequence, as in {keys[0]}/door.in")
        return key or keys[0], path.removeprefix(f"{key}/").lower().replace("/", ".")

    def counted(self, row: Row) -> Row:
        stages = analysis_stages(row.recipe) if row.recipe else self._stages
        if not stages or row.error is not None:
            return row
        try:
            return replace(row, outcomes={key: self._counted(key, one, stages) for key, one in row.outcomes.items()})
        except InputError as error:
            return Row(row.name, row.recipe, error=str(error))

    def _counted(self, key: str, outcome: Outcome, stages: Stages) -> Outcome:
        summary = outcome.summary or summary_of([outcome.tracks], stages, self._experiment.sequences[key])
        true: Mapping[str, int | None] = self._given.get(key, {}) if self._given else self._of_labels(key, stages)
        true = true or dict.fromkeys(_counts_in(summary))
        return replace(outcome, counts={name: Count(_look_up(summary, name), true[name]) for name in true})

    def _of_labels(self, key: str, stages: Stages) -> dict[str, int]:
        """Only a stage's place is taken over, so that variants of its settings meet the same truth."""
        truth = self._experiment.truth
        if truth is None or key not in truth.sequences:
            return {}
        places = {
            name: {part: stage[part] for part in _GEOMETRY} | _ON_LABELS[stage["use"]]
            for name, stage in stages.items()
            if stage["use"] in _ON_LABELS
        }
        if (known := (key, json.dumps(places))) not in self._on_labels:
            labels = [target.labels for target in truth.sequences[key].targets]
            self._on_labels[known] = summary_of(labels, places, self._experiment.sequences[key])
        return _counts_in(self._on_labels[known])


def _counts_in(summary: Summary) -> dict[str, int]:
    return {f"{stage}.{what}": found[what] for stage, found in summary.items() for what in COUNTED if what in found}


def _look_up(summary: Summary, name: str) -> int:
    """`door.in`, or `door` for both directions together."""
    known = _counts_in(summary)
    parts = [number for key, number in known.items() if name in (key, key.partition(".")[0])]
    if not parts:
        raise InputError(f"there is no count '{name}'. {nearest(name, known)}")
    return sum(parts)


def _flattened(counts: Mapping[Any, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in counts.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{above}{name}/")
        else:
            yield f"{above}{name}", value


def parse_counts(texts: Sequence[str]) -> dict[str, Any]:
    """Each is `[SEQUENCE/]STAGE[.in]=N`, or a YAML or JSON file of such counts."""
    counts: dict[str, Any] = {}
    for text in texts:
        if typed := re.fullmatch(r"(.+?)\s*=\s*(\d{1,12})", text.strip()):
            counts[typed[1]] = int(typed[2])
        elif (path := Path(text).expanduser()).is_file() and isinstance(document := read_document(path), Mapping):
            counts |= dict(_flattened(document))
        else:
            raise InputError(f"the count '{text}' must look like door.in=12, or be a YAML file of such counts")
    return counts
