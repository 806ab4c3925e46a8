"""Boxes that go where a test says."""

import numpy as np

import trackweave

FPS = 10
EXACT = {
    "stages": {
        "motion": {"use": "kalman"},
        "association": {"use": "hungarian", "costs": ["iou"], "max_cost": 0.99},
        "lifecycle": {"use": "standard", "confirm_after": 1, "keep_lost": "2s", "report_box": "detected"},
    }
}
DOOR = {"use": "line", "points": [[500, 0], [500, 700]]}


def box(x, y=300, class_number=0):
    """40 wide and 100 high, around its centre."""
    return [x - 20, y - 50, x + 20, y + 50, 0.9, class_number]


def walk(xs, y=300):
    """Frames of one box, which is hidden where x is None."""
    return [[] if x is None else [box(x, y)] for x in xs]


def tracker(stages, **options):
    return trackweave.Tracker(EXACT, stages, FPS, **options)


def follow(tracker, frames, close=True):
    """The analysis stages' events, as (frame, kind, id, details)."""
    results = [tracker.update(np.reshape(boxes, (-1, 6))) for boxes in frames]
    events = [(tracks.number, event) for tracks in results for event in tracks.events]
    events += [(results[-1].number, event) for event in (tracker.close() if close else ())]
    return [(number, *event, event.details) for number, event in events if "stage" in event.details]
