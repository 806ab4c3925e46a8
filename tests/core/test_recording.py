"""A recording of a plan must do just what the stages do in turn."""

import copy
import pickle

import numpy as np
import pytest

import trackweave as tw
from tests.running.detectors import installed
from trackweave.core.runtime import recording
from trackweave.plugins.costs.overlap import Iou
from trackweave.plugins.motion.kalman import Kalman

LIKELY_LATER = {"strong.costs": ["iou"], "strong.max_cost": 0.5}
RECIPES = {
    "default": ("default", {}, True),
    "bytetrack": ("bytetrack", {}, True),
    "botsort": ("botsort", {}, True),
    "sort": ("sort", {}, True),
    "another solver": ("default", {"strong.use": "mutual_best"}, True),
    "a known number": ("bytetrack", {"lifecycle.max_identities": 6}, True),
    "few lost": ("default", {"lifecycle.max_lost": 1}, True),
    "an undoing gate": ("bytetrack", {"weak.costs": [{"use": "iou", "gate": 0.4, "gate_after": True}]}, True),
    "once a frame, but late": ("default", LIKELY_LATER, False),
    "a cascade": ("bytetrack", {"strong.cascade": True}, False),
    "all pairs": ("ocsort", {}, False),
}  # fmt: skip


@pytest.fixture
def made(monkeypatch):
    """Whether each attempt to record succeeded."""
    outcomes, record = [], recording.record

    def noting(*arguments):
        result = record(*arguments)
        outcomes.append(result is not None)
        return result

    monkeypatch.setattr(recording, "record", noting)
    return outcomes


def inputs(count=150):
    """Boxes that come and go, with empty and skipped frames, gaps in time, warps and fields now and then."""
    rng, time = np.random.default_rng(0), 0.0
    corners, speeds = rng.uniform(0, 300, (12, 2)), rng.normal(0, 2, (12, 2))
    for _ in range(count):
        corners = corners + speeds + rng.normal(0, 1, (12, 2))
        boxes = np.column_stack([corners, corners + 60, rng.uniform(0.2, 1, 12) ** 0.5])[rng.random(12) < 0.8]
        chance, time = rng.random(4), time + rng.choice([1, 1, 1, 1, 4]) / 30
        boxes = boxes[: 0 if chance[0] < 0.1 else None]
        given = {"detect": False} if chance[1] < 0.1 else {"detections": boxes}
        if chance[2] < 0.3:
            given["warp"] = [[1, 0, rng.normal()], [0, 1, rng.normal()]]
        if chance[3] < 0.2 and "detections" in given:
            given["fields"] = {"depth": boxes[:, 0]}
        yield given | {"timestamp": time}


def outcome(tracker, frames):
    results = [tracker.update(**given) for given in frames]
    return [(np.asarray(tracks).tolist(), tracks.events, tracks.fates.tolist()) for tracks in results], tracker.learned


def in_turn(*arguments):
    tracker = tw.Tracker(*arguments)
    tracker.watch(lambda stage, name, call: lambda frame: call(frame))
    return tracker


@pytest.mark.parametrize("name", RECIPES)
def test_a_recording_gives_the_same_tracks(name, made):
    recipe, overrides, is_recorded = RECIPES[name]
    expected = outcome(in_turn(recipe, overrides), inputs())
    assert not made
    assert outcome(tw.Tracker(recipe, overrides), inputs()) == expected
    assert set(made) == {is_recorded}


def test_a_reset_tracker_does_not_use_its_old_state():
    tracker = tw.Tracker()
    first = outcome(tracker, inputs())
    tracker.reset()
    assert outcome(tracker, inputs()) == first


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda tracker: pickle.loads(pickle.dumps(tracker))])
def test_a_copy_goes_its_own_way(duplicate):
    frames, tracker = list(inputs()), tw.Tracker()
    outcome(tracker, frames[:50])
    twin = duplicate(tracker)
    assert outcome(twin, frames[50:]) == outcome(tracker, frames[50:])


def test_a_watcher_that_comes_late_sees_every_turn():
    frames, tracker, seen = list(inputs(20)), tw.Tracker(), []
    outcome(tracker, frames[:10])
    tracker.watch(lambda stage, name, call: lambda frame: (seen.append(stage.name), call(frame)), ["run"])
    outcome(tracker, frames[10:])
    assert seen.count("strong") == 10


def test_a_subclass_is_called_in_every_frame():
    calls = []

    class CountingKalman(Kalman):
        def predict(self, frame):
            calls.append("motion")
            return super().predict(frame)

    class CountingIou(Iou):
        def fill(self, frame, pairs, costs):
            calls.append("cost")
            super().fill(frame, pairs, costs)

    class ObservingIou(Iou):
        def observe(self, frame):
            calls.append("observe")

    swaps = {"motion.use": "countingkalman"}, {"strong.costs": ["countingiou"]}, {"strong.costs": ["observingiou"]}
    with installed(CountingKalman), installed(CountingIou), installed(ObservingIou):
        for overrides in swaps:
            outcome(tw.Tracker("bytetrack", overrides), [{"detections": [[0, 0, 9, 9, 0.9]]}] * 6)
    assert calls == ["motion"] * 6 + ["cost"] * 5 + ["observe"] * 6


def test_a_plugin_can_be_recorded_and_is_named_when_it_fails(made):
    def fail_late(count):
        if count == 4:
            raise ValueError("too late")

    class FailingKalman(Kalman):
        recordable = True

        def observe(self, frame):
            super().observe(frame)
            frame.compute(fail_late, frame.count)

    with (
        installed(FailingKalman),
        pytest.raises(tw.PluginError, match=r"'motion' \(failingkalman.* frame 4: ValueError: too late"),
    ):
        outcome(tw.Tracker("bytetrack", {"motion.use": "failingkalman"}), [{"detections": [[0, 0, 9, 9, 0.9]]}] * 6)
    assert made == [True]
