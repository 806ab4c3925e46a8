"""Our recipes, given the field `oriented`."""

import numpy as np
import pytest

import trackweave as tw
from benchmarks.rotated import count_errors, detected, rods
from trackweave.core.data.shapes import box_around, corners_of


def shot(oriented, scores):
    oriented = np.array(oriented, float)
    return {"detections": np.c_[box_around(corners_of(oriented)), scores], "fields": {"oriented": oriented}}


def ships(frame, gap):
    return [[100 + frame + side, 100 + frame - side, 300, 20, np.pi / 4] for side in (0, gap / np.sqrt(2))]


@pytest.mark.parametrize("recipe", ["default", "accurate", "offline"])
@pytest.mark.parametrize("scores", [(0.9, 0.9), (0.92, 0.75)])
def test_two_parallel_ships_that_do_not_touch_get_two_ids(recipe, scores):
    tracker = tw.Tracker(recipe, offline=recipe == "offline")
    frames = [tracker.update(**shot(ships(frame, 22), scores)) for frame in range(60)]
    for tracks in tracker.replay(tracker.finish()) if recipe == "offline" else frames:
        assert dict(zip(tracks.ids, tracks.detection_indices, strict=True)) in ({1: 0, 2: 1}, {1: 1, 2: 0})
        assert tracks.fields["oriented"].shape == (2, 5)


def test_a_ship_that_is_detected_twice_in_two_forms_gets_one():
    twice = shot([[100, 100, 300, 20, 0.7], [101, 100, 20, 295, 0.7 + np.pi / 2]], (0.9, 0.9))
    tracker = tw.Tracker()
    assert [len(tracker.update(**twice)) for _ in range(10)] == [1] * 10


def test_a_lost_ship_is_no_duplicate_of_its_neighbour():
    tracker = tw.Tracker("default", {"lifecycle.duplicate_iou": 0.5})
    for frame in range(20):
        seen = ships(frame, 22)[: 1 if 10 <= frame < 15 else 2]
        tracks = tracker.update(**shot(seen, [0.9] * len(seen)))
    assert sorted(tracks.ids) == [1, 2]


def test_rotated_boxes_halve_the_switches_among_spinning_rods():
    random = np.random.default_rng(0)
    shots = list(detected(rods(random), random))[::6]
    upright, rotated = (count_errors(shots, tw.Tracker(fps=5), oriented)["switches"] for oriented in (False, True))
    assert rotated <= upright / 2


def test_a_saved_tracker_goes_on_smoothing(tmp_path):
    frames = [shot([[100, 100, 90, 20, 0.05 * frame + 0.03 * (frame % 2)]], [0.9]) for frame in range(12)]
    tracker = tw.Tracker()
    for frame in frames[:-1]:
        tracker.update(**frame)
    tracker.save(tmp_path / "state")
    first, second = (
        one.update(**frames[-1]).fields["oriented"] for one in (tracker, tw.Tracker.load(tmp_path / "state"))
    )
    assert first.tolist() == second.tolist() and 0.55 < first[0, 4] < 0.575
