"""The `reid` stage with each kind of model."""

import copy
import subprocess
import sys

import numpy as np
import pytest

from trackweave import Tracker, TrackweaveError, TrackweaveWarning
from trackweave.core.data.frame import Frame
from trackweave.io.boxes import read_boxes
from trackweave.io.sources import open_source
from trackweave.models.reid.crops import SAMPLES, cut_crops
from trackweave.models.reid.embedders import open_embedder

torch = pytest.importorskip("torch")

import timm  # noqa: E402
import torchvision  # noqa: E402
import transformers  # noqa: E402

from trackweave.models.reid.network import load_network  # noqa: E402

IMAGE = np.kron(np.random.default_rng(0).integers(0, 256, (24, 32, 3)), np.ones((20, 20, 1))).astype(np.uint8)
BOXES = np.array([[20.0 + 60 * index, 100, 70 + 60 * index, 220] for index in range(10)])


def scored(boxes):
    return np.column_stack([boxes, np.full(len(boxes), 0.9)])


def stage_of(**settings):
    return Tracker("ghost", {f"appearance.{key}": value for key, value in settings.items()}, device="cpu").stage(
        "appearance"
    )


def embedded(stage, boxes, image=IMAGE):
    return stage.of_boxes(Frame(image=image), np.array(boxes, float)).vectors[:, 0]


@pytest.fixture(scope="module")
def plain():
    return stage_of(adaptation=0)


@pytest.fixture(scope="module")
def adapting():
    return stage_of(adaptation=1)


def test_crops_are_rgb_black_beyond_the_edge_and_the_same_as_on_a_gpu():
    assert (
        cut_crops(IMAGE, np.array([[-16.0, 2, 16, 18]]), (8, 8))[0, 4, [0, 7]] == [[0] * 3, IMAGE[9, 9, ::-1]]
    ).all()
    pixels = torch.tensor(IMAGE[..., ::-1].copy()).permute(2, 0, 1)[None].float()
    on_gpu = torchvision.ops.roi_align(pixels, [torch.tensor(BOXES).float()], (96, 48), 1, SAMPLES, aligned=True)
    assert np.abs(on_gpu.permute(0, 2, 3, 1).numpy() - cut_crops(IMAGE, BOXES, (96, 48))).max() < 5


def test_a_box_outside_the_image_has_no_description_and_the_others_keep_theirs(plain):
    boxes = [[700, 100, 750, 200], [-20, 100, 30, 200], BOXES[3]]
    vectors = embedded(plain, boxes)
    assert not vectors[0].any()
    assert vectors[1:] == pytest.approx(np.concatenate([embedded(plain, [box]) for box in boxes[1:]]), abs=1e-4)


@pytest.mark.parametrize("boxes", [[[-20, 100, 30, 200], [700, 100, 750, 200]], [[700, 100, 750, 200]]])
@pytest.mark.parametrize("recipe", ["ghost", "deepsort"])
def test_a_box_outside_the_image_is_tracked_by_motion(recipe, boxes):
    tracker = Tracker(recipe, device="cpu")
    for _ in range(4):
        tracks = tracker.update(scored(boxes), IMAGE)
    assert tracks.ids.tolist() == [1, 2][: len(boxes)]


def test_full_adaptation_is_batch_normalisation_in_training_mode(adapting):
    network = load_network("reid-person")[0].train()
    network.neck.eval()
    with torch.no_grad():
        expected = network(torch.tensor(cut_crops(IMAGE, BOXES, network.size)).permute(0, 3, 1, 2).float())
    embedded(adapting, BOXES, IMAGE[::-1])  # an earlier frame must leave no trace
    assert embedded(adapting, BOXES) == pytest.approx(expected.numpy(), abs=1e-4)


def test_adaptation_takes_out_a_change_of_light(plain, adapting):
    dim = (IMAGE * [0.6, 0.4, 0.25]).astype(np.uint8)
    before, after = ((embedded(one, BOXES) * embedded(one, BOXES, dim)).sum(axis=1).mean() for one in (plain, adapting))
    assert after > before + 0.1


def test_adaptation_fades_out_for_one_or_two_crops(plain, adapting):
    assert embedded(adapting, BOXES[:1]) == pytest.approx(embedded(plain, BOXES[:1]), abs=1e-4)
    faded, in_full = embedded(adapting, BOXES[:2]), adapting.embedder.embed(IMAGE, BOXES[:2], adaptation=1)
    assert (faded * embedded(plain, BOXES[:2])).sum() > (in_full * embedded(plain, BOXES[:2])).sum()


def test_the_shipped_weights_know_people_half_a_second_later(data, plain):
    [sequence] = open_source(data / "video/people-val/MOT17-09")
    labels, looks = read_boxes(sequence.truth), []
    labels = labels.select(labels.flags & (labels.visibility > 0.7))
    for frame in sequence.frames():
        if frame.number in (1, 16):
            rows = labels.rows_at(frame.number)
            looks.append((labels.ids[rows], embedded(plain, labels.boxes[rows], frame.image)))
        if frame.number == 16:
            break
    shared, before, after = np.intersect1d(looks[0][0], looks[1][0], return_indices=True)
    assert len(shared) >= 3
    assert (looks[0][1][before] @ looks[1][1].T).argmax(axis=1).tolist() == after.tolist()


def test_the_authors_checkpoint_loads_and_runs_as_they_describe(tmp_path):
    torch.manual_seed(0)
    resnet = torchvision.models.resnet50(num_classes=3).eval()
    resnet.red = torch.nn.Linear(2048, 512)
    torch.save({"model_state_dict": resnet.state_dict()}, tmp_path / "resnet50_Market.pth")
    crop = torch.tensor(cut_crops(IMAGE, BOXES[:1], (384, 128))).permute(0, 3, 1, 2) / 255
    pixels = torchvision.transforms.functional.normalize(crop, (0.485, 0.456, 0.406), (0.299, 0.224, 0.225))
    with torch.no_grad():
        expected = resnet.red(torch.nn.Sequential(*list(resnet.children())[:8])(pixels).amax((2, 3)))
    stage = stage_of(model=str(tmp_path / "resnet50_Market.pth"), adaptation=0)
    assert embedded(stage, BOXES[:1]) == pytest.approx((expected / expected.norm()).numpy(), abs=1e-4)


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet", "test_vit"])
def test_a_timm_model_gives_its_own_features(name, monkeypatch):
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=0).eval()
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: copy.deepcopy(model))  # instead of a download
    embedder, calibration = open_embedder(f"timm:{name}", "cpu", adapt=True)
    crops = torch.tensor(cut_crops(IMAGE, BOXES[:3], embedder.network.size)).permute(0, 3, 1, 2) / 255
    pixels = torchvision.transforms.functional.normalize(crops, model.default_cfg["mean"], model.default_cfg["std"])
    with torch.no_grad():
        expected = torch.nn.functional.normalize(model(pixels))
    assert embedder.embed(IMAGE, BOXES[:3]) == pytest.approx(expected.numpy(), abs=1e-4)
    assert embedder.adaptable == (name != "test_vit") and not calibration


def test_a_vision_transformer_gives_its_patch_tokens(tmp_path):
    torch.manual_seed(0)
    config = transformers.Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, patch_size=4)
    model = transformers.Dinov2Model(config).eval()
    model.save_pretrained(tmp_path)
    transformers.BitImageProcessor(image_mean=[0.5] * 3, image_std=[0.25] * 3).save_pretrained(tmp_path)
    crops = torch.tensor(cut_crops(IMAGE, BOXES, (32, 32))).permute(0, 3, 1, 2) / 255
    with torch.no_grad():
        upper_half = torch.nn.functional.normalize(model((crops - 0.5) / 0.25).last_hidden_state[:, 1:33].mean(1))
    stage = stage_of(model=str(tmp_path), adaptation=0, part_rows=2)
    assert embedded(stage, BOXES) == pytest.approx(upper_half.numpy(), abs=1e-4)


def test_the_8_bit_export_agrees_with_torch_and_later_needs_none():
    pytest.importorskip("onnxruntime")
    settings = {"model": "reid-any", "adaptation": 0, "part_rows": 4, "part_columns": 2}
    exact, fast = (
        stage_of(runtime=runtime, **settings).of_boxes(Frame(image=IMAGE), BOXES) for runtime in ("torch", "auto")
    )
    assert 0.95 < (exact.vectors * fast.vectors).sum(axis=2).min() < 0.99999
    program = "import sys; sys.modules['torch'] = None; from trackweave.models.reid.embedders import open_embedder; "
    subprocess.run([sys.executable, "-c", program + "open_embedder('reid-any', None, False)"], check=True)


def test_an_export_cannot_adapt():
    with pytest.raises(TrackweaveError, match="no adaptation"):
        stage_of(runtime="onnx", adaptation=1)


def write_mean_colour_model(path, batch):
    onnx = pytest.importorskip("onnx")
    text = f"""<ir_version: 9, opset_import: ["": 17]>
    mean (float[{batch}, 3, 16, 8] images) => (float[{batch}, 3, 1, 1] looks) {{ looks = GlobalAveragePool(images) }}"""
    onnx.save(onnx.parser.parse_model(text), path)
    return str(path)


@pytest.mark.parametrize("batch", ["N", 1, 4])
def test_another_projects_onnx_model_runs_at_any_batch_size(tmp_path, batch):
    model = write_mean_colour_model(tmp_path / "colour.onnx", batch)
    colours = cut_crops(IMAGE, BOXES, (16, 8)).mean(axis=(1, 2))
    standard = (colours / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    for standardise, expected in ((True, standard), (False, colours)):
        maps = open_embedder(model, "cpu", False, standardise)[0].embed_maps(IMAGE, BOXES)
        assert maps[:, 0, 0] == pytest.approx(expected, rel=1e-4, abs=1e-4)


def test_a_model_with_one_vector_gives_one_whatever_the_grid(tmp_path):
    stage = stage_of(
        model=write_mean_colour_model(tmp_path / "colour.onnx", "N"), adaptation=0, part_rows=4, part_columns=2
    )
    assert stage.of_boxes(Frame(image=IMAGE), BOXES).positions.tolist() == [[[0.5, 0.5]]] * len(BOXES)


def test_parts_lie_on_a_grid_and_change_where_the_picture_does():
    stage, covered = stage_of(adaptation=0, part_rows=4, part_columns=2), IMAGE.copy()
    covered[175:] = 128
    clear, hidden = (stage.of_boxes(Frame(image=image), BOXES) for image in (IMAGE, covered))
    assert clear.positions[0, :3].tolist() == [[0.25, 0.125], [0.75, 0.125], [0.25, 0.375]]
    cosines = (clear.vectors * hidden.vectors).sum(axis=2).mean(axis=0)
    assert cosines[:2].min() > cosines[6:].max() + 0.1
    at_edge = stage.of_boxes(Frame(image=IMAGE), np.array([[-20.0, 100, 30, 200]]))
    assert at_edge.valid.tolist() == [[False, True] * 4]


def test_a_model_that_cannot_adapt_says_so(tmp_path):
    with pytest.warns(TrackweaveWarning, match="no batch normalisation"):
        stage_of(model=write_mean_colour_model(tmp_path / "colour.onnx", "N"), adaptation=1)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("reid-persn", "Did you mean 'reid-person'"),
        ("timm:resnet19", "timm has no model 'resnet19'"),
        ("junk.safetensors", "junk.safetensors is cut off"),
        ("junk.pth", "junk.pth is cut off"),
        ("junk.onnx", "junk.onnx is not an ONNX model"),
    ],
)
def test_a_wrong_model_is_named(tmp_path, monkeypatch, model, message):
    monkeypatch.chdir(tmp_path)
    if model.startswith("junk"):
        (tmp_path / model).write_text("no network")
    with pytest.raises(TrackweaveError, match=message):
        stage_of(model=model)
