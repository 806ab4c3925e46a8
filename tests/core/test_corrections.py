"""A stage may find out late which object a track is."""

import numpy as np
import pytest

import trackweave as tw
from tests.running.detectors import installed
from trackweave.io.frames import SourceFrame
from trackweave.running.look_ahead import LookAhead

A, B = [100, 100, 150, 200, 0.9], [400, 100, 450, 200, 0.9]
RETURN = [[A]] * 3 + [[]] * 2 + [[B]] * 5  # B is id 2 from frame 6
ROOM = {"use": "zone", "points": [[0, 0], [600, 600]]}


class Scripted(tw.Cost):
    """In frame 8, gives the tracks with some ids others."""

    ids: list[list[int]] = tw.param([], "Pairs of the present id and the right one.")

    def cost(self, frame, pairs):
        return np.zeros(len(pairs))

    def observe(self, frame):
        for was, id in self.ids if frame.number == 8 else ():
            frame.reidentify(frame.tracks.ids.tolist().index(was), id, since=6)


@pytest.fixture(autouse=True)
def scripted():
    with installed(Scripted):
        yield


def tracker_that(ids, keep_lost=30, offline=False, **stages):
    costs = ["iou", {"use": "scripted", "ids": ids, "weight": 0}]
    lifecycle = {"keep_lost": keep_lost, "confirm_after": 1}
    stages |= {"association": {"costs": costs}, "lifecycle": lifecycle}
    return tw.Tracker({"extends": "sort", "stages": stages}, offline=offline)


def held_back(tracker, frames):
    ahead, results = LookAhead(tracker, frames, images=False), []
    for number, rows in enumerate(RETURN, 1):
        frame = tracker.accept(number, detections=rows)
        ahead.take(SourceFrame(number, number / 30), frame, tracker.step(frame))
        results += ahead.ready()
    return [tracks for _, tracks in [*results, *ahead.rest()]]


@pytest.mark.parametrize(("keep_lost", "comeback"), [(30, "found"), (1, "started")])
def test_the_event_names_both_ids_and_each_id_still_starts_and_ends(keep_lost, comeback):
    tracker = tracker_that([[2, 1]], keep_lost)
    results = [tracker.update(rows) for rows in RETURN]
    assert [tracks.ids.tolist() for tracks in results[5:]] == [[2], [2], [1], [1], [1]]
    assert results[7].events == [(comeback, 1), ("ended", 2), ("reidentified", 1)]
    assert results[7].corrections[0].details == {"was": 2, "since": 6}
    assert results[8].events == []
    assert tracker.close() == [("ended", 1)]


@pytest.mark.parametrize(
    ("ids", "after", "changes"), [([[1, 2], [2, 1]], [2, 1], []), ([[1, 0]], [3, 2], [("ended", 1), ("started", 3)])]
)
def test_ids_can_be_exchanged_or_given_up(ids, after, changes):
    tracker = tracker_that(ids)
    tracks = [tracker.update([A, B]) for _ in range(8)][-1]
    assert tracks.ids[tracks.detection_indices.argsort()].tolist() == after
    assert [event for event in tracks.events if event.kind != "reidentified"] == changes


def test_an_id_that_was_never_reported_is_refused():
    tracker = tracker_that([[1, 7]])
    with pytest.raises(tw.TrackweaveError, match="must have been reported"):
        [tracker.update([A]) for _ in range(8)]


def test_a_visit_to_a_zone_goes_on_under_the_right_id():
    tracker = tracker_that([[2, 1]], room=ROOM)
    events = [event for rows in RETURN for event in tracker.update(rows).events]
    assert tracker.summary["room"]["inside"] == 1
    visits = [(*event, event.details.get("seconds")) for event in events + tracker.close() if "stage" in event.details]
    assert visits == [("entered", 1, None), ("entered", 2, None), ("left", 1, 0.1), ("left", 1, 0.167)]


@pytest.mark.parametrize(("stages", "ids"), [({}, [2, 2, 1]), ({"smooth": {"use": "smooth"}}, [1, 1, 1])])
def test_post_processing_starts_from_corrected_rows(stages, ids):
    tracker = tracker_that([[2, 1]], offline=True, **stages)
    for rows in RETURN:
        tracker.update(rows)
    assert tracker.finish().ids[3:6].tolist() == ids


def test_rows_that_are_still_held_get_the_right_id():
    results = held_back(tracker_that([[2, 1]]), 4)
    assert [tracks.ids.tolist() for tracks in results[5:]] == [[1]] * 5
    events = [event for tracks in results for event in tracks.events]
    assert events == [("started", 1), ("lost", 1), ("found", 1), ("ended", 1)]


def test_rows_that_have_been_given_back_get_an_event():
    results = held_back(tracker_that([[2, 1]]), 1)
    assert [tracks.ids.tolist() for tracks in results[5:]] == [[2], [1], [1], [1], [1]]
    assert results[6].corrections == [("reidentified", 1)]
    assert [event for tracks in results for event in tracks.events if event.kind == "ended"] == [
        ("ended", 2),
        ("ended", 1),
    ]
