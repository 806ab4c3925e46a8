"""The loop that takes a scene's cameras through their trackers together, and links them."""

import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from trackweave.core.data.tracks import Tracks
from trackweave.core.errors import InputError, RecipeError, TrackweaveWarning
from trackweave.io.cameras import Placement
from trackweave.io.frames import SourceFrame
from trackweave.io.ground_map import Footprint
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
from trackweave.running.settings import Settings
from trackweave.views import Alignment

SCENE = "scene"  # what the events, the summary and the video of the whole are called, beside the cameras'


class SceneMoment(NamedTuple):
    frames: dict[str, SourceFrame]
    """Of the cameras that have one."""
    tracks: SceneTracks


class CameraRun(Run):
    """A camera's own tracker. Its tracks end with the scene's, under the shared ids."""

    def close(self, last: Tracks | None) -> None:
        pass


def warn_of_notes(alignment: Alignment) -> None:
    for note in alignment.notes:
        warnings.warn(note, TrackweaveWarning, stacklevel=2)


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
            warnings.warn(message, TrackweaveWarning, stacklevel=2)

        self.linker = self._linker(clips, settings)
        self.cameras = self._loader.runs(
            clips, CameraRun, lambda run: self.linker.adopt(run.sequence.name, run.tracker)
        )
        for run in self.cameras:
            run.found = first.found[run.sequence.name] if first else {}
            run.measures += [*GROUND_COLUMNS, *measures_of(self.linker.host)] if self.linker.grounds else []
        self.linker.host.assembly.detectors.learn_names(self.cameras[0].tracker.class_names)

        fastest = max((run.sequence for run in self.cameras), key=lambda clip: (clip.fps, clip.length or 0))
        self.sequence = Clip(SCENE, "the scene", fastest.fps, fastest.length, live=fastest.live)
        self.settings, self.tracker, self.table, self.needs_pixels = settings, self.linker.host, None, False
        self.started, self.position, self.count, self.closing_events = time.monotonic(), 0, 0, []
        self.moment: SceneMoment | None = None
        """The latest."""
        self._endings: SceneTracks | None = None
        self._warn_of_misplaced()

    def _warn_of_misplaced(self) -> None:
        """Pixels that were given as points on the ground would count nothing without a word."""
        views = [view for view in self.linker.views.values() if view.ground in self.linker.grounds[:1]]
        covered = [
            Footprint.of(view.homography, view.size) for view in views if view.size and view.homography is not None
        ]
        for stage in self.tracker.analyses.stages if covered else ():
            for points in (np.array(shape.points) for shape in stage.drawing()[:1]):
                if not any(footprint.is_near(points) for footprint in covered):
                    message = (
                        f"'{stage.name}' lies on the ground, far from what the cameras see; --video shows the "
                        f"coordinates. If its points are pixels, say of which camera with {stage.name}.camera=NAME."
                    )
                    warnings.warn(message, TrackweaveWarning, stacklevel=2)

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
        for moment in moments_of(self.cameras, self.placements, self._loader.networks, images):
            stepped = {one.source.sequence: (one.frame, one.tracks) for one in moment}
            tracks = self.linker.link(stepped, {one.source.sequence: one.time for one in moment})  # type: ignore[arg-type]
            self.position = self.count = self.count + 1
            self.moment = SceneMoment({one.source.sequence: one.source for one in moment}, tracks)
            yield self.moment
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


def _check(clips: Sequence[Clip], settings: Settings) -> None:
    if stages := settings.recipe.of_kind("postprocess"):
        names = ", ".join(stage.name for stage in stages)
        raise RecipeError(f"recipe '{settings.recipe.name}' links cameras frame by frame, so it cannot have {names}")
    for clip in clips:
        if clip.name == SCENE and len(clips) > 1:
            raise InputError(f"a camera cannot be called '{SCENE}', as the whole is. Name it, as in door={clip.origin}")
