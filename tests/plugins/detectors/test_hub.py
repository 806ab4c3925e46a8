import shutil

import numpy as np
import pytest
import torch
import transformers

import trackweave
from tests.plugins.detectors import modern
from tests.plugins.detectors.shapes import picture
from trackweave.core.runtime.evidence import Evidence
from trackweave.io.sources import open_source
from trackweave.models.hub import exported, quantise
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


def hub(model, recipe="default", **settings):
    settings = {"use": "hub", "model": str(model), "runtime": "torch", "min_score": 0, "max_iou": 1} | settings
    overrides = {f"detector.{key}": value for key, value in settings.items()}
    return trackweave.Tracker(recipe, overrides, device="cpu").stage("detector")


def plain_loop(folder, image, extent=None):
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    model = transformers.AutoModelForObjectDetection.from_pretrained(folder).requires_grad_(False)
    outputs = model(**processor(images=image[..., ::-1].copy(), return_tensors="pt"))
    plain = processor.post_process_object_detection(outputs, 0, [extent or image.shape[:2]])[0]
    rows = np.column_stack([plain["boxes"], plain["scores"], plain["labels"]])
    return rows[np.argsort(-rows[:, 4])]


def test_it_gives_what_a_plain_transformers_loop_gives(folder):
    images = [picture(0)[0], picture(1)[0], picture(2, 120, 70)[0]]
    for image, rows in zip(images, hub(folder).detect_batch(images), strict=True):
        assert len(rows) == 12
        np.testing.assert_allclose(rows, plain_loop(folder, image), atol=0.01)


@pytest.mark.parametrize("runtime", ["torch", "onnx"])
def test_padding_is_masked_and_boxes_are_fractions_of_the_padded_input(folder, tmp_path, runtime):
    padded = shutil.copytree(folder, tmp_path / "padded")
    transformers.DetrImageProcessor(
        size={"max_height": 48, "max_width": 48}, pad_size={"height": 48, "width": 48}
    ).save_pretrained(padded)
    image = picture(0)[0]
    expected = plain_loop(padded, image, extent=(96, 96))
    np.testing.assert_allclose(hub(padded, runtime=runtime).detect_batch([image])[0], expected, atol=0.01)
    assert hub(padded, size=96)._model.input_size(image) == ((64, 96), (96, 96))


@pytest.mark.parametrize("make", [modern.rt_detr_v2, modern.d_fine, modern.rf_detr])
def test_modern_detectors_equal_transformers_take_any_size_and_export(make, tmp_path, monkeypatch):
    monkeypatch.setattr(exported, "write_onnx", lambda *_: pytest.fail("it needed the slow exporter"))
    model, image = modern.save(make, tmp_path / "model"), picture(0)[0]
    np.testing.assert_allclose(hub(model, "sort").detect_batch([image])[0], plain_loop(model, image), atol=0.01)
    odd = hub(model, size=150)
    assert odd._model.input_size(image).padded == (160, 160)
    in_onnx = hub(model, size=150, runtime="onnx")
    np.testing.assert_allclose(in_onnx.detect_batch([image]), odd.detect_batch([image]), atol=0.01)


def test_a_size_that_the_model_cannot_take_is_named(tmp_path):
    model = modern.save(modern.rf_detr, tmp_path / "model")
    with pytest.raises(trackweave.InputError, match=r"failed on an input of 32×32.*`size`"):
        hub(model, size=32).detect_batch([picture(0)[0]])


@pytest.mark.parametrize("recipe", ["sort", "deepsort", "bytetrack", "ocsort", "botsort", "ghost", "detracker"])
def test_published_recipes_divide_a_softmax_models_odds_by_twenty(folder, recipe):
    raw, scores, own = (
        hub(folder, name, size=48, **odds).detect_batch([picture(0)[0]])[0][:, 4]
        for name, odds in [("default", {}), (recipe, {}), (recipe, {"odds": 1})]
    )
    np.testing.assert_allclose(scores / (1 - scores), raw / (1 - raw) / 20, rtol=1e-4)
    np.testing.assert_array_equal(own, raw)


@pytest.mark.parametrize(("side", "advised"), [(1080, False), (2160, True)])
def test_tiles_are_advised_where_nothing_is_tracked_in_large_frames(folder, side, advised):
    detector = hub(folder)
    detector.detect_batch([np.zeros((side, side, 3), np.uint8)])
    assert any("tiles" in text for text in detector.advise(Evidence(None, count=60, highest=0.4))) == advised
    assert not list(detector.advise(Evidence(None, count=60, highest=0.99, births=9)))


def test_classes_go_by_name(folder):
    assert hub(folder, classes="Traffic Light").class_names == {1: "person", 2: "traffic light"}
    with pytest.raises(trackweave.RecipeError, match="Did you mean 'person'"):
        hub(folder, classes="persn")


def test_size_scales_the_input(folder):
    assert hub(folder, size=32)._model.input_size(picture(0)[0]).padded == (32, 48)


@pytest.mark.parametrize(("side", "expected"), [(240, 480), (600, 600), (1080, 800)])
def test_small_frames_are_enlarged_only_to_480(folder, side, expected):
    model = hub(folder)._model
    model.processor = transformers.DetrImageProcessor()
    assert model.input_size(np.zeros((side, side, 3), np.uint8)).padded == (expected, expected)


def test_duplicates_go_and_weak_boxes_and_other_classes_stay():
    rows = np.array([[1, 0, 11, 20, 0.6, 0], [0, 0, 10, 20, 0.9, 0], [0, 0, 10, 20, 0.5, 1], [6, 0, 16, 20, 0.12, 0]])
    np.testing.assert_array_equal(without_duplicates(rows, 0.7), rows[1:])
    assert without_duplicates(rows[:0], 0.7).shape == (0, 6)


def test_classes_stay_apart_where_boxes_leave_the_image():
    rows = np.array([[-90, -90, 10, 10, 0.9, 1], [-80, -80, 10, 10, 0.8, 0]])
    np.testing.assert_array_equal(without_duplicates(rows, 0.7), rows)


def test_one_export_serves_every_size_and_equals_torch(folder, capsys):
    images = [picture(0)[0], picture(1, 120, 70)[0], picture(2, 100, 100)[0], picture(3, 60, 200)[0]]
    for size, exports in [(None, 1), (77, 0)]:
        detector = hub(folder, runtime="auto", size=size)
        detector._model.network.register_forward_hook(
            lambda *_, exports=exports: None if exports else pytest.fail("torch ran")
        )
        expected = hub(folder, size=size).detect_batch(images)
        np.testing.assert_allclose(detector.detect_batch(images), expected, atol=0.01)
        assert capsys.readouterr().err.count("Exporting") == exports


def test_eight_bits_change_the_scores_only_a_little(folder, cache, monkeypatch):
    monkeypatch.setattr(quantise, "LEAST_WEIGHTS", 256)
    images = [picture(0)[0], picture(1)[0]]
    rounded, exact = (np.sort(hub(folder, runtime=name).detect_batch(images), 1) for name in ("onnx-int8", "torch"))
    np.testing.assert_allclose(rounded[..., 4], exact[..., 4], atol=0.1)
    (file,) = cache.rglob("*.onnx")
    assert b"DequantizeLinear" in file.read_bytes()
    assert b"DynamicQuantizeMatMul" in file.read_bytes()


def test_what_cannot_be_traced_goes_to_the_slower_exporter(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("no such operator")

    monkeypatch.setattr(exported, "trace_onnx", refuse)
    model, images = modern.save(modern.rf_detr, tmp_path / "model"), [picture(0)[0]]
    rows = hub(model, runtime="onnx").detect_batch(images)
    np.testing.assert_allclose(rows, hub(model).detect_batch(images), atol=0.01)


def test_a_failed_export_leaves_auto_on_torch(folder, monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("no such operator")

    monkeypatch.setattr(exported, "trace_onnx", refuse)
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
