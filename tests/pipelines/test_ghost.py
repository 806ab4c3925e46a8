"""The recipes that use appearance, on embeddings that the caller passes."""

import subprocess
import sys

import numpy as np
import pytest

from tests.pipelines.plain_ghost import PlainGhost
from trackweave import Tracker, TrackweaveError
from trackweave.io.boxes import read_boxes
from trackweave.testing.scenes import make_scene

A, B = [100, 100, 150, 200, 0.9], [400, 100, 450, 200, 0.9]
RED, GREEN, BLUE = np.eye(3)

PUBLISHED = {
    "ghost-mot17": (0.5, 0.55, 0.7, 0.7, 0.6, 90),
    "ghost-mot20": (0.45, 0.6, 0.7, 0.8, 0.8, 10),
    "ghost-dancetrack": (0.6, 0.6, 0.8, 0.9, 0.4, 5, False),
    "ghost-bdd100k": (0.35, 0.45, 0.9, 0.8, 0.4, 10),
}


def assert_same_matches(recipe, frames):
    tracker, plain, pairs = Tracker(recipe), PlainGhost(*PUBLISHED[recipe]), set()
    for number, (detections, embeddings) in enumerate(frames):
        tracks, expected = (
            tracker.update(detections, embeddings=embeddings),
            plain.update(number, detections, embeddings),
        )
        assert sorted(tracks.detection_indices) == sorted(expected), f"frame {number}"
        assert np.array_equal(tracks.boxes, detections[tracks.detection_indices, :4])
        pairs |= {(track, expected[row]) for track, row in zip(tracks.ids, tracks.detection_indices, strict=True)}
    assert len(pairs) == len({ours for ours, _ in pairs}) == len({theirs for _, theirs in pairs}) > 3


@pytest.mark.parametrize("recipe", PUBLISHED)
@pytest.mark.parametrize("sequence", ["05", "09"])
def test_published_settings_match_the_plain_algorithm_on_mot17(data, recipe, sequence):
    table = read_boxes(next(data.glob(f"boxes/MOT17-val-half/MOT17-{sequence}*/det/frcnn.txt")))
    frames = range(1, table.last_frame + 1)
    assert_same_matches(recipe, ((table.detections_at(frame), table.embeddings_at(frame)) for frame in frames))


@pytest.mark.parametrize("recipe", PUBLISHED)
def test_published_settings_match_the_plain_algorithm_on_a_generated_scene(recipe):
    assert_same_matches(recipe, ((frame.detections, frame.embeddings) for frame in make_scene("mixed", 1, objects=6)))


def ids_after(tracker, *frames):
    """Each frame is a list of (box, embedding)."""
    for frame in frames:
        tracks = tracker.update([box for box, _ in frame], embeddings=[look for _, look in frame])
    return tracks.ids[np.argsort(tracks.detection_indices)].tolist()


@pytest.mark.parametrize(("look", "expected"), [(RED, 1), (GREEN, 2)])
def test_a_track_lost_for_long_is_known_by_its_look_alone(look, expected):
    tracker = Tracker("ghost", {"lifecycle.keep_lost": 400})
    assert ids_after(tracker, *[[(A, RED)]] * 5, *[[]] * 300, [(B, look)]) == [expected]


def test_the_number_of_lost_tracks_has_a_cap():
    tracker = Tracker("ghost", {"lifecycle.keep_lost": 400, "lifecycle.max_lost": 1})
    ids_after(tracker, [(A, RED)], [], [(B, GREEN)], [], [])
    assert ids_after(tracker, [(A, GREEN), (B, RED)]) == [2, 3]


def test_a_box_that_narrows_before_it_is_hidden_keeps_its_id():
    def box(frame, width):
        return [([100 + 5 * frame, 100, 100 + 5 * frame + width, 200, 0.9], RED)]

    narrowing = [box(10 + step, 50 - 6.25 * (step + 1)) for step in range(4)]
    assert ids_after(
        Tracker("ghost"), *(box(frame, 50) for frame in range(10)), *narrowing, *[[]] * 15, box(29, 50)
    ) == [1]


@pytest.mark.parametrize("recipe", ["ghost", "ghost-mot17", "deepsort", "botsort-reid"])
def test_appearance_undoes_a_swap_that_overlap_would_make(recipe):
    left, right = [100, 100, 150, 200, 0.9], [106, 100, 156, 200, 0.9]
    frames = *[[(left, RED), (right, GREEN)]] * 5, [(left, GREEN), (right, RED)]
    assert ids_after(Tracker(recipe, {"lifecycle.duplicate_iou": None}), *frames) == [2, 1]


def test_deepsort_lets_the_most_recent_track_choose_first():
    near = [104, 100, 154, 200, 0.9]
    both, only_second = [(A, RED), (near, RED + 0.4 * GREEN)], [(near, RED + 0.4 * GREEN)]
    assert ids_after(Tracker("deepsort"), *[both] * 4, *[only_second] * 3, [(A, RED)]) == [2]


def test_deepsort_refuses_a_good_look_in_an_impossible_place():
    assert ids_after(Tracker("deepsort"), *[[(A, RED)]] * 4, *[[(B, RED)]] * 4) == [2]


@pytest.mark.parametrize("recipe", ["ghost", "deepsort", "botsort-reid"])
def test_a_saved_tracker_goes_on_as_if_unbroken(recipe, tmp_path):
    frames, unbroken = list(make_scene("occlusion", 2)), Tracker(recipe)
    for frame in frames[:45]:
        unbroken.update(frame.detections, embeddings=frame.embeddings)
    unbroken.save(tmp_path / "state")
    resumed = Tracker.load(tmp_path / "state")
    for frame in frames[45:]:
        rows = [np.asarray(one.update(frame.detections, embeddings=frame.embeddings)) for one in (unbroken, resumed)]
        assert np.array_equal(*rows)


def test_without_images_or_embeddings_the_error_says_what_to_pass():
    with pytest.raises(TrackweaveError, match="images or embeddings"):
        Tracker("ghost").update([A])


def test_passed_embeddings_need_no_torch():
    script = (
        "import sys, trackweave; tracker = trackweave.Tracker('ghost')\n"
        f"for _ in range(2): tracks = tracker.update([{A}], embeddings=[[1, 0]])\n"
        "assert list(tracks.ids) == [1] and not {'torch', 'cv2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
