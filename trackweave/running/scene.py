"""The loop that takes a scene's cameras through their trackers together, and links them."""

import time
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from trackweave.core.data.tracks import Tracks
from trackweave.core.errors import InputError, RecipeError, TrackweaveWarning
from trackweave.io.cameras import Placement
from trackweave.io.frames import SourceFrame
from trackweave.io.results import GROUND_COLUMNS
from trackweave.io.sources import Clip
from trackweave.multicamera.results import SceneTracks
from trackweave.multicamera.tracker import MultiCameraTracker
from trackweave.multicamera.views import View
from trackweave.running.aligning import FirstPass, align
from trackweave.running.analysing import measures_of
from trackweave.running.loading import Loader
from trackweave.running.moments import moments_of
from trackweave.running.run import Prepare, Run, Tracked
from trackweave.running.scene_doubts import SharedSightings, misplaced_stages
from trackweave.running.settings import Settings
from trackweave.views import Alignment

SCENE = "scene"  # what the events, the summary and the video of the whole are called, beside the cameras'
UNKNOWN_SIZE = 640, 360


class SceneMoment(NamedTuple):
    frames: dict[str, SourceFrame]
    """Of the cameras that have one."""
    tracks: SceneTracks


class CameraRun(Run):
    """A camera's own tracker. Its tracks end with the scene's, under the shared ids."""

    def close(self, last: Tracks | None) -> None:
        pass


def warn_of_notes(alignment: Alignment) -> None:
    _warn(alignment.notes)


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, TrackweaveWarning, stacklevel=3)


class SceneRun(Run):
    """A run whose sequence is the ground, whose frames are moments, and whose tracks are the objects.

    Making one learns the homographies that files lack: `watch` gets the runs of that pass, and `tell` its result.
    """

    def __init__(
        self,
        clips: Sequence[Clip],
        settings: Settings,
        replay: Prepare | None = None,
        watch: Callable[[list[Run]], None] | None = None,
        tell: Callable[[Alignment], None] = warn_of_notes,
    ) -> None:
        _check(clips, settings)
        self.placements = Placement.of(clips, settings.homographies, settings.offsets)
        self.alignment: Alignment | None = None
        self._loader, first = Loader(settings, len(clips), replay), None
        self._loader.read_together(clips)
        unplaced = [name for name, placement in self.placements.items() if placement.homography is None]
        if unplaced and len(clips) > 1 and not clips[0].live:
            # A mistake in the recipe is to show before the long pass.
            MultiCameraTracker({clip.name: np.eye(3) for clip in clips}, settings.recipe)
            first = FirstPass(clips, self._loader, self.placements)
            if watch:
                watch(first.runs)
            self.alignment, self.placements = align(first, self.placements)
            tell(self.alignment)
        elif unplaced and len(clips) > 1:
            message = (
                f"there is no homography for {', '.join(unplaced)}, so only appearance and time can link there. Where "
                "views overlap, record them, run `trackweave align`, and pass its files with --homographies."
            )
            _warn([message])

        self.linker = self._linker(clips, settings)
        self.cameras = self._loader.runs(
            clips, CameraRun, lambda run: self.linker.adopt(run.sequence.name, run.tracker)
        )
        measures = [*(GROUND_COLUMNS if self.linker.grounds else ()), *measures_of(self.linker.host)]
        measures += [name for run in self.cameras for name in run.measures]  # the cameras may share one table
        for run in self.cameras:
            run.found, run.measures = first.found[run.sequence.name] if first else {}, list(dict.fromkeys(measures))
        self.linker.host.assembly.detectors.learn_names(self.cameras[0].tracker.class_names)

        fastest = max((run.sequence for run in self.cameras), key=lambda clip: (clip.fps, clip.length or 0))
        self.sequence = Clip(SCENE, "the scene", fastest.fps, fastest.length, live=fastest.live)
        self.settings, self.tracker, self.table, self.needs_pixels = settings, self.linker.host, None, False
        self.started, self.position, self.count, self.closing_events = time.monotonic(), 0, 0, []
        self.moment: SceneMoment | None = None
        """The latest."""
        self._endings: SceneTracks | None = None
        self.sizes = {run.sequence.name: _size_of(run) for run in self.cameras}
        """Each picture's width and height."""
        _warn(misplaced_stages(self.linker, self.sizes))

    def _linker(self, clips: Sequence[Clip], settings: Settings) -> MultiCameraTracker:
        groups = self.alignment.groups if self.alignment else []
        grounds = {name: group[0] for group in groups for name in group}
        views = {
            clip.name: View(
                self.placements[clip.name].homography, clip.fps, clip.size, ground=grounds.get(clip.name, ""),
                folder=clip.folder,
            )
            for clip in clips
        }  # fmt: skip
        return MultiCameraTracker(views, settings.recipe, device=settings.device)

    @property
    def counts(self) -> dict[str, int]:
        return {"frames": self.count} | {what: count for what, count in self.linker.counts.items() if what != "moments"}

    def moments(self, images: bool = False) -> Generator[SceneMoment, None, None]:
        """Yield the linked tracks of each moment. The last one has no frames: in it, everything ends."""
        sightings = SharedSightings()
        for moment in moments_of(self.cameras, self.placements, self._loader.networks, images):
            stepped = {one.source.sequence: (one.frame, one.tracks) for one in moment}
            tracks = self.linker.link(stepped, {one.source.sequence: one.time for one in moment})  # type: ignore[arg-type]
            self.position = self.count = self.count + 1
            self.moment = SceneMoment({one.source.sequence: one.source for one in moment}, tracks)
            sightings.note(tracks)
            yield self.moment
        if all(placement.homography is not None for placement in self.placements.values()):
            _warn(sightings.doubts())
        for run in () if self.sequence.live else self.cameras:
            run.warn_about_detections()
        yield SceneMoment({}, self._end())

    def tracked(self, images: bool = False) -> Iterator[Tracked]:
        """Yield each camera's frame of a moment with its tracks, and then the moment itself with the objects."""
        for frames, tracks in self.moments(images):
            for name, source in frames.items():
                yield source, tracks[name]
            if frames:
                yield SourceFrame(self.count, tracks.time, None, SCENE, source.wall_time), tracks.objects

    def close(self, last: Tracks | None = None) -> None:
        self._end()

    def _end(self) -> SceneTracks:
        if self._endings is None:
            self._endings = self.linker.close()
            self.closing_events = self._endings.objects.events
            for run in self.cameras:
                run.closing_events = self._endings[run.sequence.name].events
        return self._endings


def _size_of(run: Run) -> tuple[float, float]:
    """A file of boxes says only how far they reach."""
    if run.sequence.size or run.table is None or not len(run.table):
        return run.sequence.size or UNKNOWN_SIZE
    return tuple(np.percentile(np.nan_to_num(run.table.boxes[:, 2:]), 99.9, axis=0).clip(1e-3).tolist())


def _check(clips: Sequence[Clip], settings: Settings) -> None:
    if stages := settings.recipe.of_kind("postprocess"):
        names = ", ".join(stage.name for stage in stages)
        raise RecipeError(f"recipe '{settings.recipe.name}' links cameras frame by frame, so it cannot have {names}")
    for clip in clips:
        if clip.name == SCENE:
            raise InputError(f"a camera cannot be called '{SCENE}', as the whole is. Name it, as in door={clip.origin}")
