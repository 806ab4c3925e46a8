"""The round that keeps a missed track on its object."""

import numpy as np
import pytest

import trackweave as tw
from tests.pipelines.feeding import paint
from trackweave.running.settings import LOOK_AHEAD, Settings

RECIPE = {"extends": "default", "stages": {"camera": None, "followed": {"use": "following", "before": "tentative"}}}


def walker(number):
    """It turns back in frame 30, which no filter foresees."""
    x = 100 + 3 * (30 - abs(number - 30))
    return [x, 60, x + 60, 180, 0.9, 0]


def results(shown, detected, frames=45, overrides=None, path=walker, pillar=None):
    tracker, found = tw.Tracker(RECIPE, overrides), []
    for number in range(frames):
        boxes = [path(number)] * shown(number) + [pillar] * bool(pillar)
        image = paint(np.reshape(boxes, (-1, 6)), [1, 2][: len(boxes)])
        found.append(tracker.update([path(number)] * detected(number), image))
    return found


def test_a_missed_object_is_reported_where_the_pixels_show_it():
    found = results(lambda number: True, lambda number: not 25 <= number < 42)
    assert [tracks.ids.tolist() for tracks in found] == [[1]] * 45
    assert found[41].boxes[0] == pytest.approx(walker(41)[:4], abs=4)
    assert (found[41].detection_indices[0], found[41].scores[0]) == (-1, 0.9)


@pytest.mark.parametrize("gone_at", [25, 32])
def test_it_stops_when_the_object_has_gone(gone_at):
    found = results(lambda number: number < gone_at, lambda number: number < 25)
    assert sum(map(len, found)) == gone_at


def test_it_stops_when_something_undetected_hides_the_object():
    def straight(number):
        return [100 + 3 * number, 60, 160 + 3 * number, 180, 0.9, 0]

    found = results(lambda number: True, lambda number: number < 25, 60, path=straight, pillar=[250, 0, 400, 240, 0, 0])
    assert 32 <= sum(map(len, found)) <= 50  # it reaches the pillar in frame 30, and is wholly behind it in frame 50


@pytest.mark.parametrize(("detected", "overrides", "rows"), [(25, {"followed.max_duration": 5}, 30), (3, {}, 7)])
def test_it_is_not_followed_for_ever(detected, overrides, rows):
    found = results(lambda number: True, lambda number: number < detected, overrides=overrides)
    assert sum(map(len, found)) == rows


def test_accurate_still_looks_ahead_when_the_detector_skips_frames():
    (schedule,) = Settings.of("accurate").following(is_recorded=True).recipe.of_kind("schedule")
    assert schedule.parameters["look_ahead"] == LOOK_AHEAD


def test_a_box_of_a_few_pixels_is_not_followed():
    found = results(lambda number: True, lambda number: number < 25, overrides={"follower": {"size": 64}})
    assert sum(map(len, found)) == 25
