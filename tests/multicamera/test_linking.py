"""Overlapping views, linked on the ground."""

import numpy as np
import pytest

import trackweave as tw
from benchmarks.cameras import on_ground
from tests.multicamera.yard import FPS, LENSES, SIZE, Ids, boxes, homography, projection, views, walkers
from trackweave.testing import make_plaza
from trackweave.testing.scene_checks import calls_of, views_of


def test_an_object_has_one_id_and_one_position_in_all_cameras():
    tracker, ids = tw.MultiCameraTracker(views("abc"), fps=FPS), Ids()
    for frame in range(60):
        places = walkers(frame / FPS)
        result = ids.note(tracker.update({name: boxes(name, places) for name in "abc"}))
        for tracks in result.values():
            assert np.array_equal(tracks.fields["ground"], result.objects.fields["ground"][tracks.ids - 1])
            assert np.allclose(tracks.fields["ground"], places[tracks.detection_indices], atol=0.1)
    assert ids.are_one_each(3)
    assert np.allclose(result.objects.sizes, 1.75, atol=0.2)
    assert np.allclose(result.objects.velocities[:2], [[1, 0], [-1, 0]], atol=0.1)


def test_one_view_carries_an_id_through_a_long_occlusion_in_another():
    tracker, ids, inferred = tw.MultiCameraTracker(views(), fps=FPS), Ids(), []
    for frame in range(120):
        places, is_hidden = walkers(3 * np.sin(frame / 40) + 3), 20 <= frame < 100
        result = ids.note(tracker.update({"a": boxes("a", places[: 2 if is_hidden else 3]), "b": boxes("b", places)}))
        if -1 in result["a"].detection_indices:
            inferred.append(frame)
            assert np.allclose(result["a"].boxes[-1], boxes("a", places)[2, :4], atol=6)
    assert ids.are_one_each(3)
    assert inferred[0] == 20 and 38 <= inferred[-1] <= 39


def test_the_other_cameras_put_a_slipped_track_right():
    """Two people meet on one camera's line of sight and turn back, which its own tracker takes for passing."""
    own, tracker, ids = tw.Tracker(fps=FPS), tw.MultiCameraTracker(views("abc"), fps=FPS), Ids()
    along, across = np.array([np.cos(0.3), np.sin(0.3)]), np.array([-np.sin(0.3), np.cos(0.3)])
    for frame in range(60):
        side = abs(frame - 30) / FPS
        places = np.array([0.4 * along + side * across, -0.4 * along - side * across])
        seen = {name: boxes(name, places) for name in "abc"} | ({"a": []} if abs(frame - 30) < 3 else {})
        alone, result = own.update(seen["a"]), tracker.update(seen)
        if frame in (20, 40, 59):
            ids.note(result)
    assert alone.ids[alone.detection_indices.argsort()].tolist() != [1, 2]
    assert ids.are_one_each(2)


GROUNDS = {
    "millimetres": np.diag([1000.0, 1000, 1]),
    "degrees": np.array([[1.4e-5, 0, 8.5], [0, 9e-6, 47.4], [0, 0, 1]]),
    "far origin": np.array([[1, 0, 5e5], [0, 1, 5e6], [0, 0, 1]]),
    "rotated": np.array([[0.6, -0.8, 0], [0.8, 0.6, 0], [0, 0, 1]]),
    "mirrored": np.diag([-1.0, 1, 1]),
    "negated": -1e-4 * np.eye(3),
    "projective": np.array([[1, 0.4, 0], [0, 2.5, 0], [0.02, -0.03, 1]]),
}


@pytest.mark.parametrize("ground", GROUNDS)
def test_no_link_depends_on_how_the_ground_is_measured(ground):
    plaza = make_plaza(3, seconds=12, people=14, fps=4)

    def run(change):
        cameras = {name: tw.View(change @ view.homography, 4, view.size) for name, view in plaza.views.items()}
        tracker = tw.MultiCameraTracker(cameras)
        results = [tracker.update(call["detections"]) for call in calls_of(plaza)]
        return {
            (number, name, *row) for number, one in enumerate(results) for name in one for row in one[name][:, [4, 7]]
        }

    metres, other = run(np.eye(3)), run(GROUNDS[ground])
    assert len(metres ^ other) <= (0.01 * len(metres) if ground == "projective" else 0)


def test_a_box_above_the_horizon_is_tracked_without_a_position():
    tracker, ids = tw.MultiCameraTracker(views(), fps=FPS), Ids()
    for frame in range(20):
        seen = {name: boxes(name, walkers(frame / FPS)) for name in "ab"}
        seen["a"] = np.vstack([seen["a"], [300 + frame, 5, 320 + frame, 40, 0.9, 0]])
        tracks = ids.note(tracker.update(seen))["a"]
    assert ids.are_one_each(4)
    assert np.isnan(tracks.fields["ground"]).any(axis=1).tolist() == (tracks.detection_indices == 3).tolist()


@pytest.mark.parametrize("is_cut", [True, False])
def test_feet_below_the_picture_keep_their_link(is_cut):
    height = 400
    tracker, ids = tw.MultiCameraTracker(views() | {"a": tw.View(homography("a"), size=(1280, height))}, fps=FPS), Ids()
    for frame in range(45):
        place = (frame / FPS - 1) * np.array([np.cos(0.3), np.sin(0.3)])
        whole = boxes("a", place)
        near = np.minimum(whole, [np.inf, np.inf, np.inf, height if is_cut else np.inf, 1, 0])
        ids.note(tracker.update({"a": near, "b": boxes("b", place)}))
    assert whole[0, 3] - height > 0.3 * (whole[0, 3] - whole[0, 1])
    assert ids.are_one_each(1)


def test_separate_grounds_and_cameras_without_one_share_no_ids():
    cameras = views() | {
        "c": tw.View(homography("a"), ground="upstairs"),
        "d": tw.View(homography("b"), ground="upstairs"),
    }
    tracker = tw.MultiCameraTracker(cameras | {"e": None}, fps=FPS)
    for frame in range(20):
        result = tracker.update(
            {name: boxes(lens, walkers(frame / FPS)) for name, lens in zip("abcde", "ababa", strict=True)}
        )
    assert [sorted(tracks.ids) for tracks in result.values()] == [[1, 2, 3]] * 2 + [[4, 5, 6]] * 2 + [[7, 8, 9]]
    assert [tracks.planes[0] for tracks in result.values()] == [0, 0, 1, 1, -1] and tracker.grounds == ["", "upstairs"]


@pytest.mark.parametrize(("groups", "count"), [("all", 2), ([], 2), ([[2, 7]], 1)])
def test_only_classes_that_go_together_are_linked(groups, count):
    tracker = tw.MultiCameraTracker(views(), overrides={"class_groups": groups}, fps=FPS)
    for _ in range(15):
        result = tracker.update({"a": boxes("a", [0, 0], label=2), "b": boxes("b", [0, 0], label=7)})
    assert len(result.objects) == count and [tracks.classes.tolist() for tracks in result.values()] == [[2], [7]]


def test_cameras_differ_in_rate_and_clock_and_one_drops_out():
    rates, offsets = {"a": 25, "b": 7, "c": 10}, {"a": 0.0, "b": -1.7e9, "c": 3.0}
    cameras = {name: tw.View(homography(name), rates[name], SIZE, offsets[name]) for name in rates}
    tracker, ids = tw.MultiCameraTracker(cameras), Ids()
    for time, name in sorted(
        (count / rate + 0.01 * rate, name) for name, rate in rates.items() for count in range(12 * rate)
    ):
        if not (name == "a" and 2 < time < 9):
            places = walkers(3 * np.sin(time / 3) + 3)
            result = ids.note(tracker.update({name: boxes(name, places)}, timestamp=time - offsets[name]))
            assert list(result) == [name]
    assert ids.are_one_each(3) and len(result.objects) == 3


def test_frames_that_come_late_are_compared_with_where_objects_were():
    tracker, ids = tw.MultiCameraTracker(views("abc"), fps=FPS), Ids()
    for frame in range(60):
        times = {"a": frame / FPS, "b": frame / FPS} | ({"c": frame / FPS - 0.7} if frame > 15 else {})
        queue = {name: [[time - 4 + 0.7 * place, 0] for place in range(3)] for name, time in times.items()}
        ids.note(tracker.update({name: boxes(name, queue[name]) for name in times}, timestamp=times))
    assert ids.are_one_each(3)


def test_a_clock_far_behind_is_warned_of_and_its_camera_still_tracks():
    tracker, seen = tw.MultiCameraTracker(views(), fps=FPS), set()
    with pytest.warns(tw.TrackweaveWarning, match="clock of camera 'b' is (500|499.9) s behind.*offset"):
        for frame in range(20):
            found = {"a": boxes("a", [0, 0]), "b": [] if frame == 10 else boxes("b", [0, 0])}
            seen |= set(tracker.update(found, timestamp={"a": 500 + frame / FPS, "b": frame / FPS})["b"].ids)
    assert seen == {2}


def test_a_homography_that_is_half_a_metre_off_still_links():
    off = np.array([[1, 0, 0.35], [0, 1, -0.3], [0, 0, 1]])
    tracker, ids = tw.MultiCameraTracker(views() | views("c", off), fps=FPS), Ids()
    for frame in range(60):
        ids.note(tracker.update({name: boxes(name, walkers(frame / FPS) * [1, 2]) for name in "abc"}))
    assert ids.are_one_each(3)


def test_scores_that_other_cameras_do_not_confirm_stop_being_reported():
    tracker, random, extra = tw.MultiCameraTracker(views(), fps=FPS), np.random.default_rng(0), []
    for frame in range(400):
        if frame % 20 == 0:
            ghost = random.uniform([-4, -4], [4, -2])
        seen = {name: boxes(name, walkers(3 * np.sin(frame / 30) + 3)) for name in "ab"}
        seen["a"] = np.vstack([seen["a"], boxes("a", ghost, score=0.6)])
        extra.append(len(tracker.update(seen)["a"]) - 3)
    assert sum(extra[:20]) > 10 and not any(extra[-100:])
    assert tracker.learned["linking"]["scores seldom confirmed below"] >= 0.6


def test_one_weak_object_that_only_one_camera_can_see_stays_reported():
    tracker = tw.MultiCameraTracker(views(), fps=FPS)
    for frame in range(400):
        seen = {name: boxes(name, walkers(3 * np.sin(frame / 30) + 3)) for name in "ab"}
        seen["a"] = np.vstack([seen["a"], boxes("a", [0, -3], score=0.6)])
        result = tracker.update(seen)
    assert len(result["a"]) == 4


def test_fast_objects_are_followed(monkeypatch):
    for name, bearing in (("a", 1.2), ("b", 4.0)):
        monkeypatch.setitem(LENSES, name, projection(bearing, distance=40, height=15))
    tracker, ids = tw.MultiCameraTracker(views(), fps=30), Ids()
    for frame in range(60):
        places = [[-12 + 12 * frame / 30, -2], [12 - 12 * frame / 30, 2]]
        seen = {name: boxes(name, places) + np.array([-30, 0, 30, 0, 0, 0]) for name in "ab"}
        ids.note(tracker.update(seen))
    assert ids.are_one_each(2)


def test_a_wrong_homography_is_warned_of_once():
    plaza = make_plaza(3, seconds=20, people=8, fps=5)
    cameras = views_of(plaza)
    tracker = tw.MultiCameraTracker(cameras | {"camera1": cameras["camera2"]})
    with pytest.warns(tw.TrackweaveWarning, match="camera 'camera1' disagrees with the others") as caught:
        for call in calls_of(plaza):
            tracker.update(call["detections"])
    assert len(caught) == 1


def test_a_wall_between_two_cameras_discredits_no_score():
    """Each has the other's room in its picture. Only those in the doorway, who score high, are seen by both."""
    tracker, random = tw.MultiCameraTracker(views(), fps=FPS), np.random.default_rng(0)
    for visit in range(80):
        scores, doorway = random.uniform(0.6, 0.95, 2), [[0, 0]] * (visit % 20 == 0)
        rooms = {name: [random.uniform(-4, 4), side * random.uniform(2, 4)] for name, side in (("a", 1), ("b", -1))}
        seen = {
            name: np.vstack([boxes(name, rooms[name], score), boxes(name, doorway)])
            for name, score in zip("ab", scores, strict=True)
        }
        for _ in range(6):
            result = tracker.update(seen)
        assert 0 in result["a"].detection_indices and 0 in result["b"].detection_indices


@pytest.mark.parametrize(("scene", "least"), [("terrace", 90), ("laboratory", 90), ("wildtrack", 84)])
def test_real_paths_keep_their_ids_across_cameras(data, scene, least):
    assert on_ground(data / "cameras" / scene, "whole", {}) > least


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("since", [0, 15])
def test_a_clock_far_ahead_leaves_the_other_cameras_linked(together, since):
    tracker, ids = tw.MultiCameraTracker(views("abc"), fps=FPS), Ids()
    with pytest.warns(tw.TrackweaveWarning, match="clock of camera 'a' is .* ahead") as caught:
        for frame in range(40):
            times = {name: frame / FPS + 100 * (name == "a" and frame >= since) for name in "abc"}
            for names in ["abc"] if together else "abc":
                result = tracker.update({name: boxes(name, walkers(frame / FPS)) for name in names}, timestamp=times)
                if frame > 5:
                    ids.note({name: tracks for name, tracks in result.items() if name != "a"})
    assert len(caught) == 1 and all(len(own) == 1 for own in ids.of_row.values())
    assert np.isfinite(result["c"].fields["ground"]).all()


@pytest.mark.parametrize("returning", ["a", "abc"])
def test_the_scene_follows_its_cameras_over_a_long_pause(returning):
    tracker = tw.MultiCameraTracker(views("abc"), fps=FPS)
    for frame in [*range(10), *range(1000, 1020)]:
        for name in "abc" if frame < 10 else returning:
            result = tracker.update({name: boxes(name, walkers(0))}, timestamp=frame / FPS)
    assert result.time == pytest.approx(101.9) and np.isfinite(result.objects.fields["ground"]).sum() == 6


def test_boxes_that_stand_on_their_centres_are_linked():
    """As for things that are seen from above."""
    tracker, ids = tw.MultiCameraTracker(views("abc"), fps=FPS), Ids()
    for frame in range(60):
        upright = {name: boxes(name, walkers(frame / FPS) * [1, 2]) for name in "abc"}
        for rows in upright.values():
            x, y, half = rows[:, [0, 2]].mean(axis=1), rows[:, 3], (rows[:, 2] - rows[:, 0]) / 2
            rows[:, :4] = np.column_stack([x - half, y - half, x + half, y + half])
        result = tracker.update(upright)
        if frame >= 20:
            ids.note(result)
    assert [len(own) for own in ids.of_row.values()] == [1, 1, 1]
    assert np.allclose(np.sort(result.objects.fields["ground"], 0), np.sort(walkers(5.9) * [1, 2], 0), atol=0.15)


@pytest.mark.parametrize("together", [True, False])
def test_cameras_that_return_from_a_pause_one_by_one_share_their_new_ids(together):
    tracker = tw.MultiCameraTracker(views("abc"), fps=FPS)
    for frame in [*range(10), *range(600, 620)]:
        for names in ["abc"] if together else "abc":
            seen = {name: boxes(name, walkers(0) * (1 if frame < 10 else -1)) for name in names}
            result = tracker.update(seen, timestamp=frame / FPS)
            assert all(np.isfinite(tracks.fields["ground"]).all() for tracks in result.values())
    assert tracker.counts["objects"] == 6 and sorted(result["c"].ids) == [4, 5, 6]


def test_a_class_that_the_detector_often_gives_wrongly_does_not_keep_views_apart():
    tracker, random, ids = tw.MultiCameraTracker(views("abc"), fps=FPS), np.random.default_rng(0), Ids()
    for frame in range(80):
        places = walkers(3 * np.sin(frame / 30) + 3)
        seen = {name: boxes(name, places, label=(random.random(3) < 0.2) * (frame > 3)) for name in "ab"}
        ids.note(tracker.update(seen | ({"c": boxes("c", places, label=1)} if frame > 60 else {})))
    assert ids.are_one_each(3)


def test_duplicates_are_merged_although_a_camera_once_showed_both():
    tracker = tw.MultiCameraTracker(views(), fps=FPS)
    for frame in range(80):
        double = [0, max(0.8 - 0.02 * frame, 0.1)]
        result = tracker.update({"a": boxes("a", [[0, 0], double] if frame < 20 else double), "b": boxes("b", [0, 0])})
    assert result["a"].ids.tolist() == result["b"].ids.tolist() == [1]
