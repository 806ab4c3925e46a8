import numpy as np
import pytest

from trackweave import Tracker


def tracker_with(**motion):
    stages = {
        "motion": {"use": "adaptive_velocity", **motion},
        "association": {"use": "hungarian", "max_cost": 0.95},
        "lifecycle": {"use": "standard", "confirm_after": 1, "report_lost": 30},
    }
    return Tracker({"stages": stages})


def at(x, width=50):
    return [[x, 100, x + width, 200, 0.9]]


@pytest.mark.parametrize(("window", "speed"), [(2, 9), (4, 5), (30, 4)])
def test_the_velocity_is_the_mean_over_the_window(window, speed):
    tracker = tracker_with(window=window)
    for x in (0, 1, 3, 7, 16):
        tracker.update(at(x))
    assert [tracker.update([]).boxes[0, 0] for _ in range(2)] == pytest.approx([16 + speed, 16 + 2 * speed])


def test_a_step_over_a_gap_is_divided_by_its_length():
    tracker = tracker_with()
    for frame in (0, 1, 5):
        tracker.update(at(4 * frame), timestamp=frame / 30)
    assert tracker.update([], timestamp=8 / 30).boxes[0, 0] == pytest.approx(32)


@pytest.mark.parametrize(("resize_lost", "width"), [(True, 4), (False, 40)])
def test_a_shrinking_box_never_turns_inside_out(resize_lost, width):
    tracker = tracker_with(resize_lost=resize_lost)
    for detections in (at(0, 50), at(0, 40), *[[]] * 10):
        tracks = tracker.update(detections)
    assert tracks.boxes[0, 2] - tracks.boxes[0, 0] == pytest.approx(width)


def test_the_camera_moves_the_prediction_but_not_the_velocity():
    tracker = tracker_with()
    tracker.update(at(0))
    assert tracker.update(at(62), warp=[[1, 0, 60], [0, 1, 0]]).ids.tolist() == [1]
    assert tracker.update([]).boxes[0, 0] == pytest.approx(64)


@pytest.mark.parametrize(("pan", "speed"), [(0, 0.8), (40, 8)])
def test_the_window_shortens_while_the_camera_moves(pan, speed):
    tracker = tracker_with(window=30, shortest_window=2)
    for frame, x in enumerate([0] * 10 + [8]):
        tracker.update(at(x + pan * frame), warp=np.array([[1, 0, pan], [0, 1, 0]]))
    assert tracker.update([]).boxes[0, 0] == pytest.approx(8 + 10 * pan + speed)
