import copy
import pickle
import zipfile

import numpy as np
import pytest

import trackweave
from tests.pipelines.feeding import A, B, moved
from trackweave.core.runtime import snapshot


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"detections": [[1, 2, 3, 4]]}, r"\(N, 5\) or \(N, 6\)"),
        ({"detections": A}, r"got \(6,\)"),
        ({"detections": [A, A[:5]]}, "rectangular"),
        ({"detections": "boxes.txt"}, "numbers"),
        ({"detections": np.zeros((100_001, 6))}, "at most 100,000"),
        ({"detections": [A], "image": np.zeros((9, 9, 3))}, "uint8"),
        ({"detections": [A], "embeddings": np.ones((2, 8))}, "one for each detection"),
        ({"detections": [A], "timestamp": "noon"}, "seconds"),
        ({"detections": [A], "warp": np.eye(3)}, r"\(2, 3\)"),
        ({"detections": [A], "detect": False}, "did not run"),
    ],
)
def test_bad_input_is_refused_before_anything_changes(arguments, message):
    tracker = trackweave.Tracker("bytetrack")
    with pytest.raises(trackweave.InputError, match=message):
        tracker.update(**arguments)
    assert tracker.counts["frames"] == 0


def test_the_result_has_the_documented_columns():
    tracks = trackweave.Tracker("ocsort").update([moved(B, score=0.1)[:5], A[:5]])
    assert np.asarray(tracks).tolist() == [[100, 100, 150, 200, 1, 0.9, -1, 1]]


def test_timestamps_at_the_nominal_rate_change_nothing_even_when_rounded():
    timed, untimed = trackweave.Tracker(), trackweave.Tracker()
    for number in range(20):
        boxes = [moved(A, number**1.5)]
        assert np.array_equal(timed.update(boxes, timestamp=round(1000 + number / 30, 3)), untimed.update(boxes))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda tracker: pickle.loads(pickle.dumps(tracker))])
def test_a_copy_goes_on_like_the_original(duplicate):
    tracker = trackweave.Tracker("default", {"lifecycle.keep_lost": 1}, class_names=np.array(["cat", "dog"]))
    tracker.update([A, B])
    twin = duplicate(tracker)
    for boxes in ([B], [B], [B], [A, B], [A, B]):
        assert np.array_equal(twin.update(boxes), tracker.update(boxes))
    assert (sorted(twin.update([A, B]).ids), twin.class_names) == ([2, 3], {0: "cat", 1: "dog"})


def test_watching_sees_every_call_in_order():
    tracker, calls = trackweave.Tracker("sort"), []
    tracker.watch(lambda stage, phase, step: lambda frame: (calls.append(f"{stage.name} {phase}"), step(frame)))
    assert tracker.update([A]).ids.tolist() == [1]
    assert calls == ["motion run", "association run", "lifecycle run", "motion observe"]


def test_a_recipe_with_post_processing_refuses_to_go_frame_by_frame():
    with pytest.raises(trackweave.RecipeError, match="whole tracks"):
        trackweave.Tracker("offline").update([A])


@pytest.fixture
def saved(tmp_path):
    tracker = trackweave.Tracker("bytetrack")
    tracker.update([A])
    tracker.save(tmp_path / "state")
    return tmp_path / "state"


def test_a_cut_off_damaged_or_foreign_state_is_refused(saved):
    whole = saved.read_bytes()
    flipped = whole[:300] + bytes([whole[300] ^ 1]) + whole[301:]
    for content in (whole[: len(whole) // 2], flipped, b"", b"frame,id\n"):
        saved.write_bytes(content)
        with pytest.raises(trackweave.InputError, match="not a saved tracker"):
            trackweave.Tracker.load(saved)
    with zipfile.ZipFile(saved, "w") as foreign:
        foreign.writestr("data.pkl", b"")
    with pytest.raises(trackweave.InputError, match="not a saved tracker"):
        trackweave.Tracker.load(saved)


def test_a_state_from_a_later_format_asks_for_an_upgrade(saved, monkeypatch):
    monkeypatch.setattr(snapshot, "VERSION", 0)
    with pytest.raises(trackweave.InputError, match="upgrade"):
        trackweave.Tracker.load(saved)


def test_a_failed_save_leaves_the_earlier_state(saved, monkeypatch):
    def full_disk(*arguments, **options):
        raise OSError(28, "No space left on device")

    tracker = trackweave.Tracker.load(saved)
    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(trackweave.InputError, match="No space"):
        tracker.save(saved)
    assert trackweave.Tracker.load(saved).update([A]).ids.tolist() == [1]
    assert list(saved.parent.iterdir()) == [saved]
