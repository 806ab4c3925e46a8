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
    with pytest.raises(tw.InputError, match="no upright boxes"):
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


def test_masks_follow_their_tracks_by_detection_index():
    given = as_supervision(np.array([[0, 0, 4, 4, 0.05, 0], [5, 5, 9, 9, 0.9, 2]]))
    given.mask = np.stack([np.zeros((10, 10), bool), np.ones((10, 10), bool)])
    tracked = given[tw.Tracker().update(given).detection_indices]
    assert tracked.class_id.tolist() == [2] and tracked.mask.all()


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
