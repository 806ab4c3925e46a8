"""Turns whatever the caller or a detector passes into checked arrays, and says when they look wrong."""

import math
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from trackweave.core.data.detections import CLASS, GROUP, INDEX, SCORE, Detections, Fate
from trackweave.core.errors import InputError, RecipeError, TrackweaveWarning, nearest
from trackweave.core.limits import MAX_BOXES
from trackweave.core.recipe.resolve import Options
from trackweave.core.runtime.compiled import FrameKernel
from trackweave.core.runtime.kinds import Detector

MAX_COORDINATE = 1e9
MIN_SIZE = 1e-9
_HIGHEST_SCORE = 1.001
_LARGEST_FRACTION = 2.0  # boxes that all lie within this are fractions of the image, not pixels
_FLOAT = np.dtype(np.float64)

# What `Intake.totals` holds.
LOWEST, HIGHEST, VALID, INVALID = range(4)


def as_array(values: Any, what: str) -> np.ndarray:
    """An array of numbers from an array, a list or a tensor on any device."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    try:
        array = np.asarray(values)
        return array if array.dtype.kind in "fiub" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be a rectangular array of numbers: {error}") from None


def as_detection_table(detections: Any) -> np.ndarray:
    """A C-ordered float64 (N, 5) or (N, 6) array. The caller's own array is never written to."""
    if isinstance(detections, list) and detections and hasattr(detections[0], "orig_img"):
        if len(detections) > 1:
            raise InputError(f"update takes one frame, but these are Ultralytics results for {len(detections)} images")
        detections = detections[0]  # Ultralytics returns a list, even for one image
    if hasattr(detections, "orig_img"):
        if detections.boxes is None:
            raise InputError("this Ultralytics result has no upright boxes; for oriented ones, pass result.obb")
        detections = detections.boxes
    if hasattr(detections, "xyxy"):
        boxes = as_array(detections.xyxy, "boxes")
        names = ("conf", "cls") if hasattr(detections, "conf") else ("confidence", "class_id")
        columns = [
            np.full(len(boxes), absent) if getattr(detections, name) is None else getattr(detections, name)
            for name, absent in zip(names, (1.0, -1.0), strict=True)
        ]
        detections = np.column_stack([boxes, *(as_array(column, "scores and classes") for column in columns)])
    table = np.array(as_array(detections, "detections"), np.float64, order="C")
    if table.size == 0 and table.shape[0] == 0:
        return np.empty((0, 6))
    if table.ndim != 2 or table.shape[1] not in (5, 6):
        raise InputError(f"detections must be (N, 5) or (N, 6): x1, y1, x2, y2, score[, class]; got {table.shape}")
    if len(table) > MAX_BOXES:
        raise InputError(f"a frame may have at most {MAX_BOXES:,} detections, not {len(table):,}")
    return table


def as_image(image: Any) -> np.ndarray:
    """BGR uint8. Grey and BGRA images are converted."""
    pixels = as_array(image, "the image")
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or not pixels.size:
        raise InputError(f"the image must be a (height, width, 3) BGR uint8 array; got {pixels.shape} {pixels.dtype}")
    return np.ascontiguousarray(pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels[..., :3])


def warn(message: str) -> None:
    warnings.warn(message, TrackweaveWarning, stacklevel=4)


class Validator:
    """Checks each frame's detections and gives them their class groups."""

    def __init__(self, options: Options, detector: Detector) -> None:
        self.options, self.detector = options, detector
        self._one_group = options.class_groups == "all"
        self._rescales = options.score_range != (0, 1)
        self._sorts_classes = bool(detector.classes) or bool(options.class_groups and not self._one_group)
        self.reset()

    def reset(self) -> None:
        self.totals = np.array([math.inf, -math.inf, 0, 0])
        self.unit: np.ndarray | None = None
        """The image's size as a box, if boxes come as fractions of it."""
        self.embedding_size = 0

    def export(self) -> dict[str, Any]:
        unit = None if self.unit is None else self.unit.tolist()
        return {"totals": self.totals.tolist(), "unit": unit, "embedding_size": self.embedding_size}

    def restore(self, saved: dict[str, Any]) -> None:
        self.totals, self.embedding_size = np.array(saved["totals"]), saved["embedding_size"]
        self.unit = None if saved["unit"] is None else np.array(saved["unit"])

    def take(self, given: Any, image: np.ndarray | None) -> Detections:
        is_ready = (
            type(given) is np.ndarray and given.dtype is _FLOAT and given.ndim == 2 and given.shape[1] in (5, 6)
        ) and (given.flags.carray and len(given) <= MAX_BOXES)
        table = given if is_ready else as_detection_table(given)
        if image is not None or self.unit is not None:
            table = self._in_pixels(table, image)
        if self._rescales:
            low, high = self.options.score_range
            table = table.copy()
            table[:, SCORE] = (table[:, SCORE] - low) / (high - low)
        rows, fates = np.empty((len(table), 8)), np.zeros(len(table), np.int8)
        count = _copy_valid.call(table, self._one_group, self.options.strict, rows, fates, self.totals)
        if count == len(table) and not self._sorts_classes:
            return Detections(rows, fates)
        if count < len(table):
            self._complain(table, fates, refused=count < 0)
        rows = self._by_class(rows[:count], fates) if self._sorts_classes else rows[:count]
        return Detections(rows, np.zeros(len(rows), np.int8), fates)

    def take_embeddings(self, given: Any, detections: Detections) -> np.ndarray | None:
        count = len(detections if detections.given_fates is None else detections.given_fates)
        embeddings = as_array(given, "embeddings")
        if count == 0 and embeddings.size == 0:
            return None
        if embeddings.ndim != 2 or len(embeddings) != count or not embeddings.size:
            raise InputError(f"embeddings must be ({count}, D), one for each detection; got {embeddings.shape}")
        if self.embedding_size not in (0, embeddings.shape[1]):
            raise InputError(f"embeddings had {self.embedding_size} values each before, now {embeddings.shape[1]}")
        self.embedding_size = embeddings.shape[1]
        return embeddings if detections.given_fates is None else embeddings[detections.indices]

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

    def _by_class(self, rows: np.ndarray, fates: np.ndarray) -> np.ndarray:
        classes = rows[:, CLASS]
        if not (classes >= 0).any():
            return rows
        for group in [] if self._one_group else self.options.class_groups:
            if members := self._class_numbers(group):
                rows[np.isin(classes, members), GROUP] = members[0]
        if not self.detector.classes:
            return rows
        wanted = (classes < 0) | np.isin(classes, self._class_numbers(self.detector.classes))
        fates[rows[~wanted, INDEX].astype(np.int64)] = Fate.SUPPRESSED
        return rows[wanted]

    def _class_numbers(self, classes: Iterable[int | str]) -> list[int]:
        return class_numbers(classes, self.detector)


def class_names_of(detector: Detector) -> dict[int, str]:
    """Names by class number: the caller's, or else those of the detector once it is loaded."""
    return numbered(detector.context.class_names) or numbered(getattr(detector, "class_names", None))


def numbered(names: Mapping[int, str] | Iterable[str] | None) -> dict[int, str]:
    pairs = () if names is None else names.items() if isinstance(names, Mapping) else enumerate(names)
    return {int(number): str(name) for number, name in pairs}


def class_numbers(classes: Iterable[int | str], detector: Detector) -> list[int]:
    """Look classes up by name, in any letter case. Numbers stand for themselves."""
    names, numbers = class_names_of(detector), []
    for wanted in (str(name).strip().lower() for name in classes):
        found = [number for number, name in names.items() if name.lower() == wanted]
        if not found and not wanted.isdecimal():
            hint = f"{nearest(wanted, names.values())} {detector.unknown_class_hint}".strip()
            raise RecipeError(f"there is no class '{wanted}'. {hint if names else 'These classes only have numbers.'}")
        numbers += found or [int(wanted)]
    return numbers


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
