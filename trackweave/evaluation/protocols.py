"""The benchmarks' rules for which labels count, and for which predictions are excused from being false positives."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from trackweave.core.errors import InputError
from trackweave.evaluation.counts import ALL_CLASSES
from trackweave.evaluation.pairs import EPSILON, LabelPairs, mostly_inside
from trackweave.io.boxes import BoxTable
from trackweave.io.formats.bdd100k import CLASSES as BDD_CLASSES
from trackweave.io.formats.bdd100k import REGIONS as BDD_REGIONS
from trackweave.io.formats.classes import name_key

MOT_PEDESTRIAN, MOT_LAST_CLASS = 1, 13
MOT17_DISTRACTORS = (2, 7, 8, 12)  # person on a vehicle, static person, distractor, reflection
MOT20_DISTRACTORS = (*MOT17_DISTRACTORS, 6)  # and non-motorised vehicle
KITTI_DISTRACTORS = {"Car": "Van", "Pedestrian": "Person"}
KITTI_MAX_OCCLUDED, KITTI_MIN_HEIGHT = 2, 25


@dataclass(frozen=True)
class Target:
    """One class of one sequence, as a protocol scores it."""

    name: str
    number: int | None  # the class of the predictions that are scored; None for all of them
    labels: BoxTable  # those that count
    candidates: BoxTable | None = None  # what predictions are matched to, before any is excused
    distractors: np.ndarray | None = None  # the candidates whose match is excused
    regions: BoxTable | None = None  # an unmatched prediction is excused inside these,
    min_height: float = -np.inf  # or if it is no taller than this

    def scored(self, predictions: BoxTable) -> BoxTable:
        """The predictions that are not excused."""
        if self.candidates is None or self.distractors is None:
            return predictions
        pairs = LabelPairs.find(self.candidates, predictions)
        distracted = self.distractors[pairs.label_rows]
        excused = predictions.boxes[:, 3] - predictions.boxes[:, 1] <= self.min_height + EPSILON
        if self.regions is not None:
            excused |= mostly_inside(predictions, self.regions)
        matched = pairs.match(among=distracted | excused[pairs.prediction_rows])
        doubtful = matched & (distracted | excused[pairs.prediction_rows])
        excused[pairs.prediction_rows[doubtful]] = distracted[doubtful]
        return _only(predictions, ~excused)


Protocol = Callable[[BoxTable], list[Target]]


def plain(labels: BoxTable) -> list[Target]:
    """Each class on its own. Labels flagged 0 are dropped, and no prediction is excused."""
    labels = _only(labels, labels.flags)
    return [class_target(labels.select(rows), number) for number, rows in rows_by_class(labels.classes).items()]


def rows_by_class(classes: np.ndarray) -> dict[int, np.ndarray]:
    order = classes.argsort(kind="stable")
    numbers, starts = np.unique(classes[order], return_index=True)
    return dict(zip(numbers.tolist(), np.split(order, starts)[1:], strict=True))


def class_target(labels: BoxTable, number: int) -> Target:
    """`labels` are all of this class."""
    name = labels.class_names.get(number, "no class" if number < 0 else f"class {number}")
    return Target(name, number, labels)


def classless(labels: BoxTable) -> list[Target]:
    """All classes as one."""
    return [Target(ALL_CLASSES, None, _only(labels, labels.flags))]


def motchallenge(labels: BoxTable, distractors: tuple[int, ...]) -> list[Target]:
    classes = labels.classes
    if (foreign := (classes < 1) | (classes > MOT_LAST_CLASS)).any():
        row = int(foreign.argmax())
        raise InputError(f"{labels.place(row)}: MOTChallenge has no class {classes[row]}. Use the protocol 'plain'.")
    counted = (classes == MOT_PEDESTRIAN) & (np.trunc(labels.scores) != 0)
    distracting = np.isin(classes, distractors)
    return [Target("pedestrian", None, _only(labels, counted), labels if distracting.any() else None, distracting)]


def kitti(labels: BoxTable) -> list[Target]:
    if labels.truncated is None or labels.occluded is None:
        raise InputError(f"{labels.source}: the protocol 'kitti' needs labels in KITTI's own format.")
    hard = (np.trunc(labels.truncated) > 0) | (np.trunc(labels.occluded) > KITTI_MAX_OCCLUDED)
    regions = labels.select(_is_named(labels, ["DontCare"]))
    targets = []
    for name, distractor in KITTI_DISTRACTORS.items():
        candidate = _is_named(labels, [name, distractor]) & (labels.ids >= 0)
        counted = candidate & _is_named(labels, [name]) & ~hard
        parts = labels.select(counted), labels.select(candidate), ~counted[candidate], regions, KITTI_MIN_HEIGHT
        targets.append(Target(name, _number_of(labels, name), *parts))
    return targets


def bdd100k(labels: BoxTable) -> list[Target]:
    is_region = ~labels.flags | _is_named(labels, BDD_REGIONS)
    regions = labels.select(is_region)
    targets = []
    for name in BDD_CLASSES:
        counted = labels.select(_is_named(labels, [name]) & ~is_region)
        targets.append(Target(name, _number_of(labels, name), counted, counted, np.zeros(len(counted), bool), regions))
    return targets


PROTOCOLS: dict[str, Protocol] = {
    "mot17": partial(motchallenge, distractors=MOT17_DISTRACTORS),
    "mot20": partial(motchallenge, distractors=MOT20_DISTRACTORS),
    "kitti": kitti,
    "bdd100k": bdd100k,
    "plain": plain,
    "classless": classless,
}


def choose_protocol(sequences: Mapping[str, BoxTable]) -> str:
    """The protocol that the labels were made for."""
    tables = sequences.values()
    if all(table.format == "kitti" for table in tables):
        return "kitti"
    if all(table.format == "detrac" for table in tables):
        return "classless"
    bdd_names = {*BDD_CLASSES, *BDD_REGIONS}
    if all(table.format == "bdd100k" and set(table.class_names.values()) == bdd_names for table in tables):
        return "bdd100k"
    if all(map(_follows_motchallenge, tables)) and any(table.flags.any() for table in tables):
        return "mot17"
    return "plain" if any((table.classes >= 0).any() for table in tables) else "classless"


def edition_of(protocol: str, *names: str) -> str:
    """MOT20's labels look like MOT17's, and its rules differ only in class 6, so only a sequence's name can tell."""
    return "mot20" if protocol == "mot17" and any(name.upper().startswith("MOT20") for name in names) else protocol


def _only(table: BoxTable, wanted: np.ndarray) -> BoxTable:
    return table if wanted.all() else table.select(wanted)  # most often there is nothing to drop, and so no copy


def _follows_motchallenge(labels: BoxTable) -> bool:
    """Whether classes run from 1 to 13, only pedestrians count, and no list of names says otherwise."""
    classes, names = labels.classes, labels.class_names
    if names and [name_key(names.get(number, "")) for number in (1, 7)] != ["pedestrian", "staticperson"]:
        return False
    counted = (labels.scores == 1) & (classes == MOT_PEDESTRIAN)
    return bool(((classes >= 1) & (classes <= MOT_LAST_CLASS) & (counted | ~labels.flags)).all())


def _numbers_of(labels: BoxTable, names: Iterable[str]) -> list[int]:
    keys = set(map(name_key, names))
    return [number for number, name in labels.class_names.items() if name_key(name) in keys]


def _number_of(labels: BoxTable, name: str) -> int:
    if not (numbers := _numbers_of(labels, [name])):
        raise InputError(f"{labels.source}: this protocol scores the class '{name}', which no classes.txt lists.")
    return numbers[0]


def _is_named(labels: BoxTable, names: Iterable[str]) -> np.ndarray:
    return np.isin(labels.classes, _numbers_of(labels, names))
