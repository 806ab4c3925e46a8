"""Which sequences choose the settings, and which judge them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from trackweave.core.errors import InputError, nearest
from trackweave.evaluation.experiment import Experiment

MOST_FOLDS = {"set": 10, "sequence": 5}

Unit = Literal["set", "sequence"]


@dataclass(frozen=True)
class Split:
    searched: list[str]
    held_out: list[str]


@dataclass(frozen=True)
class FoldPlan:
    final: Split
    """The search whose result is written."""
    folds: list[Split]
    """Searches that only measure how well such a result carries over."""
    unit: Unit | None = None


def plan_splits(experiment: Experiment, hold_out: Iterable[str] | None, seed: int) -> FoldPlan:
    """Cross-validate, unless `hold_out` names the sets or sequences to judge on."""
    keys = list(experiment.scene_of)
    if hold_out is not None:
        return FoldPlan(_split(keys, _named(experiment, [hold_out] if isinstance(hold_out, str) else hold_out)), [])
    sets, scenes = {key: experiment.set_of[key] for key in keys}, experiment.scene_of
    unit: Unit = "set" if len(set(sets.values())) > 1 else "sequence"
    groups = sets if unit == "set" else scenes if len(set(scenes.values())) > 1 else {key: key for key in keys}
    folds = [_without_copies(_split(keys, held), scenes) for held in _deal(groups, MOST_FOLDS[unit], seed)]
    return FoldPlan(Split(keys, []), folds, unit)


def _deal(group_of: Mapping[str, str], most: int, seed: int) -> list[set[str]]:
    """Each group alone or, if there are too many, dealt out at random."""
    groups = list(dict.fromkeys(group_of.values()))
    order = np.random.default_rng(seed).permutation(len(groups)) if len(groups) > most else range(len(groups))
    fold_of = {group: place % most for group, place in zip(groups, order, strict=True)}
    return [{key for key in group_of if fold_of[group_of[key]] == fold} for fold in range(min(len(groups), most))]


def _split(keys: list[str], held: set[str]) -> Split:
    if len(held) == len(keys):
        raise InputError(
            f"holding out {', '.join(keys)} leaves no sequence to search on. Add sequences or, to tune without a "
            "check on new data, pass --hold-out none."
        )
    return Split([key for key in keys if key not in held], [key for key in keys if key in held])


def _without_copies(split: Split, scene_of: Mapping[str, str]) -> Split:
    """A held-out video must not choose the settings through another set's copy, unless there is nothing else."""
    held = {scene_of[key] for key in split.held_out}
    return Split([key for key in split.searched if scene_of[key] not in held] or split.searched, split.held_out)


def _named(experiment: Experiment, names: Iterable[str]) -> set[str]:
    """A name is a sequence's key, a set, or a sequence in whichever sets have it."""
    by_name: dict[str, set[str]] = {}
    for key in experiment.scene_of:
        for name in (experiment.sequences[key].name, *[experiment.set_of[key]] * (len(experiment.sets) > 1), key):
            by_name.setdefault(name, set()).add(key)
    held = set()
    for name in names:
        if name not in by_name:
            raise InputError(f"there is no labelled sequence or set '{name}' to hold out. {nearest(name, by_name)}")
        held |= by_name[name]
    return held
