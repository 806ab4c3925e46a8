import numpy as np
import pytest

import trackweave
from benchmarks.postprocessing import scene
from trackweave.plugins.postprocess.consensus import UNTRACKED, consensus

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def groups_of(runs, frames, min_agreement=0.2):
    groups = consensus(np.array(runs, np.int32).T, np.array(frames), min_agreement)
    return len(set(groups)), groups


def test_the_majority_decides_a_crossing():
    straight, swapped = [1, 2] * 8, [1, 2] * 4 + [2, 1] * 4
    count, groups = groups_of([swapped, straight, straight], np.arange(16) // 2)
    assert count == 2
    assert len(set(groups[::2])) == len(set(groups[1::2])) == 1


def test_runs_that_each_break_a_track_elsewhere_give_a_whole_one():
    assert groups_of([[1] * at + [2] * (12 - at) for at in (3, 6, 9)], range(12))[0] == 1


def test_so_they_do_in_a_long_recording():
    frames = np.arange(3000)
    assert groups_of([(frames + 10 * run) // 60 for run in range(6)], frames)[0] == 1


def test_one_run_in_six_joins_nothing_and_missing_votes_are_no_agreement():
    apart, halves = [1] * 5 + [2] * 5, range(10)
    assert groups_of([[1] * 10, *[apart] * 5], halves)[0] == 2
    assert groups_of([[1] * 10, *[apart] * 2, *[[UNTRACKED] * 10] * 3], halves)[0] == 2


def retracked(frames, overrides=None, fps=30, recipe="bytetrack"):
    stages = {"lifecycle": {"report_tentative": True, "report_box": "detected"}, "retrack": "retrack"}
    tracker = trackweave.Tracker({"extends": recipe, "stages": stages}, overrides, fps, offline=True)
    for arguments in frames:
        tracker.update(**arguments)
    return tracker.finish()


def box(x, score=0.9, label=0):
    return [x, 100, x + 50, 200, score, label]


def test_going_backwards_wins_a_tracks_weak_first_boxes_up_to_the_limit():
    frames = [{"detections": [box(3 * frame, 0.3 if frame < 20 else 0.9)]} for frame in range(1, 61)]
    assert retracked(frames, {"retrack.runs": 1}).frames.tolist() == list(range(20, 61))
    assert retracked(frames, {"retrack.runs": 6}).frames.tolist() == list(range(11, 61))


def test_an_object_that_is_confident_only_at_its_end_is_kept():
    frames = [{"detections": [box(frame, 0.3 if frame < 280 else 0.9)]} for frame in range(1, 301)]
    assert set(range(280, 301)) <= set(retracked(frames).frames.tolist())


def test_every_run_follows_the_camera_and_the_clock():
    random = np.random.default_rng(0)
    shake, times = random.normal(0, 60, 61), np.cumsum(random.choice([1, 1, 4], 61))
    frames = [
        {
            "detections": [box(8 * times[at] + shake[at] + apart) for apart in (0, 70)],
            "warp": [[1, 0, shake[at] - shake[at - 1]], [0, 1, 0]],
            "timestamp": times[at] / 30,
        }
        for at in range(1, 61)
    ]
    tracks = retracked(frames, recipe="default")
    assert len(tracks.rows) == 120
    assert len(np.unique(tracks.rows[:, [4, 7]], axis=0)) == 2


def test_rows_point_into_the_callers_array_whatever_its_order_or_scale():
    random = np.random.default_rng(0)
    given = [
        random.permutation([box(3 * frame, 90), box(400 - 3 * frame, 80), [5, 5, 1, 1, 90, 0]]) for frame in range(40)
    ]
    with pytest.warns(trackweave.TrackweaveWarning, match="no area"):
        tracks = retracked([{"detections": rows} for rows in given], {"score_range": [0, 100]})
    assert len(tracks.rows) == 80
    assert len(np.unique(tracks.rows[:, 4:6], axis=0)) == 2
    for frame, row in zip(tracks.frames, tracks.rows, strict=True):
        np.testing.assert_allclose(row[:4], given[frame - 1][int(row[7])][:4])


def test_predicted_rows_stay_with_their_track():
    frames = [{"detections": [box(3 * frame)]} if frame % 3 == 0 else {"detect": False} for frame in range(60)]
    tracks = retracked(frames)
    assert tracks.frames.tolist() == list(range(1, 61))
    assert set(tracks.ids) == {1}


def test_a_track_has_one_class_from_its_first_row():
    frames = [{"detections": [box(3 * frame, label=7 if frame < 5 else 2)]} for frame in range(40)]
    assert set(retracked(frames, recipe="default").rows[:, 6]) == {2}


@pytest.mark.parametrize("frames", [[], [{"detections": []}] * 3])
def test_nothing_to_track(frames):
    assert retracked(frames).rows.shape == (0, 8)


@pytest.mark.parametrize(
    ("recipe", "first"), [("bytetrack", 11), ("botsort", 11), ("botsort-reid", 20), ("deepsort", 20)]
)
def test_a_run_that_matched_by_pixels_is_left_as_it_is(recipe, first):
    image = np.random.default_rng(0).integers(256, size=(240, 320, 3), dtype=np.uint8)
    frames = [{"detections": [box(3 * at, 0.15 if at < 20 else 0.9)], "image": image} for at in range(1, 41)]
    overrides = {"retrack.runs": 2} | ({"appearance.use": "colour_histogram"} if first == 20 else {})
    assert retracked(frames, overrides, recipe=recipe).frames[0] == first


def test_a_crowd_with_close_calls_has_each_id_once_a_frame_and_is_repeatable():
    frames = [{"detections": detections} for detections, _ in scene(20, 120)]
    first, second = (retracked(frames, fps=10, recipe="default") for _ in range(2))
    np.testing.assert_array_equal(first.rows, second.rows)
    assert len(np.unique([first.frames, first.ids], axis=1).T) == len(first.rows)
    assert len(first.rows) > 0.9 * sum(len(frame["detections"]) for frame in frames)
