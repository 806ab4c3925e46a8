"""One object that tracks several cameras as one scene."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from operator import itemgetter
from typing import Any

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.tracks import Tracks
from trackweave.core.errors import InputError, RecipeError, TrackweaveError, nearest
from trackweave.core.recipe.resolve import Recipe, RecipeSource, load_recipe
from trackweave.core.runtime.trace import Decision
from trackweave.core.runtime.tracker import Tracker
from trackweave.core.runtime.validation import warn
from trackweave.multicamera.analysing import YOUNG, analyse_ground, keep_camera_stages, keep_ground_stages
from trackweave.multicamera.clock import SceneClock
from trackweave.multicamera.kinds import Linking
from trackweave.multicamera.moment import Moment, Shot
from trackweave.multicamera.objects import Objects
from trackweave.multicamera.results import SceneTracks, endings, nothing_new, results_of
from trackweave.multicamera.saving import SavedScene, load_detectors, read_scene, write_scene
from trackweave.multicamera.views import View, as_views, camera_table, is_finite, plane_names

_MOST_FRACTION = 2.0
_NOTHING: Mapping[str, Any] = {}

ByCamera = Mapping[str, Any] | None


class MultiCameraTracker:
    """Follows objects through several cameras, online, with ids that mean the same in all of them.

    `cameras` is a list of names, or a dict with a homography, None or a `View` for each name. `fps` is the rate of the
    cameras that state none, and of calls without a timestamp. The other arguments are as for `Tracker`.
    """

    def __init__(
        self,
        cameras: Mapping[str, Any] | Iterable[str],
        recipe: RecipeSource = "multi-camera",
        overrides: Mapping[str, Any] | None = None,
        fps: float | None = None,
        *,
        device: str | None = None,
        class_names: Mapping[int, str] | Sequence[str] | None = None,
    ) -> None:
        self.recipe: Recipe = load_recipe(recipe, overrides)
        if not self.recipe.of_kind("linking"):
            raise RecipeError(f"recipe '{self.recipe.name}' has no linking stage. Use 'multi-camera', or extend it.")
        if not self.recipe.of_kind("cue"):
            raise RecipeError(
                f"recipe '{self.recipe.name}' has no cue to link by. Add 'position', or extend 'multi-camera'."
            )
        self.views: dict[str, View] = as_views(cameras, 30.0 if fps is None else fps)
        self.grounds = plane_names(self.views)
        fps = max(view.fps or 0.0 for view in self.views.values()) if fps is None else fps
        self.host = Tracker(self.recipe, None, fps, device=device, class_names=class_names)
        """Holds the stages that serve the whole scene. It tracks no frame."""
        self.trackers = {name: self._new_tracker(view) for name, view in self.views.items()}
        """Each camera's own."""
        self.explaining = False
        """Whether to keep what `explain` needs."""
        self._names = list(self.views)
        self._numbers = {name: number for number, name in enumerate(self._names)}
        self._sharing: set[str] = set()
        self._unchecked = {name for name, view in self.views.items() if view.homography is not None and view.size}
        self._join_up()
        self._clear()

    def _new_tracker(self, view: View, share: Tracker | None = None) -> Tracker:
        device, names = self.host.context.device, self.host.context.class_names
        return Tracker(self.recipe, None, view.fps, device=device, folder=view.folder, class_names=names, share=share)

    def _join_up(self) -> None:
        self._linking: Linking = self.host.assembly.of_kind("linking")[0]
        self._linking.cues = self.host.assembly.of_kind("cue")
        for stage in (self._linking, *self._linking.cues):
            stage.camera_names = self._names
            self.host.assembly.loaded(stage.name)
        self._has_analysis = bool(self.recipe.of_kind("analysis"))
        keep_ground_stages(self.host, self._names, bool(self.grounds))
        for name, tracker in self.trackers.items():
            self.adopt(name, tracker)

    def adopt(self, camera: str, tracker: Tracker) -> None:
        """Use a tracker of your own for a camera. It must be made from the same recipe."""
        keep_camera_stages(tracker, camera, self.host.analyses.stages)
        tracker.assembly._uninstalled = self.host.assembly._uninstalled  # so that a missing extra is told once
        self.trackers[camera] = tracker

    def _clear(self) -> None:
        self._cameras, self._objects = camera_table(self.views), Objects(len(self.views))
        for stage in (self._linking, *self._linking.cues):
            self._objects.declare(stage, **stage.object_columns())
        self._moment: Moment | None = None
        self._clock = SceneClock()

    def update(
        self,
        detections: ByCamera = None,
        images: ByCamera = None,
        embeddings: ByCamera = None,
        timestamp: float | Mapping[str, float] | None = None,
        *,
        fields: ByCamera = None,
    ) -> SceneTracks:
        """Track a frame of each camera that has one now. Each argument is a dict by camera of what `Tracker` takes.

        `timestamp` is in seconds, for all frames or for each. Without it, a call is one frame at `fps` after the last.
        """
        detections, images = self._by_camera(detections, "detections"), self._by_camera(images, "images")
        embeddings, fields = self._by_camera(embeddings, "embeddings"), self._by_camera(fields, "fields")
        names = [name for name in self._names if detections.get(name) is not None or images.get(name) is not None]
        if (embeddings or fields) and (strays := {*embeddings, *fields}.difference(names)):
            raise InputError(f"camera '{min(strays)}' has embeddings or fields, but no detections")
        times, frames, tracked = self._times(names, timestamp), [], {}
        try:
            for name in names:  # all input is checked before any track changes
                rows, image, given = detections.get(name), images.get(name), fields.get(name)
                tracker = self.trackers[name] if rows is not None else self._detecting(name)
                if embeddings.get(name) is not None:
                    given = {**(given or {}), "embeddings": embeddings[name]}
                number = tracker._clock.number + 1
                tracker._clock.check_unit(times[name])
                detect = rows is not None or tracker.is_due(number, times[name], image)
                frames.append(tracker.accept(number, times[name], image, rows, given, None, detect))
            for name, frame in zip(names, frames, strict=True):
                tracked[name] = frame, self.trackers[name].step(frame)
        except TrackweaveError as error:
            error.args = (f"camera '{name}': {error}",)
            raise
        if not names and timestamp is None and self._clock.moments:
            self._clock.skipped += 1
        return self.link(tracked, times)

    def _detecting(self, name: str) -> Tracker:
        """A camera's tracker. One that has not begun is made to use the same loaded detector as the others."""
        if name not in self._sharing and not self.trackers[name].counts["frames"]:
            load_detectors(self.host)
            self.adopt(name, self._new_tracker(self.views[name], share=self.host))
        self._sharing.add(name)
        return self.trackers[name]

    def _by_camera(self, given: Any, what: str) -> Mapping[str, Any]:
        if given is None:
            return _NOTHING
        if not isinstance(given, dict | Mapping):
            raise InputError(
                f"{what} are a dict by camera, as in {{'{self._names[0]}': ...}}, not {type(given).__name__}"
            )
        if not given.keys() <= self.views.keys():
            unknown = next(name for name in given if name not in self.views)
            raise InputError(f"{what}: there is no camera {unknown!r}. {nearest(unknown, self.views)}")
        return given

    def _times(self, names: Sequence[str], timestamp: Any) -> dict[str, float]:
        """Each frame's time on its camera's own clock."""
        if timestamp is None:
            progress = self._clock
            now = progress.time + (1 + progress.skipped) / self.host.context.fps if progress.moments else 0.0
            return {name: now - progress.shift - self.views[name].offset for name in names}
        if is_finite(timestamp):
            return dict.fromkeys(names, float(timestamp))
        if not isinstance(timestamp, Mapping):
            raise InputError(f"a timestamp is a finite number of seconds, or a dict of those, not {timestamp!r:.60}")
        for name in names:
            if not is_finite(time := timestamp.get(name)):
                raise InputError(f"camera '{name}': a timestamp is a finite number of seconds, not {time!r:.60}")
        return {name: float(timestamp[name]) for name in names}

    def link(self, tracked: Mapping[str, tuple[Frame, Tracks]], times: Mapping[str, float]) -> SceneTracks:
        """The second half of `update`, for frames that `trackers` have tracked, at times on their own clocks."""
        progress = self._clock
        if not self._by_camera(tracked, "frames"):
            return nothing_new(progress.moments, progress.time - progress.start)
        elapsed = progress.advance({name: float(times[name] + self.views[name].offset) for name in tracked})
        shots = self._shots(tracked)
        by_class = self.recipe.options.class_groups == "all"
        moment = Moment(shots, progress.time, elapsed, self._cameras, self._objects, by_class)
        if self.explaining:
            self._moment, moment.notes = moment, []
        try:
            result = results_of(moment, self._linking.work(moment), self._names, progress.moments, progress.start)
        except Exception as error:
            raise self.host.assembly.blame(error, progress.moments, self._linking)  # noqa: B904
        if self._has_analysis:
            self._analyse(shots, result)
        return result

    def _shots(self, tracked: Mapping[str, tuple[Frame, Tracks]]) -> list[Shot]:
        shots, clock = [], self._clock
        for name, (frame, tracks) in tracked.items():
            number, is_stray = self._numbers[name], name in clock.strays
            if frame.image is not None and self.views[name].size is None:
                camera = self._cameras[number]
                (camera["height"], camera["width"]), camera["is_sized"] = frame.image.shape[:2], True
            if name in self._unchecked and len(frame.detections):
                self._check_pixels(name, frame)
            time = clock.time if is_stray else clock.last[name]
            shots.append(
                Shot(number, time, frame, tracks, self.trackers[name], is_stray, is_stray and clock.is_early(name))
            )
        return sorted(shots, key=itemgetter(0))

    def _check_pixels(self, name: str, frame: Frame) -> None:
        self._unchecked.remove(name)
        if frame.detections.unit is None and frame.detections.boxes.max() <= _MOST_FRACTION:
            warn(
                f"the boxes of camera '{name}' look like fractions of its picture, but a homography takes pixels. "
                "Multiply them by its size, or pass its images too."
            )

    def _analyse(self, shots: Sequence[Shot], result: SceneTracks) -> None:
        if self.host.analyses.stages:
            objects = self._objects.rows[: self._objects.size]
            is_young = objects["alive"] & (objects["born"] > self._clock.time - YOUNG)
            analyse_ground(self.host, result, objects["id"][is_young])
        for shot in shots:
            shot.tracker.analyses.analyse(shot.frame, result[self._names[shot.camera]])

    def explain(self, id: int) -> list[Decision]:
        """What linking decided about an object in the last moment, and why."""
        if self._moment is None:
            raise InputError("there is nothing to explain: set explaining = True before the moment in question")
        rows = np.flatnonzero((self._objects.rows["id"] == id) & (id > 0))
        return self._linking.explain_object(self._moment, int(rows[0])) if len(rows) else []

    def close(self) -> SceneTracks:
        """End every object, as when the videos are over. The result has no rows, only events."""
        progress, numbers = self._clock, [tracker._clock.number for tracker in self.trackers.values()]
        result = endings(self._objects, self._names, [*numbers, progress.moments], progress.time - progress.start)
        self._objects.release(np.arange(self._objects.size))
        self._objects.reported[:] = 0
        for tracker in self.trackers.values():
            tracker.close()
        for tracker, tracks in zip(
            (*self.trackers.values(), self.host), (*result.values(), result.objects), strict=True
        ):
            ended = tracks.events
            tracks.add_events(tracker.analyses.close(ended, tracks.number, tracks.time)[len(ended) :])
        return result

    def reset(self) -> None:
        """Become a new tracker, without loading any model again."""
        for tracker in (self.host, *self.trackers.values()):
            tracker.reset()
        self._clear()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the recipe, the views and all state to one file, from which `load` goes on exactly."""
        objects = self._objects
        progress = {**asdict(self._clock), "size": objects.size, "last_id": objects.last_id}
        arrays = {"cameras": self._cameras, **objects.export()}
        write_scene(
            path,
            SavedScene(
                self.views, progress | {"sharing": sorted(self._sharing)}, arrays, [self.host, *self.trackers.values()]
            ),
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, device: str | None = None) -> "MultiCameraTracker":
        views, progress, arrays, (host, *trackers) = read_scene(path, device)
        scene = cls(views, host.recipe, None, host.context.fps, device=device)
        scene.host, scene.trackers = host, dict(zip(views, trackers, strict=True))
        scene._join_up()
        scene._cameras = arrays.pop("cameras").view(scene._cameras.dtype)
        scene._objects.restore(arrays)
        scene._objects.size, scene._objects.last_id = progress.pop("size"), progress.pop("last_id")
        scene._sharing, scene._clock = set(progress.pop("sharing")), SceneClock(**progress)
        return scene

    @property
    def learned(self) -> dict[str, dict[str, Any]]:
        """What linking and its cues have estimated from the streams so far, by stage."""
        return {stage.name: found for stage in (*self._linking.cues, self._linking) if (found := stage.learned())}

    @property
    def summary(self) -> dict[str, dict[str, Any]]:
        """What the analysis stages on the ground have found so far. Those in a picture are in its camera's tracker."""
        return self.host.summary

    @property
    def counts(self) -> dict[str, int]:
        """The `moments` and `objects` so far, and how often the unusual has happened, such as `merged objects`."""
        unusual = {key: count for key, count in self.host.counts.items() if key not in ("frames", "invalid detections")}
        return {"moments": self._clock.moments, "objects": self._objects.last_id, **unusual}
