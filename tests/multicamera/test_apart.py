"""Views that do not overlap, linked by appearance and travel time."""

import numpy as np
import pytest

import trackweave as tw
from tests.multicamera.yard import FPS
from trackweave.testing import make_plaza

PEOPLE = np.random.default_rng(0).normal(size=(40, 64))


def follow(visits, overrides=None, people=PEOPLE, explain_at=None):
    """A visit is a person, a camera, and its first and last second. Returns each one's last id, and the tracker."""
    tracker, random, ids = (
        tw.MultiCameraTracker(["door", "hall"], overrides=overrides, fps=FPS),
        np.random.default_rng(1),
        {},
    )
    tracker.explaining = True
    for frame in range(round(FPS * (explain_at or max(visit[3] for visit in visits))) + 1):
        time = frame / FPS
        here = {
            name: [visit for visit in visits if visit[1] == name and visit[2] <= time < visit[3]]
            for name in tracker.views
        }
        corners = {
            name: [
                (60 * (time - start), 150 * (visits.index((person, name, start, end)) % 5))
                for person, _, start, end in present
            ]
            for name, present in here.items()
        }
        found = {name: [[x, y, x + 40, y + 100, 0.9] for x, y in places] for name, places in corners.items()}
        vectors = {
            name: people[[visit[0] for visit in present]] + random.normal(0, 0.3, (len(present), 64))
            for name, present in here.items()
        }
        for name, tracks in tracker.update(found, embeddings=vectors).items():
            ids |= {
                here[name][row]: track for row, track in zip(tracks.detection_indices, tracks.ids.tolist(), strict=True)
            }
    return [ids.get(visit) for visit in visits], tracker


def test_people_are_recognised_in_the_next_camera_and_a_stranger_is_not():
    visits = [(0, "door", 0, 3), (1, "door", 0, 4), (1, "hall", 8, 11), (2, "hall", 9, 12), (0, "hall", 10, 13)]
    ids, tracker = follow(visits)
    assert ids == [1, 2, 2, 3, 1] and tracker.counts["objects"] == 3


@pytest.mark.parametrize("shift", [0, 2])
def test_a_scene_with_one_person_at_a_time_needs_no_strangers_to_learn_from(shift):
    ids, _ = follow([(0, "door", 0, 3), (1, "hall", 5, 8), (0, "hall", 10, 13)], people=PEOPLE + shift / 4)
    assert ids == [1, 2, 1]


def test_without_the_cue_nobody_is_recognised():
    assert follow([(0, "door", 0, 3), (0, "hall", 5, 8)], {"resemblance": "none"})[0] == [1, 2]


@pytest.mark.parametrize(("overrides", "ids"), [({}, [1, 2]), ({"travel_time.at_once": True}, [1, 1])])
def test_nobody_is_in_two_places_at_once(overrides, ids):
    assert follow([(0, "door", 0, 6), (0, "hall", 2, 9)], overrides)[0] == ids


def test_objects_that_all_look_alike_are_not_linked():
    visits = [(0, "door", 0, 6), (1, "door", 0, 9), (2, "door", 0, 9), (3, "hall", 8, 11)]
    assert follow(visits, people=np.tile(PEOPLE[0], (4, 1)))[0] == [1, 2, 3, 4]


@pytest.mark.parametrize(("arrival", "last"), [(4, 2), (10, 1), (30, 2)])
def test_a_route_limits_the_travel_time(arrival, last):
    routes = {"travel_time.routes": [["hall", "door", 5, 20]]}
    assert follow([(0, "door", 0, 3), (0, "hall", arrival, arrival + 3)], routes)[0] == [1, last]


def test_a_route_names_cameras_that_exist():
    with pytest.raises(tw.RecipeError, match=r"travel_time\.routes: there is no camera 'hal'.*'hall'"):
        follow([(0, "door", 0, 1)], {"travel_time.routes": [["hal", "door", 5, 20]]})


def test_the_learned_travel_time_tells_two_who_look_alike_apart():
    commuters = [
        visit for k in range(1, 9) for visit in ((k, "door", 2 * k, 2 * k + 3), (k, "hall", 2 * k + 11, 2 * k + 14))
    ]
    alike = [(0, "door", 40, 43), (0, "door", 41, 50), (0, "hall", 51, 54)]  # the later would be the likelier at first
    ids, tracker = follow(commuters + alike)
    assert ids[-1] == ids[-3] != ids[-2]
    assert 6.5 < tracker.learned["travel_time"]["usual seconds"]["door to hall"] < 9.5


def test_an_object_is_forgotten_in_the_end():
    assert follow([(0, "door", 0, 3), (0, "hall", 10, 12)], {"linking.remember": "5s"})[0] == [1, 2]


def test_a_recognition_is_explained():
    _, tracker = follow([(0, "door", 0, 3), (1, "door", 0, 3), (0, "hall", 5, 8)], explain_at=5.1)
    decision = tracker.explain(1)[-1]
    assert (decision.text, decision.setting) == ("Recognised as an earlier object.", "linking.recognise_at=0.6")
    same, other = decision.candidates
    assert (same.track, same.matched, other.track, other.matched) == (1, True, 2, False)
    assert same.terms["resemblance"] > 0 > other.terms["resemblance"] and same.terms["travel_time"] < 0


def test_images_are_described_by_the_recipes_appearance_stage():
    view = make_plaza(1, seconds=4, people=3).views["camera1"]
    tracker, ids = (
        tw.MultiCameraTracker(["door", "hall"], overrides={"appearance": "colour_histogram", "camera": "none"}, fps=15),
        {},
    )
    for frame in (*view.frames[:25], *view.frames[40:]):
        name = "door" if frame.number <= 25 else "hall"
        tracks = tracker.update({name: frame.detections}, {name: view.image(frame)}, timestamp=frame.timestamp)[name]
        ids.setdefault(name, {}).update(zip(frame.detection_ids[tracks.detection_indices], tracks.ids, strict=True))
    assert len(ids["door"]) == 3 and ids["hall"] == ids["door"]


def test_without_a_ground_or_embeddings_a_camera_keeps_its_own_tracks():
    plaza = make_plaza(1, seconds=30, people=14, fps=5)
    alone, tracker, shared = tw.Tracker(fps=5), tw.MultiCameraTracker(["door"], fps=5), {}
    for frame in plaza.views["camera1"]:
        own, linked = alone.update(frame.detections), tracker.update({"door": frame.detections})["door"]
        assert np.array_equal(own.boxes, linked.boxes)
        for track, same in zip(own.ids, linked.ids, strict=True):
            assert shared.setdefault(track, same) == same
    assert len(set(shared.values())) == len(shared)


def test_objects_that_two_cameras_first_see_at_once_can_be_linked():
    visits = [(person, camera, 0, 4) for person in range(2) for camera in ("door", "hall")]
    assert follow(visits, {"travel_time.at_once": True})[0] == [1, 1, 2, 2]
