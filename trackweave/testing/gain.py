"""What a plugin gains and costs, against the same tracker without it."""

import tempfile
import time
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trackweave.core.errors import TrackweaveWarning
from trackweave.core.recipe.graph import StageSpec
from trackweave.core.runtime.tracker import Tracker
from trackweave.io.box_table import BoxTable
from trackweave.testing.fields import FieldMaker, makers_for
from trackweave.testing.host import PLAIN, hosted, is_for_scenes
from trackweave.testing.scene_checks import scene_gains
from trackweave.testing.scenes import Scene, make_scene
from trackweave.testing.trial import ask_unread, shots_of, tracker_for

SCENES = ("occlusion", "crossing", "pans", "dropped")


class Gain(NamedTuple):
    scene: str
    hota_without: float
    hota_with: float
    seconds_without: float
    """Processor time for a frame."""
    seconds_with: float


def hard_scenes(frames: int = 120) -> Iterator[Scene]:
    """Crowded lanes and a poor detector. With less, overlap alone gets every match right, and no cost can gain."""
    hazards: dict[str, Any] = {"fish_per_lane": 4, "jitter": 0.12, "misses": 0.15, "false_boxes": 2}
    return (make_scene(kind, frames=frames, objects=16, **hazards) for kind in SCENES)


def measure_gain(
    name: str,
    kind: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    *,
    frames: int = 120,
    fields: Mapping[str, FieldMaker] | None = None,
) -> list[Gain]:
    """Score and time the plain tracker with and without a plugin, on each of `SCENES`."""
    from trackweave.evaluation.truth import load_truth

    plugin, gains = hosted(name, kind, parameters), []
    if is_for_scenes(plugin.spec.kind):
        return [Gain(*figures) for figures in scene_gains(plugin, frames)]
    makers = makers_for(plugin.recipe, fields)
    for scene in hard_scenes(frames):
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.simplefilter("ignore", TrackweaveWarning)
            (truth,) = load_truth(scene.write(Path(folder)), "classless").sequences.values()
            without, seconds_without = _timed(Tracker(PLAIN), scene, None, {})
            result, seconds = _timed(tracker_for(plugin, Path(folder)), scene, plugin.spec, makers)
        hota_without, hota = (truth.score(table, hota_only=True).hota for table in (without, result))
        gains.append(Gain(scene.name, hota_without, hota, seconds_without, seconds))
    return gains


def _timed(
    tracker: Tracker, scene: Scene, spec: StageSpec | None, makers: Mapping[str, FieldMaker]
) -> tuple[BoxTable, float]:
    """The tracks, and the time for a frame once everything is loaded and compiled."""
    kind = spec.kind if spec else None
    shots = shots_of(scene, tracker, kind, False, makers)
    if spec:
        ask_unread(tracker, spec.name)
    for count in (len(shots) // 10 + 2, len(shots)):
        tracker.reset()
        rows: list[Any] = []
        seconds = 0.0
        for number, shot in enumerate(shots[:count], 1):
            arguments, start = shot.scheduled(tracker).arguments(), time.process_time()
            tracks = tracker.update(**arguments)
            seconds += time.process_time() - start
            rows.append((number, np.asarray(tracks)))
    if kind == "postprocess":
        start = time.process_time()
        rows = list(tracker.finish().by_frame())
        seconds += time.process_time() - start
    return BoxTable.from_tracks(rows), seconds / len(shots)
