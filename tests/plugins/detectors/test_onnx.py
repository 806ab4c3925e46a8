import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import trackweave

WIDE = np.zeros((200, 400, 3), np.uint8)  # letterboxed to 64², it is scaled by 0.16 and lies 16 rows down


def model_giving(path, output, shape=(1, 3, 64, 64), **metadata):
    """A model with a fixed answer, times the brightest value of its first channel over that of the grey border."""
    nodes = [
        helper.make_node("Gather", ["images", "zero"], ["red"], axis=1),
        helper.make_node("ReduceMax", ["red"], ["brightest"], keepdims=0),
        helper.make_node("Mul", ["brightest", "answer"], ["output"]),
    ]
    constants = {"zero": np.array(0), "answer": np.float32(output)}
    graph = helper.make_graph(
        nodes,
        "fixed",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, None)],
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


def test_keypoints_and_mask_coefficients_are_no_scores(tmp_path):
    path = model_giving(tmp_path / "m.onnx", anchors([16, 32, 16, 16, 0.9, 33, 44]), names="{0: 'person'}", task="pose")
    np.testing.assert_allclose(detect(load(path)), [[50, 50, 150, 150, 0.9, 0]], atol=1e-3)


@pytest.mark.parametrize(
    ("shape", "top"), [((1, 3, 64, 64), 24), ((4, 3, 64, 64), 24), (("batch", 3, "height", "width"), 8)]
)
def test_finished_boxes_with_any_input_shape(tmp_path, shape, top):
    path = model_giving(tmp_path / "m.onnx", [[[8, top, 24, top + 16, 0.9, 16], [0] * 6]], shape, imgsz="[64, 64]")
    detector = load(path, names="coco")
    assert detector.class_names[16] == "dog"
    np.testing.assert_allclose(detect(detector), [[50, 50, 150, 150, 0.9, 16]], atol=1e-3)


@pytest.mark.parametrize("output", [np.zeros((1, 252, 85)), np.full((1, 252, 6), 0.5), np.zeros((1, 1000))])
def test_another_layout_is_refused_not_misread(tmp_path, output):
    with pytest.raises(trackweave.InputError, match=r"m\.onnx gives an output of shape"):
        detect(load(model_giving(tmp_path / "m.onnx", output)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "obb"}, "no upright boxes"),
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
