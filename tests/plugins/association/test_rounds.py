import numpy as np
import pytest

import trackweave
from tests.pipelines.feeding import A, moved


def tracker_with(**round_):
    return trackweave.Tracker({"stages": {"association": round_, "lifecycle": {"confirm_after": 1}}})


def cost_of(cost, history, box):
    """The cost of `box` for the track that followed `history`, measured against where it was last seen."""
    tracker, seen = tracker_with(costs=[cost], max_cost=1e9, against="last_seen"), []

    def look(stage, phase, step):
        def looked(frame):
            if stage.kind == "association":
                index = np.argwhere(np.ones((len(frame.tracks), len(frame.detections))))
                pairs = trackweave.Pairs(index, frame.tracks.last_boxes, frame.detections.rows)
                seen.append(stage.formula.terms(frame, pairs))
            step(frame)

        return looked

    tracker.watch(look)
    for boxes in [*history, [box]]:
        tracker.update(boxes)
    return seen[-1].item()


@pytest.mark.parametrize(
    ("cost", "box", "expected"),
    [
        ("iou", moved(A, 25), 2 / 3),
        ({"use": "iou", "times_score": True}, moved(A, 25, score=0.6), 0.8),
        ({"use": "iou", "inclusive": True}, moved(A, 25), 1 - 26 / 76),
        ({"use": "iou", "buffer": 0.5}, moved(A, 50), 2 / 3),
        ("giou", moved(A, 100), 1 + 1 / 3),
        ("diou", moved(A, 100), 1 + 100**2 / (150**2 + 100**2)),
        ("height_iou", moved(A, 500, 50), 2 / 3),
        ("distance", moved(A, 30, 80), 0.25),
        ("footing", moved(A, 30, 20), 0.2),
        ("score", moved(A, score=0.6), 0.3),
        ("weakness", moved(A, score=0.6), 0.4),
        ("mahalanobis", moved(A, 5), 0.25 / (0.1**2 + 0.0625**2 + 0.05**2 + 0.05**2) / 25),
    ],
)
def test_costs_have_their_textbook_values(cost, box, expected):
    assert cost_of(cost, [[A]], box) == pytest.approx(expected)


@pytest.mark.parametrize(("step", "expected"), [((20, 0), -0.45), ((0, 20), 0), ((-20, 0), 0.45)])
def test_direction_rewards_going_on(step, expected):
    history = [[moved(A, 10 * number)] for number in range(3)]
    assert cost_of({"use": "direction", "look_back": 1}, history, moved(A, 20 + step[0], step[1])) == pytest.approx(
        expected
    )


def test_absence_grows_with_misses():
    assert [cost_of({"use": "absence", "half": 2}, [[A], *[[]] * misses], A) for misses in (0, 2)] == [0, 0.5]


def lost_and_active(tracker):
    """Track 1 is lost at A, and track 2 is active a little to its right. Who gets a box at A?"""
    tracker.update([A, moved(A, 20)])
    tracker.update([moved(A, 20)])
    return tracker.update([A]).ids.tolist()


@pytest.mark.parametrize(
    ("settings", "winner"),
    [
        ({}, 1),
        ({"cascade": True}, 2),
        ({"tracks": ["active"]}, 2),
        ({"max_misses": 0}, 2),
        ({"max_cost_lost": 0}, 2),
        ({"max_cost_lost": 0, "rule": "reject"}, 3),
        ({"min_score": 0.95}, 4),
    ],
)
def test_a_round_selects_and_limits_as_told(settings, winner):
    assert lost_and_active(tracker_with(**settings)) == [winner]


def test_a_gate_before_the_solve_frees_the_detection_and_one_after_does_not():
    for gate_after, winner in ((False, 2), (True, 3)):
        gate = {"use": "absence", "weight": 0, "gate": 0, "gate_after": gate_after}
        assert lost_and_active(tracker_with(costs=["iou", gate])) == [winner]


def test_an_optional_cost_without_its_inputs_leaves_the_others_to_decide():
    tracker = tracker_with(
        costs=[{"use": "iou", "weight": 0.5}, {"use": "proxy_distance", "optional": True}], max_cost=1
    )
    assert [tracker.update([moved(A, 5 * step)]).ids.tolist() for step in range(3)] == [[1]] * 3
    assert tracker.update(np.array([moved(A, 300)])).ids.tolist() == [2]
