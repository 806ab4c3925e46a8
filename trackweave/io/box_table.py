"""The boxes of one sequence as columns: what every reader gives, and what tracking, scoring and training take."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from trackweave.core.data.shapes import corners_of, oriented_of
from trackweave.core.errors import InputError
from trackweave.core.limits import MAX_BOXES
from trackweave.io.masks import StoredMask

MAX_FRAME = 100_000_000  # 38 days at 30 fps
MAX_ID = 2**53 - 1  # float64 cannot tell larger whole numbers apart
MAX_CLASS = 2**31 - 1
LARGEST_FRACTION = 2  # of an image: boxes may leave it, but pixels are far larger
MAX_MASK_PIXELS = 2**32  # in all masks of a frame
EVERY_FRAME = 0

_COLUMNS = (
    "frames",
    "ids",
    "detections",
    "lines",
    "visibility",
    "truncated",
    "occluded",
    "embeddings",
    "masks",
    "keypoints",
    "corners",
)


@dataclass(frozen=True, eq=False, repr=False)
class BoxTable:
    """Detections, labels or tracks, sorted by frame and in file order within a frame.

    A label's score is its flag: 1, or 0 for a box that is not to be scored or learnt (a crowd, a `DontCare` region).
    """

    frames: np.ndarray  # (N,) int64, counted from 1
    ids: np.ndarray  # (N,) int64, -1 for none
    detections: np.ndarray  # (N, 6) float64, C-contiguous: x1, y1, x2, y2, score, class (-1 for none)
    lines: np.ndarray  # (N,) where each row stands in its source, counted from 1
    visibility: np.ndarray | None = None  # MOTChallenge labels
    truncated: np.ndarray | None = None  # KITTI labels
    occluded: np.ndarray | None = None  # KITTI labels
    embeddings: np.ndarray | None = None  # (N, D)
    masks: np.ndarray | None = None  # (N,) of `StoredMask` or None
    keypoints: np.ndarray | None = None  # (N, K, 3)
    corners: np.ndarray | None = None  # (N, 4, 2), of rotated boxes; unlike an angle, they can be scaled
    class_names: Mapping[int, str] = field(default_factory=dict)
    image_names: Mapping[int, str] = field(default_factory=dict)  # by frame, images without boxes included
    image_ids: Mapping[int, Any] = field(default_factory=dict)  # COCO's id of each frame
    source: str = "boxes"
    line_name: str = "line"  # what `lines` counts
    format: str = ""
    first_frame: int | None = None  # the source's number for frame 1, or None where it is only presumed to be 1
    frames_stated: bool = True  # False where the source lists images, and a frame is only a position in that list
    video: str | None = None  # the name that the source gives its video
    image_size: tuple[int, int] | None = None  # width and height
    fractional: bool = False  # whether the boxes are fractions of an image of unknown size
    labelled: range | None = None  # the frames that were looked at, if not all
    ignored: np.ndarray | None = None  # (R, 5) regions where nothing is scored: frame or EVERY_FRAME, and corners

    @classmethod
    def from_columns(
        cls,
        frames: ArrayLike,
        ids: ArrayLike,
        detections: ArrayLike,
        lines: ArrayLike | None = None,
        first_frame: int | None = None,
        **rest: Any,
    ) -> Self:
        """Check and sort columns, which the table takes over. Frames start at `first_frame`; by default at 0 if a row
        says so, else at 1."""
        frames, ids = np.asarray(frames), np.asarray(ids)
        detections = np.require(detections, np.float64, ["C", "W"]).reshape(len(frames), 6)
        lines = np.arange(1, len(frames) + 1) if lines is None else np.asarray(lines)
        if first_frame is None and (frames == 0).any():
            first_frame = 0
        lowest = 1 if first_frame is None else first_frame
        raw = cls(frames, ids, detections, lines, first_frame=first_frame, **rest)
        raw._require_whole("frame", frames, lowest, MAX_FRAME)
        raw._require_whole("id", ids, -MAX_ID, MAX_ID)
        raw._require_whole("class", detections[:, 5], -1, MAX_CLASS)
        table = replace(raw, frames=frames.astype(np.int64), ids=ids.astype(np.int64))
        np.add(table.frames, 1 - lowest, out=table.frames)
        table._sort_in_place()
        table._require_sane_crowds()
        return table

    @classmethod
    def from_tracks(cls, tracks: Iterable[tuple[int, ArrayLike]], **rest: Any) -> Self:
        """Collect a tracker's output: pairs of a frame number, counted from 1, and that frame's (M, 8) rows."""
        numbers, blocks = [1], [np.empty((0, 8))]
        for frame, block in tracks:
            numbers.append(frame)
            blocks.append(np.asarray(block))
        rows = np.concatenate(blocks)
        frames = np.repeat(numbers, [len(block) for block in blocks])
        rest = {"source": "tracks", "line_name": "row"} | rest
        return cls.from_columns(frames, rows[:, 4], rows[:, [0, 1, 2, 3, 5, 6]], first_frame=1, **rest)

    def __len__(self) -> int:
        return len(self.frames)

    def __repr__(self) -> str:
        return f"<BoxTable of {self.source}: {len(self)} boxes up to frame {self.last_frame}>"

    @property
    def boxes(self) -> np.ndarray:
        return self.detections[:, :4]

    @property
    def scores(self) -> np.ndarray:
        return self.detections[:, 4]

    @property
    def classes(self) -> np.ndarray:
        return self.detections[:, 5].astype(np.int64)

    @property
    def flags(self) -> np.ndarray:
        """Which labels count."""
        return self.scores != 0

    @property
    def last_frame(self) -> int:
        return int(self.frames[-1]) if len(self) else 0

    def rows_at(self, frame: int) -> slice:
        """The rows of one frame, to index any column with."""
        return slice(self.frames.searchsorted(frame), self.frames.searchsorted(frame + 1))

    def detections_at(self, frame: int) -> np.ndarray:
        """One frame's (N, 6) rows, as a C-contiguous view."""
        return self.detections[self.rows_at(frame)]

    def embeddings_at(self, frame: int) -> np.ndarray | None:
        """One frame's (N, D) float32 embeddings, if the table has any."""
        return None if self.embeddings is None else np.array(self.embeddings[self.rows_at(frame)], np.float32)

    @cached_property
    def field_names(self) -> tuple[str, ...]:
        """The fields that `fields_at` gives. Polygons and rotated boxes may need the image's size."""
        present = {
            "embeddings": self.embeddings is not None,
            "masks": self.masks is not None and self._mask_size(self.masks) is not None,
            "keypoints": self.keypoints is not None,
            "oriented": self.corners is not None and not self.fractional,
        }
        return tuple(name for name in present if present[name])

    def fields_at(self, frame: int, names: Collection[str] | None = None) -> dict[str, np.ndarray]:
        """One frame's fields, all or those named, as `Tracker.update` takes them. Masks are decoded only now."""
        rows, columns = self.rows_at(frame), self._columns()
        makers: dict[str, Callable[[], Any]] = {
            "embeddings": lambda: self.embeddings_at(frame),
            "masks": lambda: self._decoded(columns["masks"], rows),
            "keypoints": lambda: columns["keypoints"][rows],
            "oriented": lambda: oriented_of(columns["corners"][rows]),
        }
        return {name: makers[name]() for name in (self.field_names if names is None else names)}

    def _mask_size(self, masks: np.ndarray) -> tuple[int, int] | None:
        return next((mask.size for mask in masks if mask and mask.size), self.image_size)

    def _decoded(self, stored: np.ndarray, rows: slice) -> np.ndarray:
        width, height = self._mask_size(stored[rows]) or self._mask_size(stored) or (0, 0)
        if len(stored[rows]) * width * height > MAX_MASK_PIXELS:
            raise InputError(f"{self.place(rows.start)}: a frame's masks may have {MAX_MASK_PIXELS:,} pixels at most.")
        masks = np.zeros((len(stored[rows]), height, width), bool)
        for row, mask in enumerate(masks, rows.start):
            try:
                if stored[row]:
                    stored[row].paint(mask)
            except (ValueError, TypeError, OverflowError) as error:
                raise InputError(f"{self.place(row)}: the mask cannot be read: {error}.") from None
        return masks

    def by_frame(self) -> Iterator[tuple[int, slice]]:
        """Each frame that has boxes, with its rows."""
        for start, stop in pairwise(self._frame_bounds().tolist()):
            yield int(self.frames[start]), slice(start, stop)

    def select(self, rows: np.ndarray | slice) -> Self:
        """The table of the rows picked by a mask, a slice or rising indices."""
        return replace(self, **{name: column[rows] for name, column in self._columns().items()})

    def scaled(self, across: float, down: float) -> Self:
        return replace(
            self,
            detections=self.detections * [across, down, across, down, 1, 1],
            keypoints=None if self.keypoints is None else self.keypoints * [across, down, 1],
            corners=None if self.corners is None else self.corners * [across, down],
        )

    def with_size(self, size: tuple[int, int] | None) -> Self:
        """The table in pixels, now that the image's width and height are known."""
        if size is None:
            return self
        return replace(self.scaled(*size) if self.fractional else self, image_size=size, fractional=False)

    def place(self, row: int) -> str:
        """Where a row came from, for messages."""
        return f"{self.source}, {self.line_name} {self.lines[row]}"

    def _columns(self) -> dict[str, Any]:
        return {name: column for name in _COLUMNS if (column := getattr(self, name)) is not None}

    def _frame_bounds(self) -> np.ndarray:
        starts = np.flatnonzero(self.frames[1:] != self.frames[:-1]) + 1
        return np.concatenate([[0], starts, [len(self)]]) if len(self) else starts

    def _require_whole(self, name: str, values: np.ndarray, lowest: int, highest: int) -> None:
        good = (values >= lowest) & (values <= highest) & (values == np.floor(values))
        if not good.all():
            row = int(good.argmin())
            advice = " If the column holds times, replace them by frame numbers." if name == "frame" else ""
            raise InputError(
                f"{self.place(row)}: the {name} is {values[row]:.16g}, "
                f"but must be a whole number from {lowest:,} to {highest:,}.{advice}"
            )

    def _sort_in_place(self) -> None:
        if (self.frames[1:] >= self.frames[:-1]).all():
            return
        order = np.argsort(self.frames, kind="stable")
        for column in self._columns().values():
            for values in np.atleast_2d(column.T):  # one at a time, so that a large file is never held twice
                values[:] = values[..., order]

    def _require_sane_crowds(self) -> None:
        overfull = self.frames[MAX_BOXES:] == self.frames[:-MAX_BOXES]
        if overfull.any():
            place = self.place(int(overfull.argmax()) + MAX_BOXES)
            raise InputError(f"{place}: this frame has more than the limit of {MAX_BOXES:,} boxes.")


def shape_columns(
    count: int,
    masks: Mapping[int, StoredMask] | None = None,
    keypoints: Mapping[int, np.ndarray] | None = None,
    oriented: Mapping[int, np.ndarray] | None = None,
) -> dict[str, Any]:
    """A table's columns for the shapes that some of its rows have, given by row. The others get None or NaN."""
    columns: dict[str, np.ndarray] = {}
    if masks:
        columns["masks"] = np.fromiter(map(masks.get, range(count)), object, count)
    if keypoints:
        columns["keypoints"] = np.full((count, max(map(len, keypoints.values())), 3), np.nan)
        for row, points in keypoints.items():
            columns["keypoints"][row, : len(points)] = points
    if oriented:
        columns["corners"] = np.full((count, 4, 2), np.nan)
        columns["corners"][list(oriented)] = corners_of(np.array(list(oriented.values())))
    return columns


@dataclass(frozen=True)
class ReadOptions:
    """What a reader may be told about a file.

    A reader is a function `(path, ReadOptions) -> BoxTable`. It gives a list of tables for a file of several videos.
    """

    first_frame: int | None = None  # the file's number for the first frame
    class_names: Mapping[int, str] = field(default_factory=dict)
    image_size: tuple[int, int] | None = None  # width and height, for boxes given as fractions
    image_names: Mapping[int, str] = field(default_factory=dict)  # by frame, for formats that refer to image files
    image_ids: Mapping[int, Any] = field(default_factory=dict)  # by frame, for a COCO list of results
    sequence: str | None = None  # which video, in a file that holds several
    length: int | None = None  # the source's number of frames
