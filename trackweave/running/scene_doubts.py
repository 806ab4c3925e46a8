"""Mistakes in a scene's set-up that would otherwise give a result without a word."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from trackweave.core.data.tracks import Tracks
from trackweave.io.ground_map import Footprint
from trackweave.multicamera.tracker import MultiCameraTracker

SAMPLE_INTERVAL = 10  # moments
FEWEST_BOXES, LEAST_SHARED = 20, 0.05


def misplaced_stages(linker: MultiCameraTracker, sizes: Mapping[str, tuple[float, float]]) -> Iterator[str]:
    """Pixels that were given as points on the ground count nothing."""
    covered = [
        Footprint.of(view.homography, sizes[name])
        for name, view in linker.views.items()
        if view.homography is not None and view.ground == linker.grounds[0]
    ]
    for stage in linker.host.analyses.stages:
        for shape in stage.drawing()[:1]:
            if not any(footprint.is_near(np.array(shape.points)) for footprint in covered):
                yield (
                    f"'{stage.name}' lies on the ground, far from what the cameras see; --video shows the coordinates. "
                    f"If its points are pixels, say of which camera with {stage.name}.camera=NAME."
                )


class SharedSightings:
    """Samples how many of each camera's boxes have an id that another camera is detecting too."""

    def __init__(self) -> None:
        self._latest: dict[str, Tracks] = {}
        self._boxes, self._shared, self._moments = Counter[str](), Counter[str](), 0

    def note(self, cameras: Mapping[str, Tracks]) -> None:
        self._latest.update(cameras)
        self._moments += 1
        if self._moments % SAMPLE_INTERVAL == 0:
            ids = {name: tracks.ids[tracks.detection_indices >= 0] for name, tracks in self._latest.items()}
            every, cameras_of = np.unique(np.concatenate(list(ids.values())), return_counts=True)
            for name, own in ids.items():
                self._boxes[name] += len(own)
                self._shared[name] += int((cameras_of[every.searchsorted(own)] > 1).sum())
            self._latest.clear()

    def doubts(self) -> Iterator[str]:
        busy = [name for name, boxes in self._boxes.items() if boxes >= FEWEST_BOXES]
        if len(busy) > 1 and (
            alone := [name for name in busy if self._shared[name] < LEAST_SHARED * self._boxes[name]]
        ):
            yield (
                f"no other camera saw the objects of {', '.join(alone)} at the same time. If the views do overlap, "
                "`trackweave align` checks the clocks, and that each homography leads from pixels to the ground."
            )
