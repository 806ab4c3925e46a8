import numpy as np
import pytest

from trackweave import Tracker
from trackweave.core.data.frame import Frame

IMAGE = np.zeros((100, 200, 3), np.uint8)
IMAGE[:50, :100], IMAGE[50:, :100], IMAGE[:, 100:] = (30, 30, 200), (200, 60, 30), (30, 30, 200)
TWO_COLOURS, RED, OUTSIDE = [10, 10, 90, 90], [110, 10, 190, 90], [300, 10, 340, 90]


def described(boxes, **settings):
    stage = Tracker("accurate", {"appearance": {"use": "colour_histogram", **settings}}).stage("appearance")
    return stage.of_boxes(Frame(image=IMAGE), np.array(boxes, float).reshape(-1, 4))


def test_the_cosine_is_the_overlap_of_two_histograms():
    seen = described([TWO_COLOURS, RED, OUTSIDE], part_rows=1, part_columns=1)
    assert seen.vectors[0, 0] @ seen.vectors[1, 0] == pytest.approx(0.5**0.5, abs=1e-4)
    assert seen.valid[:, 0].tolist() == [True, True, False]


def test_each_part_has_its_own_colours():
    seen = described([TWO_COLOURS, RED], part_rows=2, part_columns=2)
    assert (seen.vectors[0] * seen.vectors[1]).sum(axis=1) == pytest.approx([1, 1, 0, 0], abs=1e-4)
    assert described([], part_rows=2, part_columns=2).vectors.shape[:2] == (0, 4)
