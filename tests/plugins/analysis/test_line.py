import numpy as np
import pytest

import trackweave
from tests.plugins.analysis.walks import DOOR, box, follow, tracker, walk

ACROSS = list(range(405, 600, 10))
GONE = [None] * 25


def directions(frames, overrides=None, **line):
    return [details["direction"] for *_, details in follow(tracker({"door": DOOR | line, **(overrides or {})}), frames)]


def test_crossings_have_a_direction_and_a_class():
    counter = tracker({"door": DOOR}, class_names=["person", "dog"])
    events = follow(counter, [[box(x, 100, 0), box(1000 - x, 500, 1)] for x in ACROSS])
    assert events == [
        (12, "crossed", 1, {"direction": "in", "class": 0, "stage": "door"}),
        (12, "crossed", 2, {"direction": "out", "class": 1, "stage": "door"}),
    ]
    classes = {"person": {"in": 1, "out": 0}, "dog": {"in": 0, "out": 1}}
    assert counter.summary == {"door": {"in": 1, "out": 1, "classes": classes}}
    assert directions(walk(ACROSS), points="500,700,500,0") == ["out"]


@pytest.mark.parametrize(
    ("xs", "expected"),
    [
        (ACROSS[:10] + [494, 506] * 20 + ACROSS[10:], ["in"]),
        (ACROSS[:10] + [494, 506] * 20 + ACROSS[9::-1], []),
        ([494, 506] * 20 + GONE, []),
        (ACROSS + [595] * 3 + ACROSS[::-1], ["in", "out"]),
        (ACROSS[:7] + [None] * 8 + ACROSS[15:], ["in"]),
        ([*ACROSS[:10], 503], ["in"]),
        (ACROSS[:10], []),
        (ACROSS[:10] + GONE, ["in"]),
        (ACROSS[:8] + GONE, []),
    ],
    ids=[
        "jitter counts once", "turning back on the line", "standing on it", "there and back", "hidden",
        "just over when the video ends", "just short when it ends", "vanishing on the line", "vanishing before it",
    ],
)  # fmt: skip
def test_what_counts(xs, expected):
    assert directions(walk(xs)) == expected


def test_a_predicted_box_crosses_nothing():
    frames = walk(ACROSS[:9] + [None] * 3 + [490] * 5)
    assert directions(frames, {"lifecycle.report_lost": "2s"}) == []


def test_only_the_anchor_and_only_between_the_ends():
    assert directions(walk(ACROSS, y=730)) == []
    assert directions(walk(ACROSS, y=730), anchor="top") == ["in"]
    round_the_end = walk(ACROSS, 730) + [[box(595, y)] for y in range(730, 600, -10)] + walk(ACROSS[::-1], 600)
    assert directions(round_the_end) == ["out"]


def test_a_crowd_that_comes_and_goes_is_counted_by_every_stage():
    starts = np.random.default_rng(0).integers(0, 60, 150)
    frames = [
        [box(ACROSS[number - start], 150 * lane) for lane, start in enumerate(starts) if 0 <= number - start < 20]
        for number in range(80)
    ]
    lines = {name: {"use": "line", "points": [x, -100, x, 30_000]} for name, x in (("a", 450), ("b", 550))}
    follow(counter := tracker(lines), frames)
    assert [(one["in"], one["out"]) for one in counter.summary.values()] == [(150, 0)] * 2


@pytest.mark.parametrize("points", [[], [1, 2, 3], [[1, 2], [1, 2]], "1,2,3,x", [[1, 2, 3], [4, 5, 6]], "1,2,nan,4"])
def test_wrong_points_name_the_stage(points):
    with pytest.raises(trackweave.RecipeError, match=r"door\.points"):
        tracker({"door": {"use": "line", "points": points}})
