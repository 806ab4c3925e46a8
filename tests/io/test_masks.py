import cv2
import numpy as np
import pytest
from pycocotools import mask as coco

from trackweave.io.masks import StoredMask, coco_run_lengths


def sample_masks():
    random = np.random.default_rng(0)
    yield from (np.zeros((5, 7), bool), np.ones((5, 7), bool), np.eye(6, dtype=bool), np.ones((1, 1), bool))
    yield from (random.random((9, 13)) < share for share in np.linspace(0.02, 0.98, 25))
    yield cv2.circle(np.zeros((1080, 1920), np.uint8), (1500, 500), 300, 1, -1) > 0


def painted(stored, shape):
    stored.paint(mask := np.zeros(shape, bool))
    return mask


def test_run_lengths_are_those_of_pycocotools():
    for mask in sample_masks():
        theirs = coco.encode(np.asfortranarray(mask, np.uint8))
        assert coco_run_lengths(mask) == {"size": theirs["size"], "counts": theirs["counts"].decode()}
        stored = StoredMask.from_coco(coco_run_lengths(mask))
        np.testing.assert_array_equal(painted(stored, mask.shape), mask)
        left, top, width, height = coco.toBbox(theirs)
        assert stored.box() == [left, top, left + width, top + height]


def test_run_lengths_may_be_a_list():
    stored = StoredMask.from_coco({"size": [2, 3], "counts": [1, 2, 3]})
    assert painted(stored, (2, 3)).tolist() == [[0, 1, 0], [1, 0, 0]]


def test_polygons_cover_what_they_do_in_pycocotools():
    random = np.random.default_rng(1)
    for _ in range(30):
        angles = np.sort(random.uniform(0, 2 * np.pi, 12))
        points = random.uniform(0, 200, 2) + random.uniform(40, 90, (12, 1)) * np.c_[np.cos(angles), np.sin(angles)]
        polygons = [points.ravel().tolist(), [5, 5, 25, 5, 25, 15, 5, 15]]
        ours = coco.encode(np.asfortranarray(painted(StoredMask(polygons=polygons), (180, 220)), np.uint8))
        assert coco.iou([ours], [coco.merge(coco.frPyObjects(polygons, 180, 220))], [0]) > 0.98
    assert painted(StoredMask(polygons=polygons[1:]), (180, 220)).sum() == 200


@pytest.mark.parametrize("counts", ["", "12P", "1 2", "é", "99", "o" * 20 + "0", [1, 2], [-1, 7], [[3, 3]]])
def test_damaged_run_lengths_are_refused(counts):
    with pytest.raises(ValueError, match="run"):
        painted(StoredMask(counts, size=(3, 2)), (2, 3))
