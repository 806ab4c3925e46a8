"""The conformance checks, and the gain, for stages that work on a whole scene: cues and linking."""

import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from trackweave.core.errors import ContractError, TrackweaveWarning
from trackweave.core.recipe.resolve import Recipe, load_recipe
from trackweave.io.box_table import BoxTable
from trackweave.multicamera.tracker import MultiCameraTracker
from trackweave.multicamera.views import View
from trackweave.testing.footprint import footprint
from trackweave.testing.host import Hosted
from trackweave.testing.plaza import Plaza, make_plaza

_VISIT, _MOST_VISITS, _LONG_GAP = 4, 256, 100.0

Call = dict[str, Any]


def calls_of(plaza: Plaza) -> list[Call]:
    """The arguments of `MultiCameraTracker.update` for a plaza, in the order of time."""
    calls: dict[float, Call] = {}
    for name, view in plaza.views.items():
        for frame in view:
            call = calls.setdefault(round(frame.timestamp + view.offset, 6), {})
            for key in ("detections", "embeddings", "timestamp"):
                call.setdefault(key, {})[name] = getattr(frame, key)
    return [calls[when] for when in sorted(calls)]


def views_of(plaza: Plaza) -> dict[str, View]:
    return {name: View(view.homography, view.fps, view.size, view.offset) for name, view in plaza.views.items()}


def rows_of(tracker: MultiCameraTracker, calls: Iterable[Call]) -> list[list[float]]:
    """Every number that a run reports."""
    results = (tracker.update(**call) for call in calls)
    return [[value for tracks in result.values() for value in np.ravel(tracks).tolist()] for result in results]


class SceneChecks:
    """Three cameras, of which the last has no homography. A check raises an error if the stage fails it."""

    def __init__(self, plugin: Hosted, frames: int) -> None:
        plazas = [make_plaza(3, seed, seconds=max(frames, _VISIT) / 15, people=4) for seed in (0, 1)]
        self._plugin, self._views = plugin, views_of(plazas[0]) | {"camera3": View(fps=15)}
        self._calls, self._other_calls = map(calls_of, plazas)

    def all(self) -> dict[str, Callable[[], None]]:
        return {
            "shapes": self._shapes,
            "empty frames": self._empty_frames,
            "determinism": self._determinism,
            "independent instances": self._independent_instances,
            "save and resume": self._save_and_resume,
            "bounded state": self._bounded_state,
        }

    def _tracker(self) -> MultiCameraTracker:
        return MultiCameraTracker(self._views, self._plugin.recipe)

    def _expect_same(self, rows: list[list[float]], failure: str) -> None:
        if rows != rows_of(self._tracker(), self._calls):
            raise ContractError(f"{failure}. Keep state in self.state or in object_columns(), and seed random numbers.")

    def _shapes(self) -> None:
        unusual = [[-20, 10, 30, 60, 0.9], [5000, 10, 5050, 60, 0.9], [40, -900, 41, -899, 0.9]]
        rows_of(self._tracker(), [*self._calls, *[{"detections": dict.fromkeys(self._views, unusual)}] * 4])

    def _empty_frames(self) -> None:
        empty: Call = {"detections": {name: [] for name in self._views}}
        usual: Call = {"detections": self._calls[0]["detections"]}
        rows_of(self._tracker(), [empty, usual, usual, {}, empty, usual | {"timestamp": _LONG_GAP}, empty])

    def _determinism(self) -> None:
        tracker = self._tracker()
        self._expect_same(rows_of(tracker, self._calls), "two runs on the same input differ")
        tracker.reset()
        self._expect_same(rows_of(tracker, self._calls), "after reset() the run differs")

    def _independent_instances(self) -> None:
        tracker, other, rows = self._tracker(), self._tracker(), []
        for call, other_call in zip(self._calls, self._other_calls, strict=True):
            rows += rows_of(tracker, [call])
            other.update(**other_call)
        self._expect_same(rows, "beside a second tracker the run differs")

    def _save_and_resume(self) -> None:
        tracker, middle = self._tracker(), len(self._calls) // 2
        rows = rows_of(tracker, self._calls[:middle])
        with tempfile.TemporaryDirectory() as folder:
            tracker.save(Path(folder, "scene"))
            rows += rows_of(MultiCameraTracker.load(Path(folder, "scene")), self._calls[middle:])
        self._expect_same(rows, "after save() and load() the run differs")

    def _bounded_state(self) -> None:
        tracker, sizes = self._tracker(), [0]
        for visit in range(1, _MOST_VISITS + 1):
            for step, call in enumerate(self._calls[:_VISIT]):
                tracker.update(call["detections"], None, call["embeddings"], visit * _LONG_GAP + step / 15)
            if visit.bit_count() == 1:
                sizes.append(footprint(tracker.host.stage(self._plugin.spec.name)))
                if sizes[-1] <= sizes[-2]:
                    return
        raise ContractError(f"its state is still growing after {_MOST_VISITS * _VISIT:,} moments")


def scene_gains(plugin: Hosted, frames: int) -> Iterator[tuple[str, float, float, float, float]]:
    """HOTA across cameras and the time for a moment, of `multi-camera` without the stage and with it."""
    plain = load_recipe(plugin.recipe, {plugin.spec.name: "none" if plugin.spec.kind == "cue" else "consensus"})
    for name, people, fps in (("plaza", 6, 15), ("crowded plaza at 2 fps", 30, 2)):
        plaza = make_plaza(3, seconds=frames / fps, people=people, fps=fps)
        (before, seconds_before), (after, seconds) = (_scored(plaza, recipe) for recipe in (plain, plugin.recipe))
        yield name, before, after, seconds_before, seconds


def _scored(plaza: Plaza, recipe: Recipe) -> tuple[float, float]:
    from trackweave.evaluation.across_cameras import score_across_cameras
    from trackweave.evaluation.truth import load_truth

    tracker, calls = MultiCameraTracker(views_of(plaza), recipe), calls_of(plaza)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", TrackweaveWarning)
        truth = load_truth(plaza.write(folder), "classless")
        rows_of(tracker, calls[: len(calls) // 4])  # so that everything is compiled
        tracker.reset()
        start = time.process_time()
        results = [tracker.update(**call) for call in calls]
        seconds = (time.process_time() - start) / len(calls)
    tables = {
        name: BoxTable.from_tracks([(one[name].number, np.asarray(one[name])) for one in results])
        for name in plaza.views
    }
    return score_across_cameras(truth, tables, hota_only=True).hota, seconds
