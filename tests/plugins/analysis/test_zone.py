import cv2
import numpy as np
import pytest

import trackweave
from tests.plugins.analysis.walks import DOOR, box, follow, tracker, walk

TILL = {"use": "zone", "points": [[450, 200], [550, 400]]}
ACROSS = list(range(405, 600, 10))


def visits(xs):
    events = follow(tracker({"till": TILL}), walk(xs))
    return [(frame, kind, details.get("seconds")) for frame, kind, _, details in events]


def test_a_visit_is_timed_and_a_short_loss_does_not_restart_it():
    assert visits(ACROSS) == [(6, "entered", None), (17, "left", 1.0)]
    assert visits(ACROSS[:8] + [None] * 5 + ACROSS[13:]) == visits(ACROSS)


def test_jitter_on_the_edge_is_one_visit():
    assert [kind for _, kind, _ in visits([445, 455] * 10)] == ["entered", "left"]


def test_a_track_that_ends_inside_stayed_until_it_was_last_seen():
    assert visits([500] * 5 + [None] * 30)[1][1:] == ("left", 0.5)


def test_the_summary_follows_the_occupancy():
    watcher = tracker({"till": TILL})
    follow(watcher, [[box(470), box(530), box(700)]] * 4 + [[box(470)]], close=False)
    assert watcher.summary["till"]["inside"] == 2
    watcher.close()
    assert watcher.summary["till"] == {
        "entered": 2, "left": 2, "inside": 0, "most_inside": 2, "mean_seconds": 0.45, "longest_seconds": 0.5,
        "classes": {"class 0": {"entered": 2}},
    }  # fmt: skip


def test_a_concave_zone_agrees_with_opencv():
    corners = np.array([[0, 0], [3000, 200], [1400, 1300], [2900, 2800], [100, 2600], [700, 1200]], np.float32)
    places = [(x, y) for x in range(-97, 3100, 111) for y in range(-93, 3000, 113)]
    watcher = tracker({"area": {"use": "zone", "points": corners.tolist(), "anchor": "centre"}})
    tracks = watcher.update([box(*place) for place in places])
    entered = {event.id for event in tracks.events if event.kind == "entered"}
    inside = [cv2.pointPolygonTest(corners, places[index], False) > 0 for index in tracks.detection_indices]
    assert entered == set(tracks.ids[inside]) and 200 < len(entered) < 600


def test_a_zone_needs_an_area():
    with pytest.raises(trackweave.RecipeError, match=r"till\.points: a zone needs"):
        tracker({"till": {"use": "zone", "points": "0,0,1,1,2,2"}})


@pytest.mark.parametrize("cut", [3, 8, 11, 14])
def test_saving_changes_no_answer(tmp_path, cut):
    stages = {"till": TILL, "door": DOOR, "speed": {"use": "speed"}}
    frames = walk(ACROSS[:9] + [None] * 3 + ACROSS[12:])
    expected = follow(whole := tracker(stages), frames)
    events = follow(first := tracker(stages), frames[:cut], close=False)
    first.save(tmp_path / "state")
    events += follow(second := trackweave.Tracker.load(tmp_path / "state"), frames[cut:])
    assert len(events) == 4 and (events, second.summary) == (expected, whole.summary)


def test_after_post_processing_the_final_tracks_are_analysed():
    stages = {"till": TILL, "door": DOOR, "lifecycle.keep_lost": 1}
    frames = walk(ACROSS[:7] + [None] * 6 + ACROSS[13:])
    follow(live := tracker(stages), frames)
    offline = tracker(stages | {"stitch": {"use": "stitch"}, "fill": {"use": "fill_gaps"}}, offline=True)
    follow(offline, frames, close=False)
    list(offline.replay(offline.finish()))
    assert [(one.summary["door"]["in"], one.summary["till"]["entered"]) for one in (live, offline)] == [(0, 2), (1, 1)]
