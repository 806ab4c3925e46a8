"""Scoring one sequence: the truth is prepared once, and then scores any number of results."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.evaluation.clear import Clear, score_clear
from trackweave.evaluation.counts import Counts, Score
from trackweave.evaluation.metrics import count_hota, count_identity
from trackweave.evaluation.pairs import LabelPairs
from trackweave.evaluation.protocols import MOT_PEDESTRIAN, PROTOCOLS, Target, class_target, classless, rows_by_class
from trackweave.evaluation.regions import mostly_covered
from trackweave.io.box_table import LARGEST_FRACTION, BoxTable
from trackweave.io.formats.classes import name_key

MAX_COORDINATE = 1e15
_SYNONYMS = {"person": "pedestrian", "pedestrian": "person"}
_UNSCORED = -2


@dataclass(frozen=True, eq=False)
class SequenceTruth:
    """The labels of one sequence under one protocol. It can be pickled."""

    labels: BoxTable
    protocol: str
    classes: frozenset[int]  # of the labels that count, over the whole data set
    length: int | None = None
    presumed: bool = False  # whether the protocol was chosen from the labels

    def score(self, result: BoxTable, hota_only: bool = False) -> Score:
        """Score tracks, from `read_boxes` or `BoxTable.from_tracks`. `hota_only` leaves out CLEAR and Identity."""
        result = self.comparable(result)
        classes = self._translate_classes(result)
        by_class: dict[str, Counts] = {}
        switches, matches = [np.empty((0, 9))], [np.empty((0, 3), np.int64)]
        targets = self._targets_for(result, classes)
        apart = [target.number for target in targets if target.number is not None]
        rows_of, nothing = rows_by_class(classes) if apart else {}, result.select(slice(0))
        for target in targets:
            if target.number is not None:
                predictions = result.select(rows_of[target.number]) if target.number in rows_of else nothing
            else:
                predictions = result.select(~np.isin(classes, apart)) if apart else result
            if len(target.labels) or len(predictions):
                counts, clear = _score_class(target, predictions, hota_only)
            else:
                counts, clear = _score_of_nothing(hota_only), None
            by_class[target.name] = by_class[target.name] + counts if target.name in by_class else counts
            if clear:
                switches.append(clear.switches)
                matches.append(clear.matches)
        all_matches = np.concatenate(matches)
        return Score(by_class, np.concatenate(switches), all_matches[all_matches[:, 0].argsort(kind="stable")])

    def comparable(self, result: BoxTable) -> BoxTable:
        """The rows that are scored, in the labels' units."""
        self._require_within_length(result)
        if result.format == "kitti":
            result = result.select(result.ids >= 0)  # KITTI's mark for a box outside any track
        return self._where_labelled(self._in_units_of_labels(result))

    @cached_property
    def targets(self) -> list[Target]:
        return _checked(PROTOCOLS[self.protocol](self._unignored))

    @cached_property
    def _classless_targets(self) -> list[Target]:
        return _checked(classless(self._unignored))

    @cached_property
    def _is_ignored(self) -> np.ndarray:
        labels = self.labels
        return np.zeros(len(labels), bool) if labels.ignored is None else mostly_covered(labels, labels.ignored)

    @cached_property
    def _unignored(self) -> BoxTable:
        return self.labels if self.labels.ignored is None else self.labels.select(~self._is_ignored)

    def _in_units_of_labels(self, result: BoxTable) -> BoxTable:
        """Overlaps are the same in fractions as in pixels, so either side's image size will do."""
        labels = self.labels
        in_pixels = labels if result.fractional else result
        if labels.fractional == result.fractional or not (in_pixels.boxes > LARGEST_FRACTION).any():
            return result
        if not (size := result.image_size or labels.image_size):
            raise InputError(
                f"{(result if result.fractional else labels).source} has boxes as fractions of the image, and "
                f"{in_pixels.source} in pixels. Give the image's size, as in --image-size 1920x1080."
            )
        return result.with_size(size) if result.fractional else result.scaled(1 / size[0], 1 / size[1])

    def _where_labelled(self, result: BoxTable) -> BoxTable:
        """Leave out what lies in frames that nobody labelled, or in an ignored region."""
        if frames := self.labels.labelled:
            on_step = (result.frames - frames.start) % frames.step == 0
            result = result.select(on_step & (result.frames >= frames.start) & (result.frames < frames.stop))
        if self.labels.ignored is None:
            return result
        _require_finite(result)
        flags = self.labels.flags
        pairs = LabelPairs.find(self.labels.select(flags), result)
        matched, excused = pairs.match(), mostly_covered(result, self.labels.ignored)
        excused[pairs.prediction_rows[matched]] = self._is_ignored[flags][pairs.label_rows[matched]]
        return result.select(~excused)

    def _targets_for(self, result: BoxTable, classes: np.ndarray) -> list[Target]:
        scored = {target.number for target in self.targets}
        present = np.unique(classes).tolist()
        if None in scored:
            others = [number for number in present if number > MOT_PEDESTRIAN] if self._may_have_others(result) else []
            if others and others == present:
                self._warn_of_other_classes(result)
            return self.targets + self._unlabelled(others)
        if self.protocol == "plain" and self._ignores_classes(result, present):
            return self._classless_targets
        if len(result) and not {*self.classes, *self.labels.class_names} & set(present):
            if len(self.labels.class_names) > 1:
                raise InputError(self._none_in_common(result))
            self._warn_of_other_classes(result)
        if self.protocol != "plain":
            return self.targets
        if _UNSCORED in present:
            names = sorted({result.class_names[number] for number in result.classes[classes == _UNSCORED].tolist()})
            message = f"{result.source}: not scored, as the truth has no such class: {', '.join(names)}."
            warnings.warn(message, TrackweaveWarning, stacklevel=3)
        return self.targets + self._unlabelled(sorted({*self.classes, *present} - {*scored, _UNSCORED}))

    def _unlabelled(self, numbers: list[int]) -> list[Target]:
        nothing = self.labels.select(slice(0))
        return [class_target(nothing, number) for number in numbers]

    def _may_have_others(self, result: BoxTable) -> bool:
        """Labels of class 1 alone may be DanceTrack's, or part of a set with more classes, where class 2 is wrong."""
        is_bare = not (self.labels.class_names or result.class_names) and self.protocol == "mot17"
        return self.presumed and is_bare and bool((self.labels.classes == MOT_PEDESTRIAN).all())

    def _ignores_classes(self, result: BoxTable, present: list[int]) -> bool:
        """Whether the result has no classes, or only numbers where the data set has a single name."""
        if not len(result):
            return not self.classes
        is_single = len(self.labels.class_names) == 1 and len(self.classes) <= 1 and not result.class_names
        return present == [-1] or (is_single and len(present) == 1 and not self.classes & set(present))

    def _warn_of_other_classes(self, result: BoxTable) -> None:
        warnings.warn(self._none_in_common(result), TrackweaveWarning, stacklevel=4)

    def _none_in_common(self, result: BoxTable) -> str:
        return (
            f"{result.source} has none of the classes of {self.labels.source}, so no box can match. "
            "To ignore classes, use the protocol 'classless'."
        )

    def _translate_classes(self, result: BoxTable) -> np.ndarray:
        """The result's classes in the truth's numbers: by name where both have names, else as they are."""
        if not (result.class_names and self.labels.class_names):
            return result.classes
        numbers = _numbers_by_name(self.labels.class_names, result.class_names)
        present, which = np.unique(result.classes, return_inverse=True)
        return np.array([numbers.get(number, number) for number in present.tolist()], np.int64)[which]

    def _require_within_length(self, result: BoxTable) -> None:
        if self.length and result.last_frame > self.length:
            row = int(result.frames.searchsorted(self.length + 1))
            raise InputError(f"{result.place(row)}: frame {result.frames[row]} is past the last one, {self.length}.")


def _score_class(target: Target, predictions: BoxTable, hota_only: bool) -> tuple[Counts, Clear | None]:
    _require_tracks(predictions)
    predictions = target.scored(predictions)
    hota = count_hota(target.labels, predictions)
    if hota_only:
        return Counts(hota), None
    pairs = LabelPairs.find(target.labels, predictions)
    clear = score_clear(pairs)
    return Counts(hota, clear.tallies | {"IDTP": count_identity(pairs)}), clear


@cache
def _score_of_nothing(hota_only: bool) -> Counts:
    """Of a data set with hundreds of classes, each sequence has only a few."""
    nothing = BoxTable.from_tracks([])
    return _score_class(Target("", None, nothing), nothing, hota_only)[0]


def _numbers_by_name(truth: Mapping[int, str], result: Mapping[int, str]) -> dict[int, int]:
    numbers = {name_key(name): number for number, name in truth.items()}
    keys = {number: name_key(name) for number, name in result.items()}
    for name, synonym in _SYNONYMS.items():
        # KITTI has both, and its "Person" is someone sitting: a detector's "person" is its "Pedestrian".
        if synonym in numbers and synonym not in keys.values() and (name == "person" or name not in numbers):
            numbers[name] = numbers[synonym]
    return {number: numbers.get(key, _UNSCORED) for number, key in keys.items()}


def _checked(targets: list[Target]) -> list[Target]:
    for target in targets:
        _require_tracks(target.labels)
        for others in filter(None, (target.candidates, target.regions)):
            _require_finite(others)
    return targets


def _require_finite(table: BoxTable) -> None:
    if not (sane := np.abs(table.boxes) < MAX_COORDINATE).all():
        raise InputError(f"{table.place(int(sane.all(axis=1).argmin()))}: the box is not four finite pixel positions.")


def _require_tracks(table: BoxTable) -> None:
    _require_finite(table)
    if (unnamed := table.ids < 0).any():
        raise InputError(f"{table.place(int(unnamed.argmax()))}: the box has no track id, so it cannot be scored.")
    order = table.ids.argsort(kind="stable")
    repeated = np.flatnonzero((np.diff(table.ids[order]) == 0) & (np.diff(table.frames[order]) == 0))
    if len(repeated):
        first, second = order[repeated[0] : repeated[0] + 2]
        raise InputError(
            f"{table.place(second)}: id {table.ids[second]} is in this frame already, "
            f"on {table.line_name} {table.lines[first]}."
        )
