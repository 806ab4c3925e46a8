from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import supervision as sv

import trackweave as tw
from tests.core import ultralytics_double as ultralytics
from trackweave.testing import make_scene

NOTHING = np.empty((0, 6), np.float32)
FRAMES = [frame.detections.astype(np.float32) for frame in make_scene("crossing", frames=8)] + [NOTHING]


def rows_from(convert):
    tracker = tw.Tracker()
    return np.concatenate([tracker.update(convert(detections)) for detections in FRAMES])


def as_supervision(rows):
    if not len(rows):
        return sv.Detections.empty()
    return sv.Detections(rows[:, :4], confidence=rows[:, 4], class_id=rows[:, 5].astype(int))


@pytest.mark.parametrize(
    "convert",
    [
        as_supervision,
        ultralytics.result,
        lambda rows: [ultralytics.result(rows)],
        lambda rows: ultralytics.result(rows).boxes,
    ],
    ids=["supervision", "ultralytics result", "ultralytics list", "ultralytics boxes"],
)
def test_other_libraries_detections_track_as_arrays_do(convert):
    expected = rows_from(np.asarray)
    assert len(expected) > 20
    np.testing.assert_array_equal(rows_from(convert), expected)


def test_tensors_track_as_arrays_do():
    torch = pytest.importorskip("torch")
    expected = rows_from(np.asarray)
    np.testing.assert_array_equal(rows_from(lambda rows: torch.tensor(rows, requires_grad=True)), expected)
    np.testing.assert_array_equal(rows_from(lambda rows: ultralytics.result(rows, as_tensor=torch.tensor)), expected)
    box = torch.tensor([[8, 8, 16, 32, 0.875]], dtype=torch.bfloat16)
    assert tw.Tracker("ghost").update(box, embeddings=torch.ones(1, 4, dtype=torch.half)).ids.tolist() == [1]


def test_supervision_detections_without_scores_or_classes_count_as_sure():
    tracks = tw.Tracker().update(sv.Detections(np.array([[10.0, 10, 30, 50]])))
    assert (tracks.scores.tolist(), tracks.classes.tolist()) == ([1], [-1])


def test_an_ultralytics_result_without_boxes_is_refused():
    classification = ultralytics.result([])
    classification.boxes = None
    with pytest.raises(tw.InputError, match="no boxes"):
        tw.Tracker().update(classification)


@pytest.mark.parametrize("columns", [5, 6])
def test_supervision_can_draw_the_tracks(columns):
    tracks = tw.Tracker().update(FRAMES[0][:, :columns])
    converted = tracks.to_supervision()
    np.testing.assert_array_equal(converted.xyxy, tracks.boxes)
    assert converted.tracker_id.tolist() == [1, 2, 3, 4]
    for annotator in (sv.BoxAnnotator(), sv.LabelAnnotator()):
        assert annotator.annotate(np.zeros((360, 640, 3), np.uint8), converted).any()
    assert len(tw.Tracker().update([]).to_supervision()) == 0


def test_supervision_keeps_masks_data_and_class_names_also_for_a_predicted_row():
    given = as_supervision(np.array([[5, 5, 9, 9, 0.9, 2], [0, 0, 4, 4, 0.05, 0]]))
    given.mask = np.stack([np.ones((10, 10), bool), np.zeros((10, 10), bool)])
    given.data = {"class_name": np.array(["car", "person"]), "plate": ["AB 12", None]}
    tracker = tw.Tracker()
    for tracks in (tracker.update(given), tracker.update(detect=False)):
        tracked = tracks.to_supervision()
        assert tracked.class_id.tolist() == [2] and tracked.mask.all()
        assert (tracked["class_name"].tolist(), tracked["plate"].tolist()) == (["car"], ["AB 12"])
    assert tracked["detection_index"].tolist() == [-1] and tracker.class_names == {0: "person", 2: "car"}
    assert len(tracker.update(sv.Detections.empty()).to_supervision()) == 0


def test_supervision_keeps_rotated_boxes_and_keypoints():
    corners = cv2.boxPoints(((50, 40), (60, 10), 30))
    points = np.array([[[40, 35], [0, 0], [60, 45]]], np.float32)
    given = sv.Detections.from_key_points(sv.KeyPoints(points, keypoint_confidence=np.float32([[0.9, 0, 0.8]])))
    given.confidence, given["xyxyxyxy"] = np.array([0.9]), corners[None]
    tracks = tw.Tracker().update(given)
    expected = [[[40, 35, 0.9], [0, 0, 0], [60, 45, 0.8]]]
    np.testing.assert_allclose(tracks.fields["keypoints"], expected)
    np.testing.assert_allclose(sorted(tracks.fields["oriented"][0, 2:4]), [10, 60], atol=1e-4)
    np.testing.assert_allclose(tracks.to_supervision()["xyxyxyxy"][0, [0, 2]].mean(axis=0), [50, 40], atol=1e-4)
    gaps = np.linalg.norm(tracks.to_supervision()["xyxyxyxy"][0, :, None] - corners, axis=2)
    assert gaps.min(axis=0).max() < 1e-4
    plain = tw.Tracker().update([[30, 30, 70, 50, 0.9]], fields={"keypoints": expected})
    for tracked in (tracks, plain):
        np.testing.assert_array_equal(sv.KeyPoints.from_detections(tracked.to_supervision()).xy, points)


@pytest.mark.parametrize("size", [(360, 640), (1080, 1920), (100, 171)])
def test_ultralytics_masks_leave_the_letterbox(size):
    small = cv2.circle(np.zeros((384, 640), np.uint8), (600, 40), 60, 1, -1)
    masks = SimpleNamespace(data=np.stack([small, 0 * small]), orig_shape=size)
    keypoints = SimpleNamespace(data=np.full((2, 1, 2), 7.0))
    rows = [[0, 0, 50, 50, 0.9, 0], [60, 0, 90, 50, 0.9, 1]]
    tracks = tw.Tracker().update(ultralytics.result(rows, masks=masks, keypoints=keypoints, names={0: "a", 1: "b"}))
    used = round(size[0] * 640 / size[1])
    expected = cv2.resize(small[(384 - used) // 2 :][:used].astype(np.float32), size[::-1]) > 0.5
    assert (tracks.fields["masks"][0] != expected).sum() <= 0.001 * expected.sum()
    assert not tracks.fields["masks"][1].any() and tracks.fields["keypoints"].tolist() == [[[7, 7, 1]]] * 2
    assert tracks.class_names == {0: "a", 1: "b"}


def test_a_rotated_box_moves_on_with_a_predicted_row():
    tracker = tw.Tracker()
    for x in range(50, 90, 4):
        obb = SimpleNamespace(xyxy=[[x - 5, 10, x + 5, 70]], conf=[0.9], cls=[0], xywhr=[[x, 40, 60, 10, np.pi / 2]])
        tracker.update(SimpleNamespace(orig_img=None, boxes=None, obb=obb))
    np.testing.assert_allclose(tracker.update(detect=False).fields["oriented"], [[90, 40, 60, 10, np.pi / 2]], atol=0.5)


def test_names_that_came_with_detections_choose_classes_and_are_saved(tmp_path):
    tracker = tw.Tracker("default", {"detector.classes": ["dog"]})
    rows = [[0, 0, 50, 50, 0.9, 0], [60, 0, 90, 50, 0.9, 1]]
    assert tracker.update(ultralytics.result(rows, names={0: "cat", 1: "dog"})).classes.tolist() == [1]
    tracker.save(tmp_path / "state")
    assert tw.Tracker.load(tmp_path / "state").update(detect=False).class_names == {0: "cat", 1: "dog"}


def test_tracks_convert_to_a_data_frame_of_their_own():
    tracks = tw.Tracker().update([[10, 10, 30, 50, 0.9, 3]])
    table = tracks.to_pandas()
    assert table.to_dict("records") == [
        {"x1": 10, "y1": 10, "x2": 30, "y2": 50, "id": 1, "score": 0.9, "class": 3, "detection": 0}
    ]
    assert table["id"].dtype.kind == "i"
    table.loc[0, "x1"] = 0
    assert tracks.boxes[0, 0] == pytest.approx(10)
    assert tw.Tracker().update([]).to_pandas().shape == (0, 8)
