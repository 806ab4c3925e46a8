"""What `trackweave.track` returns for a scene."""

from collections.abc import Generator, Iterator, Sequence
from typing import Any

from trackweave.io.sources import Clip
from trackweave.running.run import Tracked
from trackweave.running.scene import SCENE, SceneMoment, SceneRun
from trackweave.running.settings import Settings
from trackweave.running.tracking import Tracking


class SceneTracking(Tracking):
    """Yields every camera's `(frame, tracks)` in order of time. `moments` gives them in groups, with the objects."""

    def __init__(self, clips: Sequence[Clip], settings: Settings, images: bool) -> None:
        self._scene = scene = SceneRun(clips, settings)
        self.alignment = scene.alignment
        """What was learned of the views, if a homography was missing."""
        self._moments = scene.moments(images)
        super().__init__(iter([(scene.cameras, _one_by_one(self._moments))]), several=True)

    def moments(self) -> Iterator[SceneMoment]:
        """Yield `(frames, tracks)` for the moments that are left, each a mapping by camera.

        `tracks.objects` has a row for each object, and the scene's events. The last has no frames: everything ends.
        """
        return self._moments

    def close(self) -> None:
        super().close()
        self._moments.close()

    @property
    def summary(self) -> dict[str, Any]:
        """What has been found so far: on the ground under `scene`, and in each picture under its camera's name."""
        cameras = {run.sequence.name: run.tracker.summary for run in self._scene.cameras}
        return cameras | {SCENE: self._scene.tracker.summary}


def _one_by_one(moments: Generator[SceneMoment, None, None]) -> Iterator[Tracked]:
    return ((frame, tracks[name]) for frames, tracks in moments for name, frame in frames.items())
