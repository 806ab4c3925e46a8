"""The frames that are linked together, with all their boxes in one array."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from trackweave.core.data.detections import CLASS, GROUP, INDEX, OWN_SCORE, Fate
from trackweave.core.data.frame import Frame
from trackweave.core.data.tracks import Change, Tracks
from trackweave.core.runtime.compiled import FrameKernel, helper
from trackweave.multicamera.objects import Objects

SIGHTING = np.dtype(
    [
        ("camera", np.int64),
        ("time", np.float64),
        ("lag", np.float64),  # how much earlier that is than the moment
        ("is_stray", np.bool_),  # its time is unknown, and the moment's stands in
        ("box", np.float64, (4,)),  # in pixels
        ("score", np.float64),  # the detector's own
        ("category", np.float64),  # its class
        ("group", np.int64),
        ("track", np.int64),  # the id that the camera's own tracker reports for it, or 0
        ("row", np.int64),  # in that tracker's result, or -1
        ("detection", np.int64),  # its row in the frame's detections, or -1
        ("index", np.int64),  # in the detections that the caller passed, or -1
        ("former", np.int64),  # the row of the object that its track showed last, or -1
        ("described", np.bool_),  # a cue sets this if it could recognise the object by this box, anywhere
        # The rest is the linking stage's to fill in.
        ("object", np.int64),
        ("plane", np.int64),  # -1 if it has no position
        ("position", np.float64, (2,)),
        ("noise", np.float64, (2, 2)),  # the covariance of that
        ("jacobian", np.float64, (2, 2)),  # the step on the ground for a step of the box's height in the picture
    ],
    align=True,
)

REPORT = np.dtype(
    [
        ("camera", np.int64),
        ("object", np.int64),
        ("sighting", np.int64),  # -1 for a box that is inferred from the other cameras
        ("box", np.float64, (4,)),
    ],
    align=True,
)

_CAMERA, _TIME, _ROWS, _FOUND, _CHANGES, _UNIT, _LAG, _STRAY, _EARLY = 0, 1, 2, 3, 4, 5, 7, 8, 9  # of each shot


class Shot(NamedTuple):
    """One camera's frame, as its own tracker left it."""

    camera: int
    time: float
    frame: Frame
    tracks: Tracks
    tracker: Any
    is_stray: bool = False
    """Whether its clock is too far from the scene's to tell when it was taken."""
    is_early: bool = False
    """Whether its clock has just jumped, and the others may yet follow. Its new tracks wait, like leftovers."""


class Moment:
    """What a linking stage and its cues read.

    A sighting is a box that a camera's own tracker reports, or a detection that it left over.
    """

    __slots__ = (
        "cameras",
        "elapsed",
        "memo",
        "merged",
        "notes",
        "objects",
        "present",
        "shots",
        "sightings",
        "starts",
        "time",
    )

    def __init__(
        self, shots: Sequence[Shot], time: float, elapsed: float, cameras: np.ndarray, objects: Objects, by_class: bool
    ) -> None:
        self.shots, self.cameras, self.objects = shots, cameras, objects
        self.time = time
        """The latest time of any frame so far, in seconds on the scene's clock."""
        self.elapsed = elapsed
        """Seconds since the moment before."""
        self.memo: dict[Any, Any] = {}
        self.merged: list[tuple[int, int]] = []
        """Ids that turned out to be an older one, each with that one."""
        self.notes: list[Any] | None = None
        """Where the linking stage keeps what it needs to explain itself, if it is to."""
        rows, found, fates, changes = [], [], [], []
        heads: list[float] = []
        for camera, when, frame, tracks, _, is_stray, is_early in shots:
            own, detections, changed = tracks.__array__(), frame.detections, tracks.changes
            width, height = (1.0, 1.0) if detections.unit is None else detections.unit[:2]
            rows.append(own)
            found.append(detections.rows)
            fates.append(detections.fates)
            changes.append(changed)
            heads += camera, when, len(own), len(detections.rows), len(changed), width, height, time - when
            heads += is_stray, is_early
        boxes, detected, table = np.concatenate(rows), np.concatenate(found), np.array(heads).reshape(len(shots), -1)
        sightings = np.empty(len(boxes) + len(detected), SIGHTING)
        self.present = table[:, _CAMERA].astype(np.int64)
        """The camera of each shot."""
        self.starts = np.zeros(len(shots) + 1, np.int64)
        """Where each shot's sightings start, and where the last end."""
        count = _gather.call(
            table, boxes, detected, np.concatenate(fates), np.concatenate(changes), by_class, cameras, objects.tracks,
            objects.size, sightings, self.starts,
        )  # fmt: skip
        self.sightings = sightings[:count]
        objects.reserve(count)


@FrameKernel
def _gather(
    heads: np.ndarray, rows: np.ndarray, detections: np.ndarray, fates: np.ndarray, changes: np.ndarray,
    by_class: bool, cameras: np.ndarray, tracks: np.ndarray, size: int, sightings: np.ndarray, starts: np.ndarray,
) -> int:  # fmt: skip
    count = last_row = last_found = last_change = 0
    for shot in range(len(heads)):
        head, first, camera = heads[shot], count, int(heads[shot, _CAMERA])
        first_row, first_found, first_change = last_row, last_found, last_change
        last_row, last_found = first_row + int(head[_ROWS]), first_found + int(head[_FOUND])
        last_change = first_change + int(head[_CHANGES])
        for at in range(first_row, last_row):
            seen, count = sightings[count], count + 1
            _begin(seen, head, rows[at], rows[at, 5], rows[at, 6])
            seen.track, seen.row, seen.index = rows[at, 4], at - first_row, rows[at, 7]
            if seen.index >= 0:
                found = first_found + _place_of(detections[first_found:last_found], INDEX, rows[at, 7])
                _pair(seen, detections[found], found - first_found, by_class)
                fates[found] = Fate.INVALID.value  # it is taken, and these are a copy
        for at in range(first_found, last_found):
            if fates[at] < Fate.SUPPRESSED.value:
                seen, count = sightings[count], count + 1
                _begin(seen, head, detections[at], detections[at, OWN_SCORE], detections[at, CLASS])
                _pair(seen, detections[at], at - first_found, by_class)
        _follow(tracks[camera, :size], rows[first_row:last_row], changes[first_change:last_change], sightings[first:])
        for at in range(first, count if head[_EARLY] else first):
            if sightings[at].former < 0:
                sightings[at].track = 0
        view = cameras[camera]
        view.frames, view.time, starts[shot + 1] = view.frames + 1, head[_TIME], count
        for at in range(first, first if view.is_sized else count):
            view.width, view.height = max(view.width, sightings[at].box[2]), max(view.height, sightings[at].box[3])
    return count


@helper
def _place_of(rows: np.ndarray, column: int, value: float) -> int:
    """The row with this value in a column that rises, or else a neighbour."""
    low, high = 0, len(rows) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rows[middle, column] < value else (low, middle)
    return low


@helper
def _follow(tracks: np.ndarray, rows: np.ndarray, changes: np.ndarray, sightings: np.ndarray) -> None:
    """Find the object that each of a camera's tracks showed last, and forget the tracks that have ended."""
    for at in range(len(changes)):
        for row in range(len(tracks) if changes[at, 1] == Change.ENDED.value else 0):
            if tracks[row] == changes[at, 0]:
                tracks[row] = 0
    for row in range(len(tracks)):
        if tracks[row]:
            for at in range(len(rows)):
                if rows[at, 4] == tracks[row]:
                    sightings[at].former = row
                    break


@helper
def _pair(seen: Any, detection: np.ndarray, row: int, by_class: bool) -> None:
    seen.detection, seen.index, seen.group = row, detection[INDEX], detection[CLASS if by_class else GROUP]


@helper
def _begin(seen: Any, head: np.ndarray, box: np.ndarray, score: float, category: float) -> None:
    seen.camera, seen.time, seen.lag, seen.score, seen.category = (
        head[_CAMERA],
        head[_TIME],
        head[_LAG],
        score,
        category,
    )
    seen.row = seen.detection = seen.index = seen.former = seen.object = seen.plane = seen.group = -1
    seen.track, seen.described, seen.is_stray = 0, False, head[_STRAY] > 0
    for side in range(4):
        seen.box[side] = box[side] * head[_UNIT + side % 2]
