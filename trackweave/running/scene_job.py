"""Tracking a scene into files: rows for each camera, and one video and one count for the whole."""

from collections.abc import Callable, Generator, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from trackweave.core.atomic import check_writable
from trackweave.core.data.tracks import Tracks
from trackweave.io.cameras import Placement
from trackweave.io.frames import SourceFrame
from trackweave.io.overview import Overview
from trackweave.io.sources import Clip
from trackweave.running.aligning import write_learned
from trackweave.running.destinations import Destinations
from trackweave.running.job import TrackJob
from trackweave.running.outputs import FRAMES_BEHIND, Output, ResultFile
from trackweave.running.provenance import Provenance
from trackweave.running.run import Run, Tracked
from trackweave.running.scene import SCENE, SceneRun
from trackweave.running.threads import Behind

LEARNED = "homographies"  # the folder among the results


@dataclass
class SceneJob(TrackJob):
    say: Callable[[str], None] = print
    scene: SceneRun | None = None

    def record(self) -> Generator[Run, None, None]:
        succeeded = False
        try:
            yield from super().record()
            succeeded = True
        finally:
            folder, scene = self._learned_folder(), self.scene
            if folder and scene and scene.alignment and (succeeded or not folder.exists()):
                with nullcontext() if succeeded else suppress(OSError):
                    write_learned(folder, self.sequences, scene.alignment, scene.placements)
                self.written += [folder] if folder.exists() else []

    def _learned_folder(self) -> Path | None:
        result = self.destinations.result
        if result is None or not self.destinations.is_one_file(result):
            return result and result / LEARNED
        return result.with_name(f"{result.stem}-{LEARNED}") if result.is_file() else None

    def _start(self) -> Iterator[tuple[list[Run], Iterator[Tracked]]]:
        def watch(runs: list[Run]) -> None:
            self.say("Not every camera has a homography, so a first pass learns how the views relate.")
            self.running = runs

        scene = self.scene = SceneRun(self.sequences, self.settings, None, watch, lambda one: self.say(one.describe()))
        yield [*scene.cameras, scene], scene.tracked(bool(self.destinations.video))

    @property
    def shown(self) -> list[Run]:
        return self.running[-1:] if self.scene and not self.scene.sequence.live else self.running

    def _destinations_of(self, run: Run) -> Destinations:
        to = self.destinations
        return replace(to, result=None, stdout=False) if run is self.scene else replace(to, video=None)

    def _video(self, file: ResultFile, run: Run) -> Output:
        return OverviewOutput(file, cast(SceneRun, run))

    def _provenance(self, run: Run) -> Provenance:
        return SceneProvenance(run, self.destinations.format, cast(SceneRun, self.scene))

    def _outputs(self) -> list[Path]:
        to, whole = self.destinations, Clip(SCENE, "the scene")
        files = replace(to, video=None).check(self.sequences)
        _, video, events = to.of(whole)
        if video:
            from trackweave.io.encoding import container_for

            container_for(video)
            check_writable(video)
        return [*files, *filter(None, [video, None if events == to.events else events])]

    def _inputs(self) -> list[Path]:
        placements = Placement.of(self.sequences, self.settings.homographies, self.settings.offsets)
        return [*super()._inputs(), *(file for placement in placements.values() for file in placement.files)]


class SceneProvenance(Provenance):
    """A camera's ids depend on all cameras, so its command names them all."""

    def __init__(self, run: Run, format: str | None, scene: SceneRun) -> None:
        self._scene = scene
        super().__init__(run, format)
        clips, settings = [camera.sequence for camera in scene.cameras], scene.settings
        if run is not scene:
            place = scene.placements[run.sequence.name]
            self.input["homography"] = None if place.homography is None else place.homography.tolist()
            self.input["offset"] = place.offset or 0.0
        rates = {clip.fps if clip.constant_rate else None for clip in clips}
        self.sources = [_as_given(clip) for clip in clips]
        self.options |= {"--detections": settings.detections, "--fps": rates.pop() if len(rates) == 1 else None}
        self.options |= {"--homographies": settings.homographies}
        self.sources += [f"--offset={name}={seconds}" for name, seconds in (settings.offsets or {}).items()]

    def update(self, run: Run) -> None:
        super().update(run)
        scene = self._scene
        parts: dict[str, Any] = {"cameras": list(scene.linker.views), "summary": scene.linker.summary}
        if run is scene.cameras[0]:  # these grow with the cameras, so they are written once
            parts["alignment"] = scene.alignment and scene.alignment.describe().splitlines()
            parts["learned"] = scene.linker.learned
        self._whole = {} if run is scene else {SCENE: {name: part for name, part in parts.items() if part}}

    def facts(self) -> dict[str, Any]:
        return super().facts() | self._whole


def _as_given(clip: Clip) -> str:
    path = Path(clip.origin)
    return (
        clip.origin if path.exists() and clip.name in (path.stem, path.resolve().name) else f"{clip.name}={clip.origin}"
    )


class OverviewOutput(Output):
    """Draws all views and the map into one video, at the rate of the fastest camera."""

    def __init__(self, file: ResultFile, scene: SceneRun) -> None:
        from trackweave.io.encoding import VideoWriter

        super().__init__(file)
        self._scene, self._thread = scene, Behind(FRAMES_BEHIND)
        homographies = {name: one.homography for name, one in scene.placements.items() if one.homography is not None}
        self._overview = Overview(scene.sizes, homographies, scene.tracker.class_names)
        self._writer, self._due = VideoWriter(file.path, scene.sequence.fps), 0.0

    def add(self, run: Run, frame: SourceFrame, objects: Tracks) -> None:
        assert self._scene.moment is not None
        (frames, tracks), linker, self.empty = self._scene.moment, self._scene.linker, False
        views = {
            name: (source.image, tracks[name], linker.trackers[name].analyses.drawing())
            for name, source in frames.items()
        }
        self._thread.call(self._draw, views, objects, linker.host.analyses.drawing())

    def _draw(self, views: dict[str, Any], objects: Tracks, shapes: list[Any]) -> None:
        for name, view in views.items():
            self._overview.show(name, *view)
        if objects.time >= self._due:  # streams that are out of step make several moments of one frame's time
            self._due = objects.time + 0.5 / self._scene.sequence.fps
            self._writer.write(self._overview.draw(objects, shapes), objects.time)

    def close(self) -> None:
        with self._writer:
            self._thread.finish()
