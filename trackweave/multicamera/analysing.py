"""Analysis in a scene. A stage works on the ground, where each object is seen once, or in cameras' pictures."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from trackweave.core.data.fields import blank_like
from trackweave.core.data.frame import Frame
from trackweave.core.data.tracks import CHANGE, DETAILS, LIVING_ID, VELOCITY, Tracks
from trackweave.core.errors import RecipeError, nearest
from trackweave.core.runtime.tracker import Tracker
from trackweave.multicamera.results import SceneTracks, SharedTracks

YOUNG = 1.0  # seconds
BESIDE = 0.5  # of an object's height


def keep_ground_stages(host: Tracker, cameras: Collection[str], has_ground: bool) -> None:
    """A stage that has `move_to_ground` goes there, unless its `camera` names one or that method returns False."""
    kept = []
    for stage in host.analyses.stages:
        if (camera := getattr(stage, "camera", None)) is not None and camera not in cameras:
            raise RecipeError(f"{stage.name}.camera: there is no camera '{camera}'. {nearest(camera, cameras)}")
        if camera is None and hasattr(stage, "move_to_ground") and stage.move_to_ground(has_ground):
            kept.append(stage)
    _keep(host, kept)


def keep_camera_stages(tracker: Tracker, camera: str, on_ground: Iterable[Any]) -> None:
    taken = {stage.name for stage in on_ground}
    in_pictures = [stage for stage in tracker.analyses.stages if stage.name not in taken]
    _keep(tracker, [stage for stage in in_pictures if getattr(stage, "camera", None) in (None, camera)])


def _keep(tracker: Tracker, stages: list[Any]) -> None:
    tracker.analyses.stages, tracker.analyses_in_step = stages, False  # they are to see the shared ids
    for stage in stages:
        if hasattr(stage, "join_scene"):
            stage.join_scene()


def analyse_ground(host: Tracker, result: SceneTracks, young: np.ndarray) -> None:
    """Add the events to the objects, and the fields to their rows in every camera as well. `young` are ids."""
    objects = result.objects
    placed = np.flatnonzero((objects.planes == 0) & (objects.sizes > 0) & ~_may_be_duplicates(objects, young))
    squares = _as_squares(objects, placed)
    host.analyses.analyse(Frame(objects.number), squares)
    objects.add_events(event for event in squares.events if "stage" in event.details)
    row_of = {track: row for row, track in enumerate(squares.ids.tolist())}
    for name in squares.fields:
        values = squares.fields[name]
        values = np.concatenate([values, blank_like(values, 1)])
        for tracks in (objects, *result.values()):
            tracks.fields[name] = values[[row_of.get(track, -1) for track in tracks.ids.tolist()]]


def _may_be_duplicates(objects: SharedTracks, young: np.ndarray) -> np.ndarray:
    """A young object beside an older one is often that one, seen by another camera, and is about to be merged."""
    ids, places, doubtful = objects.ids, objects.boxes[:, :2], np.zeros(len(objects), bool)
    for row in (row for track in young.tolist() for row in np.flatnonzero(ids == track)):
        doubtful[row] = (np.hypot(*(places[ids < ids[row]] - places[row]).T) < BESIDE * objects.sizes[row]).any()
    return doubtful


def _as_squares(objects: SharedTracks, placed: np.ndarray) -> Tracks:
    """Each is as wide as its object is tall, so that margins, which are in sizes of a box, need no unit."""
    rows, changes = objects[placed], objects.changes
    rows[:, :4] += objects.sizes[placed, None] * (-0.5, -0.5, 0.5, 0.5)
    details = np.zeros((max(len(rows), len(changes)), DETAILS))
    details[: len(rows), VELOCITY : VELOCITY + 2] = objects.velocities[placed]
    details[: len(changes), LIVING_ID : CHANGE + 1] = changes
    return Tracks(rows, details, number=objects.number, time=objects.time)
