import numpy as np
import pytest

import trackweave
from tests.running.detectors import installed
from trackweave.core.data.descriptions import Descriptions
from trackweave.plugins.costs.proxy_distance import distances


def random_descriptions(random, count, places):
    vectors = random.normal(size=(count, places, 6)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=2, keepdims=True)
    return Descriptions(vectors, random.random((count, places)) < 0.7, np.zeros((count, places, 2), np.float32))


@pytest.mark.parametrize(("remembered", "places"), [(1, 1), (30, 1), (9, 4)])
def test_the_distance_is_one_minus_the_mean_best_cosine(remembered, places):
    random = np.random.default_rng(0)
    known, seen = random_descriptions(random, 300, remembered), random_descriptions(random, 40, places)
    tracks, detections = np.nonzero(random.random((300, 40)) < 0.05)
    expected = []
    for track, detection in zip(tracks, detections, strict=True):
        cosines = known.vectors[track][known.valid[track]] @ seen.vectors[detection][seen.valid[detection]].T
        expected.append(1 - cosines.max(axis=0).mean() if cosines.size else np.nan)
    assert distances(known, seen, np.column_stack([tracks, detections])) == pytest.approx(
        expected, abs=1e-5, nan_ok=True
    )


class Counting(trackweave.Appearance):
    def describe(self, frame, boxes):
        self.calls.extend((frame.number, left) for left in boxes[:, 0].tolist())
        return np.ones((len(boxes), 2))


def test_only_doubtful_and_overdue_detections_are_embedded():
    alone, left, right = ([x, 100, x + 50, 200, 0.9] for x in (400, 100, 110))
    with installed(Counting) as calls:
        lazy = {"appearance.use": "counting", "memory.refresh": 4, "association.costs.proxy_distance.doubt_iou": 0.3}
        tracker = trackweave.Tracker("ghost", lazy)
        for _ in range(9):
            tracks = tracker.update([alone, left, right], np.zeros((8, 8, 3), np.uint8))
    assert tracks.ids.tolist() == [1, 2, 3]
    assert [frame for frame, x in calls if x == 400] == [1, 5, 9]
    assert [frame for frame, x in calls if x == 100] == list(range(1, 10))
