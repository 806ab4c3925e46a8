"""Named arrays follow their detections to the tracks."""

import weakref

import numpy as np
import pytest

import trackweave as tw
from tests.running.detectors import installed

PLAIN = {"stages": {"association": {"costs": ["iou"]}, "lifecycle": {"report_lost": 200, "keep_lost": 200}}}
BOXES = np.array([[x, 0, x + 50, 100, 0.9, 0] for x in (0, 100, 200)])


def by_id(tracks, name):
    return dict(zip(tracks.ids.tolist(), tracks.fields[name].tolist(), strict=True))


def large_masks(*values):
    return np.stack([np.full((200, 200), value, np.uint8) for value in values])


class Gap(tw.Cost):
    needs_fields = ("depth",)
    may_abstain = True

    def cost(self, frame, pairs):
        return np.abs(frame.tracks.fields["depth"][pairs.tracks] - frame.fields["depth"][pairs.detections])


def test_they_follow_shuffled_rows_and_missed_tracks_keep_their_last_value():
    tracker, random, last = tw.Tracker(PLAIN), np.random.default_rng(0), {}
    results = []
    for number in range(150):
        rows = random.permutation(3)[: random.integers(4)] if number else np.arange(3)
        rows = rows[rows != 2] if 10 < number < 140 else rows
        last = last | {row + 1: 10 * number + row for row in rows.tolist()}
        results.append((tracker.update(BOXES[rows], fields={"depth": 10 * number + rows}), last))
    assert all(by_id(tracks, "depth") == expected for tracks, expected in results)


@pytest.mark.filterwarnings("ignore::trackweave.TrackweaveWarning")
def test_rows_that_are_left_out_take_their_values_with_them():
    invalid, unwanted = [5, 5, 5, 5, 0.9, 0], [400, 0, 450, 100, 0.9, 1]
    with installed(Gap):
        tracker = tw.Tracker(PLAIN, {"detector.classes": [0], "association.costs": ["iou", "gap"]})
        tracker.update([invalid, BOXES[0], unwanted, BOXES[1]], fields={"depth": [7, 1, 8, 2]})
        tracks = tracker.update([unwanted, BOXES[1], invalid, BOXES[0]], fields={"depth": [8, 2.25, 7, 1.25]})
    assert by_id(tracks, "depth") == {1: 1.25, 2: 2.25}


def test_frames_without_detections_repeat_the_last_values():
    tracker = tw.Tracker(PLAIN)
    tracker.update(BOXES[:2], fields={"name": ["ann", "bo"]})
    for arguments in ({"detect": False}, {"detections": []}, {"detections": [], "fields": {"name": []}}):
        assert by_id(tracker.update(**arguments), "name") == {1: "ann", 2: "bo"}


def test_a_small_field_is_the_trackers_own_copy():
    tracker, depth = tw.Tracker(PLAIN), np.array([1.0, 2.0])
    tracks = tracker.update(BOXES[:2], fields={"depth": depth})
    depth[:] = 0
    assert by_id(tracks, "depth") == by_id(tracker.update([]), "depth") == {1: 1, 2: 2}


def test_large_masks_are_not_copied_and_do_not_pile_up():
    class Looking(tw.Camera):
        needs = ()

        def estimate(self, frame):
            self.calls.append(np.shares_memory(frame.fields["masks"], masks))

    with installed(Looking) as shared:
        tracker, given = tw.Tracker(PLAIN, {"camera": "looking"}), []
        for count in (3, 2, 2, 1, 1, 1):
            masks = large_masks(*range(10 * len(given), 10 * len(given) + count))
            given.append(weakref.ref(masks))
            tracks = tracker.update(BOXES[:count], fields={"masks": masks})
    assert dict(zip(tracks.ids.tolist(), tracks.fields["masks"][:, 0, 0].tolist(), strict=True)) == {1: 50, 2: 21, 3: 2}
    del tracks
    assert all(shared) and [ref() is not None for ref in given] == [False] * 5 + [True]


def test_ragged_lists_keep_their_last_value_even_where_a_frames_rows_are_alike():
    tracker = tw.Tracker(PLAIN)
    for corners in ([3, 4, 5], [6, 6], [7]):
        outlines = [np.ones((count, 2)) for count in corners]
        tracks = tracker.update(BOXES[: len(corners)], fields={"outline": outlines})
    assert [np.shape(outline) for outline in tracks.fields["outline"]] == [(7, 2), (6, 2), (5, 2)]


def test_tensors_become_arrays():
    torch = pytest.importorskip("torch")
    fields = {"depth": torch.ones(3, requires_grad=True) * 2, "half": torch.arange(3, dtype=torch.bfloat16)}
    tracks = tw.Tracker(PLAIN).update(BOXES, fields=fields)
    assert (by_id(tracks, "depth"), by_id(tracks, "half")) == ({1: 2, 2: 2, 3: 2}, {1: 0, 2: 1, 3: 2})


@pytest.mark.parametrize(
    ("detections", "fields", "message"),
    [
        (BOXES, {"depth": [1, 2]}, "'depth' must have 3 rows"),
        (BOXES, {"depth": 1.0}, "'depth' must have 3 rows"),
        ([], {"depth": [1]}, "'depth' must have 0 rows"),
        (BOXES, [1, 2, 3], "dict of arrays"),
        (None, {"depth": [1]}, "belong to detections"),
    ],
)
def test_a_wrong_field_is_refused_and_changes_nothing(detections, fields, message):
    tracker = tw.Tracker(PLAIN)
    with pytest.raises(tw.InputError, match=message):
        tracker.update(detections, fields=fields)
    assert tracker.update(BOXES).number == 1


def test_a_wrong_name_is_told_the_right_one():
    with pytest.raises(KeyError, match="depth"):
        tw.Tracker(PLAIN).update(BOXES, fields={"depth": [1, 2, 3]}).fields["dpeth"]


def test_a_saved_tracker_keeps_the_last_values(tmp_path):
    fields = {
        "depth": [1.5, 2.5],
        "masks": large_masks(1, 2),
        "left/right": ["left", "right"],
        "outline": [np.ones((3, 2)), np.ones((4, 2))],
        "corners": [[[0, 0]], [[0, 0], [1, 1]]],
        "notes": [{"seen": 1}, None],
    }
    tracker = tw.Tracker(PLAIN)
    tracker.update(BOXES[:2], fields=fields)
    tracker.save(tmp_path / "state")
    for tracks in (tw.Tracker.load(tmp_path / "state").update([]), tracker.update([])):
        for name, values in fields.items():
            np.testing.assert_equal(list(tracks.fields[name]), list(values))


def test_they_outlast_post_processing_and_an_added_row_has_the_last_value():
    tracker = tw.Tracker({"stages": {"fill_gaps": "fill_gaps"}}, offline=True)
    for number, rows in enumerate(([0, 1], [1, 0], [1], [0, 1]), 1):
        values = [10 * number + row for row in rows]
        tracker.update(BOXES[rows], fields={"depth": values, "masks": large_masks(*values)})
    results = list(tracker.replay(tracker.finish()))
    assert [by_id(tracks, "depth") for tracks in results[1:]] == [{1: 20, 2: 21}, {1: 20, 2: 31}, {1: 40, 2: 41}]
    assert all(np.array_equal(tracks.fields["masks"][:, 9, 9], tracks.fields["depth"]) for tracks in results)


def test_a_cost_needs_its_field_unless_it_is_optional():
    with installed(Gap):
        with pytest.raises(tw.InputError, match="needs the field 'depth'"):
            tw.Tracker(PLAIN, {"association.costs": ["iou", "gap"]}).update(BOXES)
        tracker = tw.Tracker(PLAIN, {"association.costs": ["iou", {"use": "gap", "optional": True}]})
        assert tracker.update(BOXES[:1], fields={"depth": [1]}).detection_indices.tolist() == [0]
        assert tracker.update(BOXES[:1], fields={"depth": [9]}).detection_indices.tolist() == [-1]


def test_an_optional_field_may_come_and_go():
    with installed(Gap):
        costs = ["iou", {"use": "gap", "optional": True}]
        tracker = tw.Tracker(PLAIN, {"association.costs": costs})
        for fields in (None, {"depth": [1.0]}, None, {"depth": [1.0]}):
            assert tracker.update(BOXES[:1], fields=fields).detection_indices.tolist() == [0]
