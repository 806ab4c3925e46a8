"""Each check catches the fault that it is for."""

from collections import deque

import numpy as np
import pytest

import trackweave as tw
from tests.tooling.packages import discovered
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


def failures_of(stage):
    tw.register("tried")(stage)
    return {check: why for check, result, why in check_plugin("tried", frames=8) if result == "failed"}


@pytest.mark.parametrize("stage", [Sound, KeepsRecentFrames])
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
