from contextlib import nullcontext

import cv2
import numpy as np
import pytest
from pycocotools import mask as coco
from pycocotools.cocoeval import COCOeval

import trackweave as tw
from trackweave.core.data.shapes import box_around, corners_of, oriented_of
from trackweave.plugins.costs.rotated_geometry import rotated_ious


def tracker_with(cost, **settings):
    stages = {
        "motion": {"use": "kalman"},
        "association": {"use": "hungarian", "costs": [{"use": cost, **settings}], "max_cost": 0.95},
        "lifecycle": {"use": "standard"},
    }
    return tw.Tracker({"name": "one cost", "stages": stages})


def similarities(cost, boxes, before, after):
    """What the cost makes of every pair, when the same boxes come twice with different shapes."""
    tracker, found = tracker_with(cost), []

    def spy(stage, _, call):
        def work(frame, pairs, costs):
            call(frame, pairs, costs)
            found.append(1 - costs.reshape(len(boxes), len(boxes)))

        return work if stage.kind == "cost" else call

    tracker.watch(spy, ["work"])
    for shapes in (before, after):
        tracker.update(boxes, fields={"masks" if cost == "mask_iou" else "keypoints": shapes})
    return found[0]


def as_opencv(box):
    return tuple(box[:2]), tuple(box[2:4]), np.degrees(box[4])


def test_rotated_boxes_agree_with_opencv():
    first, second = np.random.default_rng(0).uniform([0, 0, 2, 2, -7], [50, 50, 80, 80, 7], (2, 2000, 5))
    second[:300, 4] = first[:300, 4] + np.arange(300) * np.pi / 2
    expected = []
    for a, b, corners in zip(first, second, corners_of(first), strict=True):
        points = cv2.boxPoints(as_opencv(a))
        assert np.linalg.norm(corners[:, None] - points, axis=2).min(axis=0).max() < 1e-3
        shared = max(cv2.intersectConvexConvex(points, cv2.boxPoints(as_opencv(b)))[0], 0)
        expected.append(shared / (a[2] * a[3] + b[2] * b[3] - shared))
    np.testing.assert_allclose(rotated_ious(first, second), expected, atol=1e-4)
    np.testing.assert_allclose(rotated_ious(first, oriented_of(corners_of(first)[:, ::-1])), 1)


def test_rotated_iou_where_sides_coincide_or_a_box_is_missing():
    others = [[0, 0, 4, 2, np.pi], [0, 0, 2, 4, np.pi / 2], [2, 0, 4, 2, 0], [0, 2, 4, 2, 0], [0, 0, 0, 2, 0]]
    values = rotated_ious(np.array([0, 0, 4, 2, 0]), np.array([*others, [np.nan] * 5]))
    np.testing.assert_allclose(values, [1, 1, 1 / 3, 0, np.nan, np.nan], atol=1e-12)


BOXES = [[10, 10, 90, 70, 0.9], [15, 5, 95, 75, 0.9], [5, 12, 80, 78, 0.9]]


def test_mask_iou_agrees_with_pycocotools():
    random = np.random.default_rng(1)
    masks = np.zeros((2, 3, 80, 100), np.uint8)
    for mask in masks.reshape(-1, 80, 100):
        cv2.fillPoly(mask, [random.integers(0, 100, (6, 2))], 1)
    before, after = (coco.encode(np.asfortranarray(each.transpose(1, 2, 0))) for each in masks)
    np.testing.assert_allclose(similarities("mask_iou", BOXES, *masks), coco.iou(before, after, [0] * 3))


def test_keypoint_similarity_agrees_with_pycocotools():
    random = np.random.default_rng(2)
    before, after = np.ones((2, 3, 17, 3))
    before[..., :2], after[..., :2] = random.uniform(20, 60, (17, 2)) + random.normal(0, 5, (2, 3, 17, 2))
    after[..., 2] = random.random((3, 17)) < 0.7
    judge = COCOeval(iouType="keypoints")
    judge._dts[0, 0] = [{"keypoints": points.ravel(), "score": 1} for points in before]
    judge._gts[0, 0] = [
        {"keypoints": points.ravel(), "bbox": box[:4], "area": (box[2] - box[0]) * (box[3] - box[1])}
        for points, box in zip(after, BOXES, strict=True)
    ]
    np.testing.assert_allclose(similarities("keypoint_similarity", BOXES, before, after), judge.computeOks(0, 0))


@pytest.mark.parametrize("cost", ["mask_iou", "keypoint_similarity", "rotated_iou"])
def test_shapes_tell_apart_two_moving_sticks_with_one_box(cost):
    tracker = tracker_with(cost)
    for frame in range(12):
        order = [frame % 2, 1 - frame % 2]
        oriented = np.array([[50 + frame**2 / 4, 50, 80, 8, angle] for angle in (np.pi / 4, -np.pi / 4)])[order]
        corners = corners_of(oriented)
        masks = [cv2.fillPoly(np.zeros((100, 200), np.uint8), [each.round().astype(int)], 255) for each in corners]
        fields = {"oriented": oriented, "keypoints": corners, "masks": masks, "stick": order}
        invalid_first = {name: np.asarray(values)[[0, 0, 1]] for name, values in fields.items()}
        detections = np.column_stack([np.vstack([np.zeros(4), box_around(corners)]), [0.9] * 3])
        with pytest.warns(tw.TrackweaveWarning) if frame == 0 else nullcontext():
            tracks = tracker.update(detections, fields=invalid_first)
        assert dict(zip(tracks.ids, tracks.fields["stick"], strict=True)) == {1: 0, 2: 1}


@pytest.mark.parametrize(
    ("cost", "name", "blank"),
    [
        ("mask_iou", "masks", np.zeros((1, 9, 9))),
        ("keypoint_similarity", "keypoints", np.zeros((1, 3, 3))),
        ("rotated_iou", "oriented", np.full((1, 5), np.nan)),
    ],
)
def test_the_box_stands_in_for_a_blank_shape_and_a_wrong_form_is_refused(cost, name, blank):
    tracker = tracker_with(cost)
    assert [tracker.update(BOXES[:1], fields={name: blank}).ids.tolist() for _ in range(3)] == [[1]] * 3
    with pytest.raises(tw.InputError, match=f"needs '{name}' as"):
        tracker.update(BOXES[:1], fields={name: [[1, 2]]})


def reported(tracker, boxes, **more):
    for box in np.array(boxes, float)[:, None]:
        yield tracker.update(np.c_[box_around(corners_of(box)), 0.9], fields={"oriented": box}, **more)


@pytest.mark.parametrize("size", [(120, 20), (40, 40)])
def test_the_angle_is_smoothed_through_half_and_quarter_turns(size):
    random = np.random.default_rng(3)
    truth = 0.3 + np.arange(200) * 0.03
    quarters, noise = random.integers(-2, 3, 200) * (np.arange(200) > 0), random.normal(0, 0.04, 200)
    boxes = [[200, 200, *size[:: -1 if turn % 2 else 1], angle + turn * np.pi / 2]
             for angle, turn in zip(truth + noise, quarters, strict=True)]  # fmt: skip
    found = np.vstack([tracks.fields["oriented"] for tracks in reported(tracker_with("rotated_iou"), boxes)])
    np.testing.assert_allclose(found[:, :4], [[200, 200, *size]] * 200)
    assert np.sqrt(np.mean((found[:, 4] - truth) ** 2)) < 0.6 * noise.std()


def test_a_sudden_turn_and_the_cameras_roll_are_followed_at_once():
    tracker = tracker_with("rotated_iou")
    *_, turned = reported(tracker, [[0, 0, 100, 30, 0]] * 30 + [[0, 0, 100, 30, 0.5]])
    assert turned.ids.tolist() == [1] and turned.fields["oriented"][0, 4] == pytest.approx(0.5, abs=0.01)
    tracker = tracker_with("rotated_iou")
    list(reported(tracker, [[0, 0, 100, 30, 0]] * 30))
    (rolled,) = reported(tracker, [[0, 0, 100, 30, 0.1]], warp=cv2.getRotationMatrix2D((0, 0), -np.degrees(0.1), 1))
    assert rolled.fields["oriented"][0, 4] == pytest.approx(0.1)
