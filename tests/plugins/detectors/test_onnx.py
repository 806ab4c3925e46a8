import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import trackweave

WIDE = np.zeros((200, 400, 3), np.uint8)  # letterboxed to 64², it is scaled by 0.16 and lies 16 rows down


def model_giving(path, output, shape=(1, 3, 64, 64), prototypes=None, **metadata):
    """A model with a fixed answer, times the brightest value of its first channel over that of the grey border."""
    nodes = [
        helper.make_node("Gather", ["images", "zero"], ["red"], axis=1),
        helper.make_node("ReduceMax", ["red"], ["brightest"], keepdims=0),
        helper.make_node("Mul", ["brightest", "answer"], ["output"]),
    ]
    constants = {"zero": np.array(0), "answer": np.float32(output)}
    outputs = ["output"]
    if prototypes is not None:
        nodes.append(helper.make_node("Identity", ["fixed"], ["prototypes"]))
        constants["fixed"], outputs = np.float32(prototypes), [*outputs, "prototypes"]
    graph = helper.make_graph(
        nodes,
        "fixed",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def load(path, **settings):
    overrides = {f"detector.{key}": value for key, value in {"use": "onnx", "model": str(path), **settings}.items()}
    return trackweave.Tracker("sort", overrides).stage("detector")


def detect(detector):
    """A red image leaves the answer as it is only if it arrives as RGB from 0 to 1."""
    return detector.detect_batch([WIDE + np.uint8([0, 0, 255])])[0]


def anchors(*columns):
    output = np.zeros((1, len(columns[0]), 84))
    output[0, :, : len(columns)] = np.transpose(columns)
    return output


def test_the_yolo_layout_is_decoded_into_the_source_without_duplicates(tmp_path):
    output = anchors(
        [16, 32, 16, 16, 0.1, 0.9], [16.5, 32, 16, 16, 0.1, 0.8], [48, 24, 8, 8, 0.2, 0], [9, 30, 4, 4, 0.05, 0]
    )
    detector = load(model_giving(tmp_path / "m.onnx", output, names="{0: 'cat', 1: 'dog'}"), classes="dog")
    assert detector.class_names == {0: "cat", 1: "dog"}
    np.testing.assert_allclose(detect(detector), [[50, 50, 150, 150, 0.9, 1], [275, 25, 325, 75, 0.2, 0]], atol=1e-3)


PERSON = {"names": "{0: 'person'}"}
BOX = [50, 50, 150, 150, 0.9, 0]


def either_layout(box, numbers, finished):
    """One object, as an anchor's column or as a finished row, and the metadata that says which."""
    if finished:
        return [[[*box, 0.9, 0, *numbers], [0] * (6 + len(numbers))]], PERSON | finished
    return anchors([16, 32, 16, 16, 0.9, *numbers]), PERSON


LAYOUTS = pytest.mark.parametrize("finished", [{}, {"end2end": "True"}, {"args": "{'nms': True}"}])


@LAYOUTS
@pytest.mark.parametrize(("numbers", "confidence"), [([16, 24, 0.5], 0.5), ([16, 24], 1)])
def test_keypoints_are_in_the_images_pixels(tmp_path, finished, numbers, confidence):
    output, metadata = either_layout([8, 24, 24, 40], numbers, finished)
    path = model_giving(tmp_path / "m.onnx", output, task="pose", kpt_shape=f"[1, {len(numbers)}]", **metadata)
    rows, fields = detect(load(path))
    np.testing.assert_allclose(rows, [BOX], atol=1e-3)
    np.testing.assert_allclose(fields["keypoints"], [[[100, 50, confidence]]], atol=1e-3)
    assert detect(load(path, min_score=1))[1]["keypoints"].shape == (0, 1, 3)


@LAYOUTS
def test_masks_are_in_the_images_pixels_and_cut_to_their_box(tmp_path, finished):
    prototypes = np.ones((1, 2, 16, 16))
    prototypes[0, 1, 8:] = -1  # the lower half
    output, metadata = either_layout([8, 24, 24, 40], [0, 5], finished)
    path = model_giving(tmp_path / "m.onnx", output, prototypes=prototypes, task="segment", **metadata)
    expected = np.zeros((1, 200, 400), bool)
    expected[0, 50:100, 50:150] = True
    np.testing.assert_array_equal(detect(load(path))[1]["masks"], expected, strict=True)
    assert detect(load(path, min_score=1))[1]["masks"].shape == (0, 200, 400)


@LAYOUTS
def test_rotated_boxes_come_with_the_upright_box_around_them(tmp_path, finished):
    output, metadata = either_layout([16, 32, 16, 16], [np.pi / 4], finished)
    path = model_giving(tmp_path / "m.onnx", output, task="obb", **metadata)
    rows, fields = detect(load(path))
    np.testing.assert_allclose(fields["oriented"], [[100, 100, 100, 100, np.pi / 4]], atol=1e-3)
    np.testing.assert_allclose(rows, [[29.289, 29.289, 170.711, 170.711, 0.9, 0]], atol=1e-3)
    assert detect(load(path, min_score=1))[1]["oriented"].shape == (0, 5)


def test_parallel_ships_are_no_duplicates(tmp_path):
    ships = [[x, y, 36, 2, score, np.pi / 4] for x, y, score in [(30, 32, 0.9), (30.1, 32, 0.8), (32, 30, 0.7)]]
    rows, _ = detect(load(model_giving(tmp_path / "m.onnx", anchors(*ships), task="obb", **PERSON)))
    np.testing.assert_allclose(rows[:, 4], [0.9, 0.7], atol=1e-6)


@pytest.mark.parametrize(
    ("row", "metadata"),
    [([0.9, 0], {"head": "RTDETRDecoder"}), ([0.9, 0.1, 0.2], {"description": "Ultralytics rtdetr-l model"})],
)
def test_rt_detr_gives_centres_as_fractions_of_the_stretched_image(tmp_path, row, metadata):
    path = model_giving(tmp_path / "m.onnx", [[[0.25, 0.5, 0.25, 0.5, *row]]], **metadata)
    np.testing.assert_allclose(detect(load(path)), [BOX], atol=1e-3)


def test_duplicates_are_judged_before_boxes_are_cut_to_the_image(tmp_path):
    output = anchors([16, 16, 16, 32, 0.9], [16, 24, 16, 16, 0.8])  # the same below the border
    assert len(detect(load(model_giving(tmp_path / "m.onnx", output)))) == 2


def test_an_open_side_is_padded_to_the_models_stride(tmp_path):
    path = model_giving(tmp_path / "m.onnx", anchors([0] * 5), (1, 3, "h", "w"), stride="64", imgsz="[192, 192]")
    placement = load(path)._placement(WIDE)
    assert (placement.scaled, placement.canvas) == ((192, 96), (192, 128))


def test_a_large_frame_is_shrunk_in_one_bilinear_step(tmp_path):
    image = np.zeros((512, 512, 3), np.uint8)
    image[:, 3::8] = image[:, 4::8] = 255  # the columns that such a step reads; averaging would give a quarter
    detector = load(model_giving(tmp_path / "m.onnx", [[[8, 8, 16, 16, 0.9, 0]]]))
    np.testing.assert_allclose(detector.detect_batch([image]), [[[64, 64, 128, 128, 0.9, 0]]], atol=1e-3)


@pytest.mark.parametrize(
    ("shape", "top"), [((1, 3, 64, 64), 24), ((4, 3, 64, 64), 24), (("batch", 3, "height", "width"), 8)]
)
def test_finished_boxes_with_any_input_shape(tmp_path, shape, top):
    path = model_giving(tmp_path / "m.onnx", [[[8, top, 24, top + 16, 0.9, 16], [0] * 6]], shape, imgsz="[64, 64]")
    detector = load(path, names="coco")
    assert detector.class_names[16] == "dog"
    np.testing.assert_allclose(detect(detector), [[50, 50, 150, 150, 0.9, 16]], atol=1e-3)


@pytest.mark.parametrize(
    "output",
    [
        np.zeros((1, 252, 85)),
        np.full((1, 252, 6), 0.5),
        np.zeros((1, 1000)),
        np.tile([8, 8, 16, 16, 0.01, 1], (1, 252, 1)),  # YOLOv5 with one class, whose score has been rounded to 1
        np.tile([40, 40, 8, 8, 0.9, 1], (1, 100, 1)),  # centres and sizes
        np.tile([0.1, 0.1, 0.5, 0.5, 0.9, 0], (1, 100, 1)),  # fractions
    ],
)
def test_another_layout_is_refused_not_misread(tmp_path, output):
    with pytest.raises(trackweave.InputError, match=r"m\.onnx gives an output of shape"):
        detect(load(model_giving(tmp_path / "m.onnx", output)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "classify"}, "no boxes"),
        ({"names": "open('x')"}, "metadata"),
        ({"shape": (1, 64, 64, 3)}, "one input"),
    ],
)
def test_a_model_for_something_else_is_refused(tmp_path, options, message):
    with pytest.raises(trackweave.InputError, match=message):
        load(model_giving(tmp_path / "m.onnx", anchors([0] * 5), **options))


def test_a_missing_or_damaged_file_is_named(tmp_path):
    with pytest.raises(trackweave.InputError, match=r"m\.onnx does not exist"):
        load(tmp_path / "m.onnx")
    (tmp_path / "m.onnx").write_text("not a model")
    with pytest.raises(trackweave.InputError, match=r"m\.onnx is not an ONNX model"):
        load(tmp_path / "m.onnx")
