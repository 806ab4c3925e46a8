import numpy as np
import pytest
import torch
import transformers

import trackweave
from tests.plugins.detectors.shapes import picture
from trackweave.io.sources import open_source
from trackweave.models.hub import exported
from trackweave.plugins.detectors.duplicates import without_duplicates


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A DETR with random weights, small enough to export in seconds."""
    folder = tmp_path_factory.mktemp("detr")
    torch.manual_seed(0)
    trunk = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[16], depths=[1], layer_type="basic", out_features=["stage1"]
    )
    sizes = {f"{part}_{key}": value for part in ("encoder", "decoder") for key, value in
             {"layers": 1, "ffn_dim": 16, "attention_heads": 2}.items()}  # fmt: skip
    labels = {0: "N/A", 1: "person", 2: "traffic light"}
    config = transformers.DetrConfig(backbone_config=trunk, d_model=16, num_queries=12, id2label=labels, **sizes)
    model = transformers.DetrForObjectDetection(config).requires_grad_(False)
    for name, tensor in model.state_dict().items():
        if name.endswith("running_var"):
            tensor.uniform_(0.5, 2)
        elif "backbone" not in name and tensor.ndim > 1:
            tensor.normal_(0, 1 if "query" in name else 0.3)
    model.class_labels_classifier.bias[0] = -9
    model.save_pretrained(folder)
    transformers.DetrImageProcessor(size={"shortest_edge": 48, "longest_edge": 96}).save_pretrained(folder)
    return folder


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRACKWEAVE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def hub(model, **settings):
    settings = {"use": "hub", "model": str(model), "runtime": "torch", "min_score": 0, "max_iou": 1} | settings
    overrides = {f"detector.{key}": value for key, value in settings.items()}
    return trackweave.Tracker("sort", overrides, device="cpu").stage("detector")


def test_it_gives_what_a_plain_transformers_loop_gives(folder):
    images = [picture(0)[0], picture(1)[0], picture(2, 120, 70)[0]]
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    model = transformers.AutoModelForObjectDetection.from_pretrained(folder).requires_grad_(False)
    for image, rows in zip(images, hub(folder, odds=1).detect_batch(images), strict=True):
        outputs = model(**processor(images=image[..., ::-1].copy(), return_tensors="pt"))
        plain = processor.post_process_object_detection(outputs, 0, [image.shape[:2]])[0]
        expected = np.column_stack([plain["boxes"], plain["scores"], plain["labels"]])
        assert len(rows) == 12
        np.testing.assert_allclose(rows, expected[np.argsort(-expected[:, 4])], atol=0.01)


def test_softmax_scores_have_their_odds_divided_by_twenty(folder):
    raw, scores = (hub(folder, odds=odds).detect_batch([picture(0)[0]])[0][:, 4] for odds in (1, None))
    np.testing.assert_allclose(scores / (1 - scores), raw / (1 - raw) / 20, rtol=1e-4)


def test_classes_go_by_name(folder):
    assert hub(folder, classes="Traffic Light").class_names == {1: "person", 2: "traffic light"}
    with pytest.raises(trackweave.RecipeError, match="Did you mean 'person'"):
        hub(folder, classes="persn")


def test_size_scales_the_input(folder):
    assert hub(folder, size=32)._model.pixels([picture(0)[0]]).shape == (1, 3, 32, 48)


@pytest.mark.parametrize(("side", "expected"), [(240, 480), (600, 600), (1080, 800)])
def test_small_frames_are_enlarged_only_to_480(folder, side, expected):
    model = hub(folder)._model
    model.processor = transformers.DetrImageProcessor()
    assert model.pixels([np.zeros((side, side, 3), np.uint8)]).shape[2:] == (expected, expected)


def test_duplicates_go_and_weak_boxes_and_other_classes_stay():
    rows = np.array([[1, 0, 11, 20, 0.6, 0], [0, 0, 10, 20, 0.9, 0], [0, 0, 10, 20, 0.5, 1], [6, 0, 16, 20, 0.12, 0]])
    np.testing.assert_array_equal(without_duplicates(rows, 0.7), rows[1:])
    assert without_duplicates(rows[:0], 0.7).shape == (0, 6)


def test_onnx_runtime_equals_torch_and_is_exported_once(folder, cache, capsys):
    from trackweave.models.hub.quantise import dead_leaves, quantise_trunk

    images, plain = [picture(0)[0], picture(1)[0]], hub(folder)
    for exports in (1, 0):
        np.testing.assert_allclose(
            hub(folder, runtime="auto").detect_batch(images), plain.detect_batch(images), atol=0.01
        )
        assert capsys.readouterr().err.count("Exporting") == exports

    (file,) = cache.rglob("*.onnx")  # quantising this file saves the test a second export
    quantise_trunk(file, plain._model.pixels([dead_leaves(64, 96)]).contiguous().numpy())
    assert b"QuantizeLinear" in file.read_bytes()
    rounded, exact = (np.sort(each.detect_batch(images), axis=1) for each in (hub(folder, runtime="onnx"), plain))
    np.testing.assert_allclose(rounded[..., 4], exact[..., 4], atol=0.1)


def test_a_failed_export_leaves_auto_on_torch(folder, monkeypatch):
    def refuse(*_):
        raise RuntimeError("no such operator")

    monkeypatch.setattr(exported, "write_onnx", refuse)
    image = picture(0)[0]
    with pytest.warns(trackweave.TrackweaveWarning, match="runs in torch.*no such operator"):
        rows = hub(folder, runtime="auto").detect_batch([image])
    np.testing.assert_array_equal(rows, hub(folder).detect_batch([image]))


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(trackweave.InputError, match=f"{tmp_path.name}' could not be loaded"):
        hub(tmp_path)


def test_a_model_without_trained_heads_is_refused(folder, tmp_path):
    transformers.DetrModel.from_pretrained(folder).save_pretrained(tmp_path)
    transformers.DetrImageProcessor().save_pretrained(tmp_path)
    with pytest.raises(trackweave.InputError, match="not a trained detector"):
        hub(tmp_path)


def test_the_default_model_finds_the_people_in_a_street(data):
    from torchvision.ops import box_iou

    from trackweave.io.boxes import read_boxes

    (clip,) = open_source(data / "video" / "people-train" / "TUD-Campus")
    tracker = trackweave.Tracker(
        "bytetrack", {"detector.classes": "person", "detector.size": 320, "detector.runtime": "torch"}
    )
    tracks, truth = tracker.update(image=next(clip.frames()).image), read_boxes(clip.truth).detections_at(1)
    assert {tracker.class_names[number] for number in tracks.classes} == {"person"}
    assert (box_iou(torch.tensor(truth[:, :4]), torch.tensor(tracks.boxes)).amax(dim=1) > 0.5).sum() >= 4
