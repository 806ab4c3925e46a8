"""`MultiCameraTracker` as a caller meets it."""

import json
import zipfile
from collections import Counter

import numpy as np
import pytest

import trackweave as tw
from tests.multicamera.yard import FPS, SIZE, boxes, homography, views, walkers
from tests.tooling.packages import discovered
from trackweave.core.errors import MissingExtraError
from trackweave.plugins.appearance.reid import Reid
from trackweave.testing import make_plaza
from trackweave.testing.scene_checks import calls_of, rows_of, views_of

SEEN = {name: boxes(name, walkers(0)) for name in "ab"}


@pytest.fixture
def own_registry():
    with discovered():
        yield


@pytest.mark.parametrize("middle", [0, 1, 70])
def test_a_saved_scene_goes_on_exactly(tmp_path, middle):
    plaza = make_plaza(3, seconds=5, people=10, fps=[15, 10, 6], offsets=[0, 0.4, 0])
    cameras, calls = views_of(plaza) | {"camera3": tw.View(fps=6)}, calls_of(plaza)
    tracker = tw.MultiCameraTracker(cameras, overrides={"gate": {"use": "line", "points": [[0, -9], [0, 9]]}})
    rows_of(tracker, calls[:middle])
    tracker.save(tmp_path / "scene")
    resumed = tw.MultiCameraTracker.load(tmp_path / "scene")
    for call in calls[middle:]:
        expected, found = tracker.update(**call), resumed.update(**call)
        for one, other in zip((expected.objects, *expected.values()), (found.objects, *found.values()), strict=True):
            np.testing.assert_array_equal(one, other)
            assert (one.events, one.time, one.number) == (other.events, other.time, other.number)
    assert (resumed.learned, resumed.counts, resumed.summary) == (tracker.learned, tracker.counts, tracker.summary)


def test_a_file_that_is_no_saved_scene_is_refused(tmp_path):
    tw.MultiCameraTracker(["a"]).save(tmp_path / "scene")
    (tmp_path / "cut").write_bytes((tmp_path / "scene").read_bytes()[:-40])
    tw.Tracker().save(tmp_path / "single")
    with zipfile.ZipFile(tmp_path / "newer", "w") as archive:
        archive.writestr("scene.json", json.dumps({"format": "trackweave-scene", "version": 99}))
    for name, message in [
        ("cut", "cut off"),
        ("single", "not a saved scene"),
        ("newer", "format 99"),
        ("no", "cannot read"),
    ]:
        with pytest.raises(tw.InputError, match=message):
            tw.MultiCameraTracker.load(tmp_path / name)


@pytest.mark.parametrize(
    ("cameras", "message"),
    [
        ([], "at least one camera"),
        ("ab", "a list of names"),
        (["a", "a"], "two cameras are named 'a'"),
        ([np.eye(3)], "name is a text"),
        ({"a": np.eye(4)}, r"camera 'a': a homography has shape \(3, 3\)"),
        ({"a": "h.txt"}, "camera 'a': a homography is a 3×3 matrix"),
        ({"a": np.ones((3, 3))}, "camera 'a': its homography is singular"),
        ({"a": np.eye(3) * np.nan}, "not finite"),
        ({"a": tw.View(fps=0)}, "camera 'a': fps must be"),
        ({"a": tw.View(size=(480, 640, 3))}, "width and a height"),
        ({"a": tw.View(offset="1s")}, "offset is a finite number"),
    ],
)
def test_bad_cameras_are_refused(cameras, message):
    with pytest.raises(tw.InputError, match=message):
        tw.MultiCameraTracker(cameras)


def test_a_recipe_for_one_camera_is_refused():
    with pytest.raises(tw.RecipeError, match="'default' has no linking stage"):
        tw.MultiCameraTracker(["a"], "default")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"detections": SEEN["a"]}, "a dict by camera"),
        ({"detections": SEEN | {"bb": []}}, "there is no camera 'bb'"),
        ({"detections": SEEN | {"b": np.ones((2, 3))}}, "camera 'b': "),
        ({"detections": {"a": SEEN["a"]}, "embeddings": {"b": np.eye(3)}}, "camera 'b' has embeddings"),
        ({"detections": SEEN, "timestamp": {"a": 1.0}}, "camera 'b': a timestamp"),
        ({"detections": SEEN, "timestamp": float("nan")}, "finite number of seconds"),
        ({"detections": SEEN, "timestamp": {"a": 1.0, "b": -1.0}}, "camera 'b': time went backwards"),
    ],
)
def test_a_bad_call_is_refused_and_changes_nothing(arguments, message):
    calls = [{"detections": {name: boxes(name, walkers(frame / FPS)) for name in "ab"}} for frame in range(6)]
    tracker = tw.MultiCameraTracker(views(), fps=FPS)
    rows = rows_of(tracker, calls[:3])
    with pytest.raises(tw.InputError, match=message):
        tracker.update(**arguments)
    assert rows + rows_of(tracker, calls[3:]) == rows_of(tw.MultiCameraTracker(views(), fps=FPS), calls)


def test_embeddings_of_two_lengths_are_refused():
    with pytest.raises(tw.InputError, match=r"camera 'b'.*one embedder"):
        tw.MultiCameraTracker(views()).update(SEEN, embeddings={"a": np.eye(3), "b": np.eye(3, 5)})


def test_events_tell_each_ids_life_once():
    plaza = make_plaza(3, seconds=15, people=12, fps=3)
    tracker, states = tw.MultiCameraTracker(views_of(plaza)), {}
    follows = {
        "started": [None],
        "lost": ["started", "found"],
        "found": ["lost"],
        "ended": ["started", "found", "lost"],
    }
    for result in [*(tracker.update(call["detections"]) for call in calls_of(plaza)), tracker.close()]:
        for name, tracks in (*result.items(), ("scene", result.objects)):
            for kind, track in (event for event in tracks.events if event.kind != "merged"):
                assert states.get((name, track)) in follows[kind]
                states[name, track] = kind
            in_sight = {
                track for (where, track), kind in states.items() if where == name and kind in ("started", "found")
            }
            assert in_sight == set(tracks.ids)
    assert set(states.values()) == {"ended"}


def test_fields_follow_their_detections_and_results_never_change():
    tracker, results = tw.MultiCameraTracker(views(), fps=FPS), []
    for frame in range(10):
        seen = {name: boxes(name, walkers(frame / FPS))[:: -1 if frame % 2 else 1] for name in "ab"}
        result = tracker.update(seen, fields={"a": {"left": seen["a"][:, 0]}})
        results.append((result["a"], seen["a"], np.array(result["a"])))
    for tracks, seen, rows in results:
        assert np.array_equal(tracks, rows) and np.array_equal(tracks.fields["left"], seen[tracks.detection_indices, 0])
        assert np.array_equal(tracks.detected_boxes, seen[tracks.detection_indices, :4])
    assert tracks.velocities.any() and "left" not in result["b"].fields


def test_boxes_in_fractions_of_the_image_are_linked_as_pixels_are():
    tracker, image = (
        tw.MultiCameraTracker(
            {name: homography(name) for name in "ab"}, overrides={"appearance": "colour_histogram", "camera": "none"}
        ),
        np.zeros((*SIZE[::-1], 3), np.uint8),
    )
    fractions = {name: rows / [*SIZE, *SIZE, 1, 1] for name, rows in SEEN.items()}
    result = tracker.update(fractions, dict.fromkeys("ab", image))
    assert np.allclose(result["b"].boxes, fractions["b"][:, :4])
    assert np.allclose(result.objects.fields["ground"], walkers(0), atol=0.01)


def test_the_cameras_share_one_loaded_detector(own_registry, tmp_path):
    loads = Counter()

    @tw.register("counted")
    class Counted(tw.Detector):
        shareable = True

        def load(self):
            loads["detector"] += 1

        def detect(self, frame):
            return SEEN["ab"[frame.image[0, 0, 0]]]

    images = {name: np.full((*SIZE[::-1], 3), number, np.uint8) for number, name in enumerate("ab")}
    tracker = tw.MultiCameraTracker(views(), overrides={"detector": "counted", "appearance": "none", "camera": "none"})
    assert len(tracker.update(images=images).objects) == 3 and loads["detector"] == 1
    tracker.save(tmp_path / "scene")
    resumed = tw.MultiCameraTracker.load(tmp_path / "scene")
    assert len(resumed.update(images=images).objects) == 3 and loads["detector"] == 2


def test_memory_is_bounded_while_objects_come_and_go(tmp_path):
    tracker, random, sizes = (
        tw.MultiCameraTracker(views(), overrides={"linking.remember": "5s"}, fps=2),
        np.random.default_rng(0),
        [],
    )
    for visit in range(1, 201):
        places, vectors = random.uniform(-4, 4, (4, 2)), random.normal(size=(4, 8))
        for _ in range(3):
            tracker.update({name: boxes(name, places) for name in "ab"}, embeddings=dict.fromkeys("ab", vectors))
        if visit % 100 == 0:
            tracker.save(tmp_path / "scene")
            with zipfile.ZipFile(tmp_path / "scene") as archive:
                sizes.append(sum(member.file_size for member in archive.infolist() if member.filename.endswith(".npy")))
    assert tracker.counts["objects"] > 300 and sizes[1] <= 1.6 * sizes[0] < 200_000


def test_a_cue_of_ones_own_has_a_say_and_is_explained(own_registry):
    @tw.register("never_in_b", kind="cue")
    def never_in_b(moment, links):
        return np.where(moment.sightings["camera"][links.sightings] == 1, -np.inf, 0.0)

    tracker = tw.MultiCameraTracker(views(), overrides={"mine": "never_in_b", "linking.sweeps": 1})
    tracker.explaining = True
    assert len(tracker.update(SEEN).objects) == 6
    in_a, in_b = tracker.explain(1)
    assert (in_a.text, in_b.text) == ("a: started from detection 0, which no object fitted.", "b: not seen.")
    refused = in_b.candidates[0]
    assert refused.terms["position"] > 0 and refused.terms["mine"] == -np.inf and refused.total is None


def test_a_cue_that_fails_is_named(own_registry):
    tw.register("short", kind="cue")(lambda moment, links: np.zeros(len(links) + 1))
    with pytest.raises(tw.PluginError, match=r"stage 'mine' \(short.*0 links need 0 numbers"):
        tw.MultiCameraTracker(views(), overrides={"mine": "short"}).update(SEEN)


def test_links_and_inferred_boxes_are_explained():
    tracker = tw.MultiCameraTracker(views(), fps=FPS)
    with pytest.raises(tw.InputError, match="explaining = True"):
        tracker.explain(1)
    tracker.explaining = True
    for seen in [SEEN] * 5 + [SEEN | {"b": SEEN["b"][1:]}]:
        tracker.update(seen)
    in_a, in_b = tracker.explain(1)
    assert in_a.text == "a: linked to detection 0, which continues the camera's own track."
    assert in_a.candidates[0].matched and in_a.candidates[0].terms["continuity"] > 0
    assert in_b.setting == "linking.infer=2s" and tracker.explain(9) == []


def test_without_the_extra_for_networks_a_scene_goes_on_by_position(monkeypatch):
    def load(self):
        raise MissingExtraError("Re-identification from images", "models")

    monkeypatch.setattr(Reid, "load", load)
    tracker, image = tw.MultiCameraTracker(views(), overrides={"camera": "none"}), np.zeros((*SIZE[::-1], 3), np.uint8)
    with pytest.warns(tw.TrackweaveWarning, match="goes on without appearance") as caught:
        assert len(tracker.update(SEEN, dict.fromkeys("ab", image)).objects) == 3
    assert len(caught) == 1


def test_linking_without_a_cue_is_refused():
    with pytest.raises(tw.RecipeError, match="no cue to link by"):
        tw.MultiCameraTracker(views(), "bytetrack", {"linking": "consensus"})


def test_fractions_without_an_image_are_warned_of():
    with pytest.warns(tw.TrackweaveWarning, match="camera 'b' look like fractions"):
        tw.MultiCameraTracker(views()).update(SEEN | {"b": SEEN["b"] / [*SIZE, *SIZE, 1, 1]})
