import numpy as np
import pytest

from trackweave.core.data.descriptions import Descriptions
from trackweave.plugins.memory.visibility import compare_parts, part_weights, visible_points

BEHIND, IN_FRONT = [100, 100, 180, 260], [140, 90, 240, 300]


def halves(count):
    """Descriptions in a left and a right part."""
    positions = np.tile(np.float32([[0.25, 0.5], [0.75, 0.5]]), (count, 1, 1))
    return Descriptions(np.ones((count, 2, 1), np.float32), np.ones((count, 2), bool), positions)


def test_the_box_that_reaches_lower_hides_the_other():
    boxes = np.array([BEHIND, IN_FRONT])
    assert part_weights(halves(2), visible_points(boxes, boxes)).tolist() == [[1, 0], [1, 1]]


def test_of_two_level_boxes_either_may_be_hidden():
    boxes = np.array([[0, 0, 80, 160], [40, 0, 120, 160]])
    assert part_weights(halves(2), visible_points(boxes, boxes)).tolist() == [[1, 0.5], [0.5, 1]]


def test_what_is_outside_the_image_is_hidden():
    boxes = np.array([[-20, 0, 60, 160]])
    assert part_weights(halves(1), visible_points(boxes, boxes, (640, 480))).tolist() == [[0.5, 1]]
    assert visible_points(boxes, boxes).min() == 1


def test_a_single_embedding_is_weighed_by_the_share_in_view():
    boxes = np.array([BEHIND, IN_FRONT])
    described = Descriptions.of_embeddings(np.array([[1.0, 0], [0, 0]]))
    assert part_weights(described, visible_points(boxes, boxes)).tolist() == [[0.5], [0]]


def test_only_parts_that_both_show_are_compared():
    known = np.array([[[1, 0], [1, 0]]])
    seen = np.array([[[1, 0], [0, 1]]] * 3)
    cosines, shares = compare_parts(known, [[1, 1]], seen, [[1, 0], [1, 1], [0, 0]], [[0, 0], [0, 1], [0, 2]])
    assert cosines == pytest.approx([1, 0.5, 0])
    assert shares == pytest.approx([0.5, 1, 0])
