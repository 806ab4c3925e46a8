"""The batched filter against filterpy's full matrices, with the noise that each paper states."""

import numpy as np
import pytest
from filterpy.kalman import KalmanFilter

import trackweave
from tests.pipelines.feeding import A, moved


def measured(box, form):
    width, height = box[2] - box[0], box[3] - box[1]
    size = {"area": (width * height, width / height), "aspect_height": (width / height, height)}.get(form)
    return np.array([box[0] + width / 2, box[1] + height / 2, *(size or (width, height))])


def variances(form, state):
    """First, process and measurement variances."""
    if form == "area":
        return [10] * 4 + [1e4] * 3 + [0], [1] * 4 + [0.01, 0.01, 1e-4, 0], [1, 1, 10, 10]
    size = np.tile(state[2:4], 2) if form == "width_height" else np.full(4, state[3])
    first, process, measurement = np.r_[size / 10, size / 16], np.r_[size / 20, size / 160], size / 20
    if form == "aspect_height":
        first[[2, 6]], process[[2, 6]], measurement[2] = (0.01, 1e-5), (0.01, 1e-5), 0.1
    return first**2, process**2, measurement**2


def one_track(**motion):
    stages = {"motion": motion, "association": {"costs": "giou", "max_cost": 2}, "lifecycle": {"report_lost": "1s"}}
    return trackweave.Tracker({"stages": stages})


@pytest.mark.parametrize("form", ["area", "aspect_height", "width_height"])
def test_the_filter_equals_filterpy_through_misses_and_gaps_in_time(form):
    random, tracker = np.random.default_rng(0), one_track(form=form, hold_lost_size=False)
    oracle = KalmanFilter(dim_x=8, dim_z=4)
    oracle.F, oracle.H, oracle.x = np.eye(8) + np.eye(8, k=4), np.eye(4, 8), np.r_[measured(A, form), np.zeros(4)]
    oracle.P = np.diag(variances(form, oracle.x)[0]).astype(float)
    tracker.update([A], timestamp=0)
    number = 0
    for steps in random.choice([1, 1, 1, 2, 5], 60):
        number += steps
        oracle.Q = np.diag(variances(form, oracle.x)[1])
        for _ in range(steps):
            oracle.predict()
        box = np.array(moved(A, 4 * number, number)) + np.r_[random.normal(0, 2, 4), 0, 0]
        is_seen = random.random() < 0.8
        if is_seen:
            oracle.update(measured(box, form), R=np.diag(variances(form, oracle.x)[2]))
        tracks = tracker.update([box] if is_seen else [], timestamp=number / 30)
        assert measured(tracks.filtered_boxes[0], form) == pytest.approx(oracle.x[:4], rel=1e-9)


def test_retracing_a_gap_equals_having_seen_the_straight_line():
    retraced, seen = one_track(form="area", retrace_gaps=True), one_track(form="area")
    path = [0, 2, 4, 6, 16, 26, 36, 46]
    for number, x in enumerate(path):
        expected, tracks = seen.update([moved(A, x)]), retraced.update([] if 4 <= number < 7 else [moved(A, x)])
    assert tracks.boxes == pytest.approx(expected.boxes)
    assert retraced.update([]).boxes == pytest.approx(seen.update([]).boxes)


@pytest.mark.parametrize("motion", [{"form": "area"}, {"form": "aspect_height"}, {}, {"use": "imm"}])
def test_a_prediction_follows_the_camera(motion):
    tracker = one_track(**motion)
    tracker.update([A])
    assert tracker.update([], warp=[[2, 0, 60], [0, 2, -10]]).boxes[0] == pytest.approx([260, 190, 360, 390])


@pytest.mark.parametrize(
    ("setting", "box"), [("weak_doubt", moved(A, -10, score=0.2)), ("shrink_doubt", [100, 100, 130, 200, 0.9, 0])]
)
def test_a_doubted_box_moves_the_filter_less(setting, box):
    shifts = []
    for doubt in (0, 200):
        tracker = one_track(**{setting: doubt})
        shifts.append(150 - [tracker.update([rows]) for rows in (A, A, A, box)][-1].boxes[0, 2])
    assert 0 < shifts[1] < shifts[0] / 4


def test_imm_recovers_from_a_sudden_turn_sooner_than_one_steady_filter():
    errors = []
    for motion in ({"use": "imm"}, {"position_noise": 0.03, "velocity_noise": 0.003}):
        tracker = one_track(**motion)
        for number in range(36):
            tracker.update([moved(A, 8 * min(number, 60 - number))])
        errors.append(abs(tracker.update([]).boxes[0, 0] - (100 + 8 * 24)))
    assert errors[0] < 3 < errors[1] / 3
