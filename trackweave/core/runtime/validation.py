"""Checks each frame's detections and fields, and says when they look wrong."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy import ascontiguousarray, empty, ndarray, zeros

from trackweave.core.data.conversion import as_detected
from trackweave.core.data.detections import CLASS, GROUP, INDEX, OWN_SCORE, SCORE, WIDTH, Detections, Fate
from trackweave.core.data.fields import as_field
from trackweave.core.data.frame import Frame
from trackweave.core.data.interop import class_names_in
from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.core.limits import MAX_BOXES
from trackweave.core.recipe.resolve import Options
from trackweave.core.runtime.compiled import FrameKernel
from trackweave.core.runtime.detectors import Detectors

MAX_COORDINATE = 1e9
MIN_SIZE = 1e-9
_HIGHEST_SCORE = 1.001
_LARGEST_FRACTION = 2.0  # boxes that all lie within this are fractions of the image, not pixels
_FLOAT, _FATE = np.dtype(np.float64), np.dtype(np.int8)

# What `Intake.totals` holds.
LOWEST, HIGHEST, VALID, INVALID = range(4)


def warn(message: str) -> None:
    warnings.warn(message, TrackweaveWarning, stacklevel=4)


class Validator:
    """Checks each frame's detections and gives them their class groups."""

    def __init__(self, options: Options, detectors: Detectors) -> None:
        self.options, self._detectors, self._strict = options, detectors, options.strict
        self._one_group = options.class_groups == "all"
        self._groups = [] if isinstance(options.class_groups, str) else options.class_groups
        self._rescales = options.score_range != (0, 1)
        self.reset()

    def reset(self) -> None:
        self.totals = np.array([math.inf, -math.inf, 0, 0])
        self.unit: np.ndarray | None = None
        """The image's size as a box, if boxes come as fractions of it."""
        self.embedding_size = 0
        self.unwanted = 0
        """Valid detections that were of no wanted class."""
        self.unwanted_classes: set[int] = set()

    def export(self) -> dict[str, Any]:
        unit = None if self.unit is None else self.unit.tolist()
        return {
            "totals": self.totals.tolist(),
            "unit": unit,
            "embedding_size": self.embedding_size,
            "unwanted": self.unwanted,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.totals, self.embedding_size = np.array(saved["totals"]), saved["embedding_size"]
        self.unwanted = saved["unwanted"]
        self.unit = None if saved["unit"] is None else np.array(saved["unit"])

    def take(self, frame: Frame, given: Any, fields: Mapping[str, Any] | None, wanted: list[int | str]) -> None:
        """Give the frame these detections and fields, keeping the `wanted` classes or else all."""
        is_table = type(given) is ndarray and given.ndim == 2 and given.dtype.kind == "f"
        if is_table and 5 <= given.shape[1] <= 6 and len(given) <= MAX_BOXES:
            table = ascontiguousarray(given, _FLOAT)
        else:
            table, own_fields = as_detected(given)
            fields = {**own_fields, **(fields or {})}
            if not (names := class_names_in(given)).items() <= self._detectors.given_names.items():
                self._detectors.learn_names(names)
        count = len(table)
        if fields and count:
            frame.given_fields = {name: as_field(name, values, count) for name, values in fields.items()}
            if "embeddings" in fields:
                self._check_embeddings(frame.given_fields["embeddings"])
        elif fields and (extra := [name for name, values in fields.items() if np.size(values)]):
            as_field(extra[0], fields[extra[0]], count)
        if frame.image is not None or self.unit is not None:
            table = self._in_pixels(table, frame.image)
        if self._rescales:
            low, high = self.options.score_range
            table = table.copy()
            table[:, SCORE] = (table[:, SCORE] - low) / (high - low)
        rows, fates = empty((count, WIDTH)), zeros(count, _FATE)
        valid = _copy_valid.call(table, self._one_group, self._strict, rows, fates, self.totals)
        if valid == count and not (wanted or self._groups):
            frame._detections = Detections(rows, fates, None, self.unit)
            return
        if valid < count:
            self._complain(table, fates, refused=valid < 0)
        rows = self._by_class(rows[:valid], fates, wanted)
        frame._detections = Detections(
            rows, np.zeros(len(rows), np.int8), None if len(rows) == count else fates, self.unit
        )

    def _check_embeddings(self, embeddings: np.ndarray) -> None:
        if embeddings.ndim != 2 or not embeddings.size or embeddings.dtype.kind not in "fiub":
            raise InputError(f"embeddings must be (N, D) numbers, a row for each detection; got {embeddings.shape}")
        if self.embedding_size not in (0, embeddings.shape[1]):
            raise InputError(f"embeddings had {self.embedding_size} values each before, now {embeddings.shape[1]}")
        self.embedding_size = embeddings.shape[1]

    def _in_pixels(self, table: np.ndarray, image: np.ndarray | None) -> np.ndarray:
        """Crops and warps are in pixels, so boxes given as fractions of the image are scaled while they are inside."""
        if image is not None:
            are_fractions = self.unit is not None
            if self.totals[VALID] == 0:
                sides = np.abs(table[:, :4][np.isfinite(table[:, :4])])
                are_fractions = len(sides) > 0 and sides.max() <= _LARGEST_FRACTION
            self.unit = np.tile(image.shape[1::-1], 2).astype(np.float64) if are_fractions else None
        return table if self.unit is None else np.column_stack([table[:, :4] * self.unit, table[:, 4:]])

    def _complain(self, table: np.ndarray, fates: np.ndarray, refused: bool) -> None:
        bad = np.flatnonzero(fates == Fate.INVALID)
        row = bad[-1] if refused else bad[0]
        values = table[row]
        problem = f"detection {row}, {values.tolist()}, "
        if np.isfinite(values).all() and values[SCORE] > _HIGHEST_SCORE:
            raise InputError(
                f"{problem}has a score above 1. Columns are x1, y1, x2, y2, score[, class]. If scores are on another "
                "scale, such as per cent, give it in the recipe or as an override: score_range=[0,100]"
            )
        if not (np.abs(values) < MAX_COORDINATE).all():
            problem += "has a value that is not finite, or is absurdly large"
        elif len(values) > CLASS and values[CLASS] % 1:
            problem += "has a class that is no whole number. Columns are x1, y1, x2, y2, score, class"
        else:
            problem += "has no area. Boxes are corners, x1, y1, x2, y2; if yours are x, y, width, height, convert them"
        if refused:
            raise InputError(problem)
        if self.totals[INVALID] == len(bad):
            warn(f"{problem}. Such rows are left out, and counted in Tracker.counts.")

    def _by_class(self, rows: np.ndarray, fates: np.ndarray, wanted: list[int | str]) -> np.ndarray:
        classes = rows[:, CLASS]
        if not (classes >= 0).any():
            return rows
        for group in self._groups:
            if members := self._detectors.numbers_of(group):
                rows[np.isin(classes, members), GROUP] = members[0]
        if not wanted:
            return rows
        kept = (classes < 0) | np.isin(classes, self._detectors.numbers_of(wanted))
        fates[rows[~kept, INDEX].astype(np.int64)] = Fate.SUPPRESSED
        self.unwanted += len(rows) - int(kept.sum())
        self.unwanted_classes.update(map(int, classes[~kept].tolist()))
        return rows[kept]


@FrameKernel
def _copy_valid(
    table: np.ndarray, one_group: bool, strict: bool, rows: np.ndarray, fates: np.ndarray, totals: np.ndarray
) -> int:
    """Copy the valid rows and mark the others. Returns their number, or -1 at a row that refuses the frame."""
    count, lowest, highest = 0, totals[LOWEST], totals[HIGHEST]
    for index in range(len(table)):
        x1, y1, x2, y2, score = table[index, 0], table[index, 1], table[index, 2], table[index, 3], table[index, SCORE]
        label = table[index, CLASS] if table.shape[1] > CLASS else -1.0
        is_sane = abs(x1) + abs(y1) + abs(x2) + abs(y2) + abs(score) + abs(label) < MAX_COORDINATE
        if is_sane and x2 - x1 > MIN_SIZE and y2 - y1 > MIN_SIZE and label == int(label) and score <= _HIGHEST_SCORE:
            rows[count, 0], rows[count, 1], rows[count, 2], rows[count, 3], rows[count, SCORE] = x1, y1, x2, y2, score
            rows[count, CLASS], rows[count, GROUP], rows[count, INDEX] = label, 0.0 if one_group else label, index
            rows[count, OWN_SCORE] = score
            lowest, highest = min(lowest, score), max(highest, score)
            count += 1
        else:
            fates[index] = Fate.INVALID
            if strict or (is_sane and score > _HIGHEST_SCORE):
                return -1
    totals[LOWEST], totals[HIGHEST] = lowest, highest
    totals[VALID] += count
    totals[INVALID] += len(table) - count
    return count
