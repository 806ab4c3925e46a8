"""What `MultiCameraTracker.update` returns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from trackweave.core.data.fields import TrackFields, blank_like
from trackweave.core.data.tracks import Change, Event, Tracks
from trackweave.core.errors import ContractError
from trackweave.core.runtime.compiled import FrameKernel, helper
from trackweave.multicamera.moment import Moment
from trackweave.multicamera.objects import Objects

# Columns of a moment's details, beside each row.
_GROUND, _PLANE, _OWN_ROW, _SIZE, _VELOCITY, _DETAILS = 0, 2, 3, 4, 5, 7


class SharedTracks(Tracks):
    """Tracks with the scene's ids. The field `ground` has their positions."""

    __slots__ = ("_changes", "_extra", "_given", "_own")

    def __init__(
        self, rows: np.ndarray, extra: np.ndarray, changes: np.ndarray, time: float, own: Tracks,
        given: Mapping[str, np.ndarray] | None = None,
    ) -> None:  # fmt: skip
        super().__init__(rows, None, own._detections, own.number, time, None, own._names)
        self._extra, self._changes, self._own, self._given = extra, changes, own, given

    def _carried_over(self, values: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        """For each row, the value in the camera's own result, where that has the row."""
        rows = self._extra[:, _OWN_ROW].astype(np.int64)
        otherwise[rows >= 0] = values[rows[rows >= 0]]
        return otherwise

    @property
    def filtered_boxes(self) -> np.ndarray:
        return self._carried_over(self._own.filtered_boxes, self.boxes.copy())

    @property
    def velocities(self) -> np.ndarray:
        return self._carried_over(self._own.velocities, self._extra[:, _VELOCITY:].copy())

    @property
    def fields(self) -> TrackFields:
        if self._fields is None:
            fields, indices = super().fields, self.detection_indices
            for name, values in {**(self._given or {}), **(self._own.fields if len(self._own) else {})}.items():
                gathered = blank_like(values, len(self))
                if self._given and name in self._given and self._given[name].shape[1:] == values.shape[1:]:
                    gathered[indices >= 0] = self._given[name][indices[indices >= 0]]
                fields[name] = self._carried_over(values, gathered)
            fields["ground"] = self._extra[:, _GROUND:_PLANE]
        return super().fields

    @property
    def planes(self) -> np.ndarray:
        """For each row, which of the tracker's `grounds` its position is on, or -1."""
        return self._extra[:, _PLANE].astype(np.int64)

    @property
    def sizes(self) -> np.ndarray:
        """Each object's height in the ground's unit, or NaN."""
        return self._extra[:, _SIZE]

    @property
    def changes(self) -> np.ndarray:
        return self._changes

    @property
    def events(self) -> list[Event]:
        changes = sorted(self._changes.astype(np.int64).tolist())
        return [*(Event(Change(change).name.lower(), track) for track, change in changes), *self._added]


class SceneTracks(Mapping[str, SharedTracks]):
    """The `Tracks` of each camera that had a frame, by name. Later moments never change it."""

    def __init__(self, cameras: dict[str, SharedTracks], objects: SharedTracks) -> None:
        self._cameras = cameras
        self.objects = objects
        """A row for each object in sight of any camera, whose box is its position twice; and the scene's events."""
        self.time = objects.time
        """Seconds since the scene's first frame."""

    def __getitem__(self, name: str) -> SharedTracks:
        return self._cameras[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._cameras)

    def __len__(self) -> int:
        return len(self._cameras)

    def __repr__(self) -> str:
        return f"SceneTracks({self._cameras})"


def results_of(moment: Moment, reports: np.ndarray, names: Sequence[str], number: int, start: float) -> SceneTracks:
    """Make rows of a linking stage's reports, and events of how they differ from the last ones."""
    objects, shots = moment.objects, moment.shots
    rows, extra = np.empty((len(reports) + objects.size, 8)), np.empty((len(reports) + objects.size, _DETAILS))
    changes, ends = np.empty((2 * (len(shots) + 1) * objects.size, 2)), np.empty((len(shots) + 1, 2), np.int64)
    if not _tabulate.call(
        reports, moment.sightings, moment.present, moment.time, objects.rows, objects.size, objects.glimpses,
        objects.reported, np.full(objects.size, -1), rows, extra, changes, ends,
    ):  # fmt: skip
        raise ContractError("reports must follow the order of the shots, with each object at most once in a shot")
    *bounds, (last_row, last_change) = ends.tolist()
    changes, cameras, row, change = changes[:last_change].copy(), {}, 0, 0
    for (camera, time, frame, own, *_), (end, changed) in zip(shots, bounds, strict=True):
        if (unit := frame.detections.unit) is not None:
            rows[row:end, :4] /= unit
        cameras[names[camera]] = SharedTracks(
            rows[row:end], extra[row:end], changes[change:changed], time - start, own, frame.given_fields
        )
        row, change = end, changed
    whole = Tracks(rows[:0], number=number, class_names=shots[0].tracks.class_names)
    scene = SharedTracks(rows[row:last_row], extra[row:last_row], changes[change:], moment.time - start, whole)
    if moment.merged:
        scene.add_events(Event("merged", newer, into=kept) for newer, kept in moment.merged)
    return SceneTracks(cameras, scene)


def endings(objects: Objects, names: Sequence[str], numbers: Sequence[int], time: float) -> SceneTracks:
    """A result without rows, in which everything that was ever reported and still lives ends."""
    *cameras, scene = (
        _ending(ids[ids != 0], number, time) for ids, number in zip(objects.reported, numbers, strict=True)
    )
    return SceneTracks(dict(zip(names, cameras, strict=True)), scene)


def nothing_new(number: int, time: float) -> SceneTracks:
    return SceneTracks({}, _ending(np.empty(0), number, time))


def _ending(ids: np.ndarray, number: int, time: float) -> SharedTracks:
    changes, rows = np.column_stack([np.abs(ids), np.full(len(ids), float(Change.ENDED))]), np.empty((0, 8))
    return SharedTracks(rows, np.empty((0, _DETAILS)), changes, time, Tracks(rows, number=number))


@FrameKernel
def _tabulate(
    reports: np.ndarray, sightings: np.ndarray, present: np.ndarray, time: float, objects: np.ndarray, size: int,
    glimpses: np.ndarray, reported: np.ndarray, marks: np.ndarray, rows: np.ndarray, extra: np.ndarray,
    changes: np.ndarray, ends: np.ndarray,
) -> bool:  # fmt: skip
    count = changed = 0
    for shot in range(len(present)):
        camera = present[shot]
        while count < len(reports) and reports[count].camera == camera:
            report = reports[count]
            if not 0 <= report.object < size or marks[report.object] == shot or report.sighting >= len(sightings):
                return False
            marks[report.object] = shot
            _describe(objects[report.object], count, rows, extra)
            for side in range(4):
                rows[count, side] = report.box[side]
            last = glimpses[camera, report.object]
            rows[count, 5], rows[count, 6] = last.score, last.category
            if report.sighting >= 0:
                rows[count, 7], extra[count, _OWN_ROW] = (
                    sightings[report.sighting].index,
                    sightings[report.sighting].row,
                )
            count += 1
        changed = _note_changes(objects, size, reported, camera, marks, shot, changes, changed)
        ends[shot, 0], ends[shot, 1] = count, changed
    if count < len(reports):
        return False
    for row in range(size):
        thing = objects[row]
        if thing.shown and (marks[row] >= 0 or thing.until[0] >= time):
            marks[row] = len(present)
            _describe(thing, count, rows, extra)
            for side in range(4):
                rows[count, side] = extra[count, _GROUND + side % 2]
            extra[count, _VELOCITY], extra[count, _VELOCITY + 1] = thing.velocity[0], thing.velocity[1]
            count += 1
    changed = _note_changes(objects, size, reported, len(reported) - 1, marks, len(present), changes, changed)
    ends[len(present), 0], ends[len(present), 1] = count, changed
    return True


@helper
def _describe(thing: Any, at: int, rows: np.ndarray, extra: np.ndarray) -> None:
    rows[at, 4], rows[at, 5], rows[at, 6], rows[at, 7] = thing.id, thing.score, thing.category, -1
    for axis in range(2):
        extra[at, _GROUND + axis], extra[at, _VELOCITY + axis] = thing.estimate[axis] if thing.plane >= 0 else np.nan, 0
    extra[at, _PLANE], extra[at, _OWN_ROW], extra[at, _SIZE] = (
        thing.plane,
        -1,
        thing.stature if thing.plane >= 0 else np.nan,
    )


@helper
def _note_changes(
    objects: np.ndarray, size: int, reported: np.ndarray, camera: int, marks: np.ndarray, mark: int,
    changes: np.ndarray, count: int,
) -> int:  # fmt: skip
    for row in range(size):
        before, is_here = reported[camera, row], marks[row] == mark
        if not (before or is_here):
            continue
        now = objects[row].id
        if before and abs(before) != now:
            changes[count, 0], changes[count, 1], count, before = abs(before), Change.ENDED.value, count + 1, 0
        if is_here != (before > 0):
            change = Change.LOST if before > 0 else Change.FOUND if before else Change.STARTED
            changes[count, 0], changes[count, 1], count = now, change.value, count + 1
        reported[camera, row] = now if is_here else -abs(before)
    return count
