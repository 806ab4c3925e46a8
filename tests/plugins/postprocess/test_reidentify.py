import subprocess
import sys
import warnings

import numpy as np
import pytest

import trackweave

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

LENGTH = 300


def bystanders(frame):
    return {who: (100 * who + frame / 3, 500) for who in range(2, 6)}


def turning_back(frame):
    """Two walk up to each other, are hidden for a moment, and go back the way they came."""
    offset = 3 * abs(frame - 150)
    return bystanders(frame) | ({0: (600 - offset, 100), 1: (600 + offset, 100)} if offset > 20 else {})


def coming_back(frame, who=0):
    """One leaves, and four seconds later someone turns up far away."""
    return bystanders(frame) | ({0: (100, 100)} if frame < 90 else {who: (1200, 100)} if frame > 210 else {})


def ids_by_object(scene, difference=1.0, overrides=None):
    random = np.random.default_rng(0)
    looks = random.normal(size=32) + difference * random.normal(size=(6, 32))
    tracker, order = trackweave.Tracker("offline", {"retrack": None} | (overrides or {}), offline=True), []
    for frame in range(LENGTH):
        order.append(list(places := scene(frame)))
        embeddings = looks[order[-1]] + random.normal(0, 0.3, (len(places), 32))
        tracker.update([[x, y, x + 50, y + 100, 0.9] for x, y in places.values()], embeddings=embeddings)
    tracks, ids = tracker.finish(), {}
    for frame, track, index in zip(tracks.frames, tracks.ids.tolist(), tracks.rows[:, 7].astype(int), strict=True):
        if index >= 0:
            ids.setdefault(order[frame - 1][index], set()).add(track)
    return ids, tracker.learned.get("reidentify")


def test_swapped_tracks_are_cut_and_joined_the_right_way_round():
    assert len(ids_by_object(turning_back, overrides={"reidentify": None})[0][0]) == 2
    ids, learned = ids_by_object(turning_back)
    assert sorted(map(tuple, ids.values())) == [(track,) for track in range(1, 7)]
    assert learned["appearance counts"]


def test_many_swaps_do_not_teach_it_that_appearance_proves_little():
    def all_turning_back(frame):
        offsets = [4 * abs(frame % period - period // 2) for period in (60, 60, 300) for _ in range(2)]
        return {who: (600 + by * (-1) ** who, 100 + 200 * (who // 2)) for who, by in enumerate(offsets) if by > 20}

    ids, _ = ids_by_object(all_turning_back, difference=0.3)
    assert sorted(map(tuple, ids.values())) == [(track,) for track in range(1, 7)]


def test_an_object_gets_its_id_back_anywhere_but_a_stranger_does_not():
    assert len(ids_by_object(coming_back)[0][0]) == 1
    assert len(ids_by_object(coming_back, overrides={"reidentify.remember": 0})[0][0]) == 2
    ids, _ = ids_by_object(lambda frame: coming_back(frame, who=1))
    assert ids[0].isdisjoint(ids[1])


@pytest.mark.parametrize("scene", [turning_back, coming_back])
def test_among_objects_that_look_alike_it_changes_nothing(scene):
    ids, learned = ids_by_object(scene, difference=0)
    assert ids == ids_by_object(scene, difference=0, overrides={"reidentify": None})[0]
    assert not learned["appearance counts"]


@pytest.mark.parametrize("appearance", ["colour_histogram", "reid"])
def test_it_looks_at_the_images(appearance):
    if appearance == "reid":
        pytest.importorskip("torch")
    colours = [(0, 0, 220), (220, 0, 0), (0, 200, 0), (0, 220, 220), (220, 0, 220), (20, 20, 20)]
    tracker, random = (
        trackweave.Tracker("offline", {"appearance.use": appearance}, 10, offline=True),
        np.random.default_rng(0),
    )
    for frame in range(0, LENGTH, 3):
        image, boxes = np.full((160, 330, 3), 128, np.uint8), []
        for who, (x, y) in coming_back(frame).items():
            boxes.append([x / 4, y / 4, x / 4 + 12, y / 4 + 25, 0.9])
            patch = image[int(y / 4) : int(y / 4) + 25, int(x / 4) : int(x / 4) + 12]
            patch[:] = (colours[who] + random.normal(0, 15, patch.shape)).clip(0, 255)
        tracker.update(boxes, image)
    assert len(set(tracker.finish().ids)) == 5


def messages(overrides=None):
    with warnings.catch_warnings(record=True, action="always") as caught:
        tracker = trackweave.Tracker("offline", overrides, offline=True)
        for frame in range(40):
            tracker.update([[frame, 0, frame + 50, 100, 0.9]])
        assert len(tracker.finish().rows) == 40
    return [str(warning.message) for warning in caught]


def test_on_boxes_alone_it_says_so_once():
    (message,) = messages()
    assert "no images" in message
    assert not messages({"reidentify": None})


def test_without_the_models_extra_it_runs_and_says_so_once():
    script = """
import sys, warnings
sys.modules.update(dict.fromkeys(["torch", "torchvision", "timm", "safetensors", "transformers", "onnxruntime"]))
import numpy, trackweave
warnings.simplefilter("always", trackweave.TrackweaveWarning)
tracker = trackweave.Tracker("offline", offline=True)
for frame in range(40):
    tracker.update([[frame, 0, frame + 50, 100, 0.9]] * (frame > 0), numpy.zeros((120, 160, 3), numpy.uint8))
print(len(tracker.finish().rows))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["39"]
    assert done.stderr.count("TrackweaveWarning") == 1
    assert "goes on without appearance" in done.stderr
    assert ".[models]" in done.stderr
