"""Each check catches the fault that it is for."""

from collections import deque

import numpy as np
import pytest

import trackweave as tw
from tests.tooling.packages import discovered
from trackweave.plugins.motion.kalman import Kalman
from trackweave.testing import assert_conforms, check_plugin, conformance, measure_gain


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(conformance, "MOST_VISITS", 16)
    with discovered():
        yield


class Sound(tw.Cost):
    def cost(self, frame, pairs):
        return np.full(len(pairs), self.value(frame))

    def value(self, frame):
        return 0.1


class FalselyRecordable(Kalman):
    recordable = True

    def observe(self, frame):
        self.state["frames"] = self.state.get("frames", 0) + 1
        if self.state["frames"] < 5:
            super().observe(frame)


class WrongShape(Sound):
    def cost(self, frame, pairs):
        return np.zeros((len(pairs), 1))


class FalseLowest(Sound):
    lowest = 0.5


class FalseApart(Sound):
    apart = 1.0


class NeedsDetections(Sound):
    def observe(self, frame):
        self.state["best"] = float(frame.detections.scores.max())


class MovesDetections(Sound):
    def observe(self, frame):
        frame.detections.boxes[:] += 1


class MovesPredictions(Sound):
    def value(self, frame):
        frame.tracks.predicted[:] += 0.01
        return 0.1


class PaintsTheImage(tw.Camera):
    def estimate(self, frame):
        frame.image[0, 0] = 255 - frame.image[0, 0]


class Unseeded(Sound):
    """Too slight to change a track."""

    def value(self, frame):
        return np.random.default_rng().uniform(0, 0.01)


class SharesState(Sound):
    """Starts afresh in each run, so only a second tracker shows the fault."""

    frames = 0

    def observe(self, frame):
        SharesState.frames = 1 if frame.number == 1 else SharesState.frames + 1

    def value(self, frame):
        return 0.1 / SharesState.frames


class HidesState(Sound):
    frames = 0

    def observe(self, frame):
        self.frames = 1 if frame.number == 1 else self.frames + 1

    def value(self, frame):
        return 0.1 / (1 + self.frames)


class SurvivesReset(HidesState):
    def observe(self, frame):
        self.frames += 1


class KeepsAnObject(Sound):
    def observe(self, frame):
        self.state["thing"] = object()


class ForgetsNoTrack(Sound):
    def observe(self, frame):
        self.state.setdefault("seen", {}).update(dict.fromkeys(map(str, frame.tracks.serials), True))


class EndsNoTrack(tw.Lifecycle):
    def decide(self, frame):
        return self.start(frame, frame.detections.free)


class KeepsRecentFrames(Sound):
    def setup(self):
        self.recent = deque(maxlen=20)

    def observe(self, frame):
        self.recent.append(frame.detections.rows[:1].copy())


class ChangesAField(Sound):
    needs_fields = ("depth",)

    def value(self, frame):
        frame.fields["depth"][:] += 1
        return 0.1


class ReadsFields(Sound):
    needs_fields = ("masks", "keypoints", "oriented")

    def value(self, frame):
        masks, keypoints, oriented = (frame.fields[name] for name in self.needs_fields)
        assert (masks.shape[1:], keypoints.shape[1:], oriented.shape[1:]) == ((180, 320), (17, 3), (5,))
        return 0.1


class Counts(tw.Analysis):
    def analyse(self, frame, tracks):
        self.state["rows"] = self.state.get("rows", 0) + len(tracks)

    def summary(self):
        return dict(self.state)


class ForgetsItsField(Counts):
    gives_fields = ("speed",)


class SumsUpInArrays(Counts):
    def summary(self):
        return {"rows": np.zeros(2)}


class MovesTheResult(tw.Analysis):
    def analyse(self, frame, tracks):
        tracks.boxes[:] += 1


class CountsOutsideItsState(tw.Analysis):
    def analyse(self, frame, tracks):
        self.seen = 1 if frame.number == 1 else getattr(self, "seen", 0) + 1
        yield from (tw.Event("seen", track, times=self.seen) for track in tracks.ids)


class Drifts(tw.Camera):
    def cache_key(self):
        return ()

    def estimate(self, frame):
        return [[1, 0, self.shift(frame)], [0, 1, 0]]

    def shift(self, frame):
        return frame.image.mean() / 100


class ReadsTheTracks(Drifts):
    cache_key = Drifts.cache_key

    def shift(self, frame):
        return len(frame.tracks)


class ReadsTheClock(Drifts):
    cache_key = Drifts.cache_key

    def shift(self, frame):
        return frame.clock / 100


class SharesItsPast(Drifts):
    shareable = True

    def shift(self, frame):
        last, self.state["last"] = self.state.get("last", 0), frame.number
        return last / 100


class ReadsTheFolder(Drifts):
    cache_key = Drifts.cache_key

    def shift(self, frame):
        return (self.context.folder / "gt" / "gt.txt").stat().st_size / 1000


class LeavesOutItsWeights(Drifts):
    cache_key = Drifts.cache_key
    weights: str = __file__


class KeysOnAnObject(Drifts):
    def cache_key(self):
        return object()


class Centres(tw.Appearance):
    cache_key = Drifts.cache_key

    def describe(self, frame, boxes):
        return boxes - boxes.sum(axis=0) / (len(boxes) + 1)


def failures_of(stage):
    tw.register("tried")(stage)
    return {check: why for check, result, why in check_plugin("tried", frames=8) if result == "failed"}


@pytest.mark.parametrize("stage", [Sound, KeepsRecentFrames, ReadsFields, Counts, Drifts])
def test_a_sound_plugin_passes(stage):
    assert failures_of(stage) == {}


FAULTS = [
    (FalseLowest, "shapes", "declares lowest = 0.5"),
    (FalseApart, "shapes", "declares apart = 1"),
    (NeedsDetections, "empty frames", "test_conformance.py, line"),
    (MovesDetections, "untouched inputs", "observe() changes frame.detections"),
    (MovesPredictions, "untouched inputs", "cost() changes frame.tracks.predicted"),
    (PaintsTheImage, "untouched inputs", "estimate() changes frame.image"),
    (SharesState, "independent instances", "beside a second tracker"),
    (HidesState, "save and resume", "differs on frame 5"),
    (KeepsAnObject, "save and resume", "state['thing']"),
    (ForgetsNoTrack, "bounded state", "still growing"),
    (EndsNoTrack, "bounded state", "still growing"),
    (ChangesAField, "untouched inputs", "changes frame.fields['depth']"),
    (ForgetsItsField, "shapes", "'speed' in gives_fields"),
    (SumsUpInArrays, "shapes", "plain data"),
    (MovesTheResult, "untouched inputs", "analyse() changes tracks"),
    (CountsOutsideItsState, "save and resume", "differs on frame 5"),
    (FalselyRecordable, "determinism", "recording differs"),
    (ReadsTheTracks, "working ahead", "neither the tracks"),
    (ReadsTheClock, "working ahead", "differs on frame 1"),
    (SharesItsPast, "working ahead", "another order"),
    (ReadsTheFolder, "cache key", "another sequence's folder"),
    (LeavesOutItsWeights, "cache key", "Path(self.weights)"),
    (KeysOnAnObject, "cache key", "plain data"),
    (Centres, "cache key", "is_separable"),
]
FAULTS_THAT_SPREAD = [
    (WrongShape, "shapes", "pairs need"),
    (Unseeded, "determinism", "two runs"),
    (SurvivesReset, "determinism", "after reset()"),
]


@pytest.mark.parametrize(("stage", "check", "reason"), FAULTS)
def test_a_fault_fails_its_own_check_and_no_other(stage, check, reason):
    failures = failures_of(stage)
    assert list(failures) == [check]
    assert reason in failures[check]


@pytest.mark.parametrize(("stage", "check", "reason"), FAULTS_THAT_SPREAD)
def test_a_wider_fault_is_named_by_its_own_check(stage, check, reason):
    assert reason in failures_of(stage)[check]


def test_every_check_has_a_plugin_that_fails_it():
    assert {check for _, check, _ in FAULTS + FAULTS_THAT_SPREAD} == set(conformance.CHECKS)


def test_a_new_kind_that_works_on_demand_is_asked_and_gets_the_authors_fields():
    class Gauge(tw.Stage):
        kind, method, on_demand = "gauge", "read", True

        def read(self, frame):
            raise NotImplementedError

    class Speed(Gauge):
        needs_fields = ("velocity",)

        def read(self, frame):
            return [np.hypot(*row) + np.random.default_rng().random() for row in frame.fields["velocity"]]

    tw.register("gauge", kind="kind")(Gauge)
    tw.register("tried")(Speed)
    verdicts = check_plugin("tried", frames=8, fields={"velocity": lambda boxes, size: boxes[:, :2]})
    results = {check: result for check, result, _ in verdicts}
    assert (results["shapes"], results["determinism"]) == ("passed", "failed")


def test_the_assertion_gives_the_reasons():
    tw.register("tried")(FalseLowest)
    with pytest.raises(AssertionError, match="'tried' fails:\nshapes: "):
        assert_conforms("tried", frames=8)


def test_a_name_in_two_kinds_needs_its_kind():
    with pytest.raises(tw.PluginError, match="say which kind"):
        check_plugin("file")


def test_following_the_camera_gains_on_pans_and_nowhere_else():
    gains = {gain.scene: gain.hota_with - gain.hota_without for gain in measure_gain("file", "camera", frames=45)}
    assert gains.pop("pans") > 10
    assert gains == pytest.approx({"occlusion": 0, "crossing": 0, "dropped": 0}, abs=0.01)


def test_the_scenes_are_hard_enough_for_appearance_to_gain():
    assert sum(gain.hota_with - gain.hota_without for gain in measure_gain("gallery", frames=60)) > 10
