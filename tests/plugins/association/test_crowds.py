"""Rounds that narrow down a crowd's pairs, against the same rounds comparing them all."""

import numpy as np
import pytest

import trackweave as tw
from benchmarks.crowded import crowd
from trackweave.plugins.association.formula import Formula
from trackweave.plugins.association.hungarian import Hungarian


def tracked(tracker, frames):
    return [np.asarray(tracker.update(boxes, None, embeddings)).tolist() for boxes, embeddings in frames]


def compare_all_pairs(monkeypatch):
    monkeypatch.setattr(Hungarian, "match_crowd", lambda self, frame: False)
    monkeypatch.setattr(Formula, "gate_areas", lambda self, frame, boxes: None)


@pytest.fixture
def evaluated(monkeypatch):
    """The number of pairs in each evaluation of a round's costs."""
    counts, evaluate = [], Formula.evaluate
    monkeypatch.setattr(
        Formula, "evaluate", lambda self, frame, pairs: counts.append(len(pairs)) or evaluate(self, frame, pairs)
    )
    return counts


GATED = [{"use": "proxy_distance", "weight": 0.5, "gate": 0.6}, {"use": "iou", "weight": 0.5}]
DOUBTING = [{"use": "proxy_distance", "weight": 0.5, "doubt_iou": 0.3}, {"use": "iou", "weight": 0.5}]
VARIANTS = [
    ("ocsort", {}),
    ("ocsort", {"heading.shortcut": False}),
    ("deepsort", {}),
    ("deepsort", {"cascade.cascade": False, "cascade.rule": "reject"}),
    ("ghost", {}),
    ("ghost", {"association.rule": "limit", "association.max_cost_lost": 0.95}),
    ("ghost", {"association.rule": "clamp", "association.max_cost": 0.9}),
    ("ghost", {"association.costs": GATED}),
    ("ghost", {"association.costs": DOUBTING}),
]


@pytest.mark.parametrize(("recipe", "overrides"), VARIANTS)
@pytest.mark.parametrize(("spacing", "classes"), [(150, 1), (35, 1), (50, 5)])
def test_a_crowd_gets_the_tracks_that_all_pairs_give(monkeypatch, recipe, overrides, spacing, classes):
    frames = list(crowd(150, 15, spacing, classes))
    frames[1] = tuple(part[:100] for part in frames[1])
    frames[7] = frames[7][0] + [25, 0, 25, 0, 0, 0], frames[7][1]  # a jolt, after which overlap misleads
    narrowed = tracked(tw.Tracker(recipe, overrides), frames[1:])
    compare_all_pairs(monkeypatch)
    assert narrowed == tracked(tw.Tracker(recipe, overrides), frames[1:])


@pytest.mark.parametrize("recipe", ["ocsort", "deepsort", "ghost"])
def test_few_of_a_crowds_pairs_are_compared(recipe, evaluated):
    tracked(tw.Tracker(recipe), crowd(500, 10))
    assert 0 < sum(evaluated) < 0.05 * 10 * 500**2


@pytest.mark.parametrize("recipe", ["deepsort", "ghost"])
def test_all_detections_are_still_described_together(monkeypatch, recipe):
    batches = []

    def describe(self, frame, boxes):
        batches.append((len(boxes), len(frame.detections)))
        return boxes[:, :2] @ np.arange(16.0).reshape(2, 8) % 7

    tracker = tw.Tracker(recipe)
    monkeypatch.setattr(type(tracker.stage("appearance")), "describe", describe)
    tracker = tw.Tracker(recipe)
    for boxes, _ in crowd(100, 8):
        tracker.update(boxes, np.zeros((8, 8, 3), np.uint8))
    assert len(batches) == 8
    assert all(described == detected for described, detected in batches)


def test_a_motion_stage_that_measures_no_centre_is_compared_in_full(monkeypatch):
    kalman = type(tw.Tracker("deepsort").stage("motion"))
    measure = kalman.measure
    monkeypatch.setattr(kalman, "measure", lambda self, boxes: measure(self, boxes) / 100)
    frames = [(boxes + np.array([1, 0, 1, 0, 0, 0]) * 500 * (at > 5), e) for at, (boxes, e) in enumerate(crowd(80, 8))]
    narrowed = tracked(tw.Tracker("deepsort"), frames)
    compare_all_pairs(monkeypatch)
    assert narrowed == tracked(tw.Tracker("deepsort"), frames)
