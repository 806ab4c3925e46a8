import pytest

import trackweave
from tests.pipelines.feeding import A, B, moved


def ids_over(frames, fps=30, **lifecycle):
    tracker = trackweave.Tracker({"stages": {"lifecycle": lifecycle}}, fps=fps)
    return [sorted(tracker.update(boxes).ids.tolist()) for boxes in frames]


@pytest.mark.parametrize(
    ("settings", "first_report"),
    [
        ({}, 2),
        ({"confirm_after": 3}, 3),
        ({"confirm_score": 0.9}, 1),
        ({"report_tentative": True}, 1),
        ({"warm_up": 2}, 1),
    ],
)
def test_a_new_track_is_reported_once_it_is_confirmed(settings, first_report):
    assert ids_over([[], [A], [A], [A]], **settings).index([1]) == first_report


def test_a_time_follows_the_frame_rate():
    frames = [[A], *[[]] * 6, [A], [A]]
    assert [ids_over(frames, fps, keep_lost="1s")[-1] for fps in (6, 5)] == [[1], [2]]


def test_the_tracks_lost_longest_end_first_past_the_cap():
    assert ids_over([[A, B], [B], [], [A, B], [A, B]], max_lost=1)[-1] == [2, 3]


def test_of_two_overlapping_births_the_better_starts():
    tracker = trackweave.Tracker({"stages": {"lifecycle": {"birth_iou": 0.5}}})
    boxes = [moved(A, 4, score=0.8), A, moved(A, 2, label=1)]
    assert tracker.update(boxes).fates.tolist() == ["suppressed", "born", "born"]


def test_a_lost_twin_of_an_older_track_ends():
    frames = [[A], [A], [A, moved(A, 1)], [A, moved(A, 1)], [A], [A, moved(A, 1)], [A, moved(A, 1)]]
    assert [ids_over(frames, duplicate_iou=limit)[-1] for limit in (None, 0.85)] == [[1, 2], [1, 3]]


def test_pedestrian_filters_leave_out_small_and_wide_boxes():
    boxes = [A, [300, 0, 305, 9, 0.9, 0], [400, 0, 500, 50, 0.9, 0]]
    assert ids_over([boxes], min_area=100, max_aspect=1.6) == [[1]]
