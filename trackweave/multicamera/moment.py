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
        ("box", np.float64, (4,)),  # in pixels
        ("score", np.float64),  # the detector's own
        ("category", np.float64),  # its class
        ("group", np.int64),
        ("track", np.int64),  # the id that the camera's own tracker reports for it, or 0
        ("row", np.int64),  # in that tracker's result, or -1
        ("detection", np.int64),  # its row in the frame's detections, or -1
        ("index", np.int64),  # in the detections that the caller passed, or -1
        ("former", np.int64),  # the row of the object that its track showed last, or -1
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


class Shot(NamedTuple):
    """One camera's frame, as its own tracker left it."""

    camera: int
    time: float
    frame: Frame
    tracks: Tracks
    tracker: Any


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
        rows, found, fates, changes, heads = [], [], [], [], []
        for camera, when, frame, tracks, _ in shots:
            own, detections, changed = tracks.__array__(), frame.detections, tracks.changes
            width, height = (1.0, 1.0) if detections.unit is None else detections.unit[:2]
            rows.append(own)
            found.append(detections.rows)
            fates.append(detections.fates)
            changes.append(changed)
            heads += camera, when, len(own), len(detections.rows), len(changed), width, height
        boxes, detected, table = np.concatenate(rows), np.concatenate(found), np.array(heads).reshape(len(shots), -1)
        sightings = np.empty(len(boxes) + len(detected), SIGHTING)
        self.present = table[:, 0].astype(np.int64)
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
    count = first_row = first_found = first_change = 0
    for shot in range(len(heads)):
        camera, reported, found, changed = (
            int(heads[shot, 0]),
            int(heads[shot, 2]),
            int(heads[shot, 3]),
            int(heads[shot, 4]),
        )
        first = count
        for row in range(reported):
            seen, at = sightings[count], first_row + row
            _begin(seen, heads, shot, rows, at, rows[at, 5], rows[at, 6])
            seen.track, seen.row, seen.index = rows[at, 4], row, rows[at, 7]
            count += 1
        for detection in range(found):
            at, taken = first_found + detection, first
            while taken < first + reported and sightings[taken].index != detections[at, INDEX]:
                taken += 1
            if taken == first + reported:
                if fates[at] >= Fate.SUPPRESSED.value:
                    continue
                taken, count = count, count + 1
                _begin(sightings[taken], heads, shot, detections, at, detections[at, OWN_SCORE], detections[at, CLASS])
            seen = sightings[taken]
            seen.detection, seen.index = detection, detections[at, INDEX]
            seen.group = seen.category if by_class else detections[at, GROUP]
        for at in range(first_change, first_change + changed):
            if changes[at, 1] == Change.ENDED.value:
                for row in range(size):
                    if tracks[camera, row] == changes[at, 0]:
                        tracks[camera, row] = 0
        for row in range(size):
            if tracks[camera, row]:
                for taken in range(first, first + reported):
                    if sightings[taken].track == tracks[camera, row]:
                        sightings[taken].former = row
                        break
        view = cameras[camera]
        view.frames, view.time = view.frames + 1, heads[shot, 1]
        if not view.is_sized:
            for taken in range(first, count):
                view.width, view.height = (
                    max(view.width, sightings[taken].box[2]),
                    max(view.height, sightings[taken].box[3]),
                )
        first_row, first_found, first_change = first_row + reported, first_found + found, first_change + changed
        starts[shot + 1] = count
    return count


@helper
def _begin(seen: Any, heads: np.ndarray, shot: int, boxes: np.ndarray, at: int, score: float, category: float) -> None:
    seen.camera, seen.time, seen.score, seen.category, seen.track = heads[shot, 0], heads[shot, 1], score, category, 0
    seen.row = seen.detection = seen.index = seen.former = seen.object = seen.plane = seen.group = -1
    for side in range(4):
        seen.box[side] = boxes[at, side] * heads[shot, 5 + side % 2]
