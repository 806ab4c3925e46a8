import json
import math

import numpy as np
import pytest
import torch
from torch.nn import functional

import trackweave
from tests.plugins.detectors.shapes import picture, small_centernet
from trackweave.models.backbone import STRIDES, PyramidNetwork
from trackweave.models.centernet.necks import DeformableConvolution
from trackweave.models.centernet.network import STRIDE, Maps
from trackweave.models.centernet.targets import (
    IGNORED,
    Targets,
    box_loss,
    draw_targets,
    focal_loss,
    gaussian_radius,
)
from trackweave.models.centernet.weights import load_centernet, save_centernet
from trackweave.models.identity import SHIPPED
from trackweave.models.inference import for_inference
from trackweave.models.placement import Placement
from trackweave.models.weights import save_weights


def perfect_maps(targets):
    rows, columns = targets.weights.shape
    cells = torch.stack(torch.meshgrid(torch.arange(columns), torch.arange(rows), indexing="xy"))
    low, high = (targets.boxes / STRIDE).split(2)
    return Maps(targets.heat.logit(eps=1e-6)[None], (high - low)[None], ((low + high) / 2 - cells)[None])


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("centernet") / "small.safetensors"
    save_centernet(path, small_centernet(), {})
    return path


@pytest.mark.parametrize("fit", ["area", "letterbox"])
@pytest.mark.parametrize(("width", "height"), [(1920, 1080), (333, 777), (2000, 150), (40, 30)])
def test_targets_decode_back_to_their_boxes_in_the_source(width, height, fit):
    boxes = np.array([[0.05, 0.1, 0.31, 0.9], [0.0, 0.0, 1.0, 1.0], [0.7, 0.61, 0.83, 0.79]]) * ([width, height] * 2)
    classes = np.array([0, 1, 1])
    placement = Placement.of(np.empty((height, width, 3)), 256, fit)
    targets = draw_targets(placement.to_input(boxes), classes, 2, placement.canvas[::-1])
    maps = perfect_maps(targets)

    found = placement.detections(maps.decode()[0].numpy())
    found = found[found[:, 4] > 0.5]
    np.testing.assert_allclose(
        found[np.argsort(found[:, 2])][:, [0, 1, 2, 3, 5]], np.c_[boxes, classes][[0, 2, 1]], atol=0.01
    )
    assert box_loss(maps, Targets(*(part[None] for part in targets))) < 1e-4


@pytest.mark.parametrize("fit", ["area", "letterbox"])
def test_pixels_land_where_boxes_do(fit):
    image = np.zeros((1080, 1920, 3), np.uint8)
    image[300:700, 1000:1500] = 255
    placement = Placement.of(image, 128, fit)
    rows, columns = np.nonzero(placement.apply(image)[..., 0] > 127)
    drawn = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    np.testing.assert_allclose(drawn, placement.to_input(np.array([[1000, 300, 1500, 700]]))[0], atol=0.6)


def test_the_gaussian_has_the_authors_radius_and_width():
    assert gaussian_radius(10, 26.2) == 4
    heat = draw_targets(np.array([[22.0, 8, 62, 116]]), np.array([0]), 1, (128, 128)).heat[0]
    assert heat[15, 10] == 1
    assert heat[15, 14] == pytest.approx(math.exp(-16 / (2 * 1.5**2)))
    assert heat[15, 15] == 0


def test_focal_loss_by_hand():
    loss = focal_loss(torch.tensor([0.8, 0.3, 0.1]).logit(), torch.tensor([1, 0.5, 0]))
    assert loss == pytest.approx(-(0.04 * math.log(0.8) + 0.0625 * 0.09 * math.log(0.7) + 0.01 * math.log(0.9)))


def test_an_ignored_object_is_neither_asked_for_nor_punished():
    targets = draw_targets(np.array([[20.0, 20, 80, 80]]), np.array([IGNORED]), 1, (96, 96))
    logits = torch.full_like(targets.heat, -20)
    assert focal_loss(logits, targets.heat) < 1e-6
    logits[0, 12, 12] = 5
    assert focal_loss(logits, targets.heat) < 1e-6
    assert targets.weights.sum() == 0


@pytest.mark.parametrize(
    ("architecture", "channels"), [("resnet18-short", [64, 128, 256, 512]), ("test_resnet", [32, 48, 192, 96])]
)
def test_a_backbone_gives_a_map_for_each_stride(architecture, channels):
    pyramid = PyramidNetwork(architecture, size=80).eval().pyramid(picture(0)[0])
    assert [m.shape for m in pyramid.maps] == [(1, c, 64 // s, 96 // s) for c, s in zip(channels, STRIDES, strict=True)]


def test_the_file_alone_rebuilds_the_network(weights):
    network, loaded = small_centernet(), load_centernet(weights)
    assert loaded.class_names == network.class_names
    assert loaded.backbone.signature() == network.backbone.signature() != small_centernet(1).backbone.signature()
    assert torch.equal(loaded.hm[0].weight, network.hm[0].weight.half().float())


def test_folding_normalisations_changes_no_detection():
    images = [picture(0)[0], picture(1)[0]]
    folded = for_inference(small_centernet(), "cpu")
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in folded.backbone.trunk.layer2.modules())
    for ours, plain in zip(folded.detect(images), small_centernet().detect(images), strict=True):
        np.testing.assert_allclose(ours[:10], plain[:10], atol=0.01)


def test_other_classes_keep_what_is_known_by_name():
    old = small_centernet()
    new = old.with_classes(["fish", "traffic_light"])
    assert torch.equal(new.hm[2].weight[1], old.hm[2].weight[1])
    assert new.hm[2].bias[0] < -4


@pytest.mark.parametrize("metadata", [{}, {"backbone": {"architecture": "hf-hub:a/b"}, "classes": [], "neck": "light"}])
def test_a_file_that_describes_no_network_is_refused(tmp_path, metadata):
    save_weights(tmp_path / "bad.safetensors", "centernet", {"x": torch.zeros(1)}, metadata)
    with pytest.raises(trackweave.InputError, match=r"bad\.safetensors does not describe"):
        load_centernet(tmp_path / "bad.safetensors")


@pytest.mark.parametrize("name", ["ctdet_coco_dla_2x", "ctdet_coco_resdcn18"])
def test_the_authors_layouts_load_strictly(data, tmp_path, name):
    layout = json.loads((data.parent / "methods" / "centernet-checkpoints.json").read_text())[name]
    # Each tensor holds its own number, and takes one float on the disk.
    state = {
        f"module.{key}": torch.tensor(1e-6 * (at + 1)).expand(shape) for at, (key, shape) in enumerate(layout.items())
    }
    torch.save({"epoch": 230, "state_dict": state}, tmp_path / "a.pth")
    network = load_centernet(tmp_path / "a.pth")
    assert (network.class_names[0], network.class_names[16], len(network.class_names)) == ("person", "dog", 80)
    assert torch.equal(network.reg[2].bias, state["module.reg.2.bias"])
    assert network.backbone.prepare([picture(0)[0]])[0].shape == (1, 3, 512, 512)
    with torch.no_grad():
        assert network(torch.zeros(1, 3, 64, 32)).logits.shape == (1, 80, 16, 8)

    del state["module.wh.0.bias"]
    torch.save({"state_dict": state}, tmp_path / "a.pth")
    with pytest.raises(trackweave.InputError, match=r"lacks 'wh\.0\.bias'"):
        load_centernet(tmp_path / "a.pth")


@pytest.mark.parametrize(
    ("colours", "expected"),
    [("centernet", [(1 - 0.4079) / 0.2886, -0.4472 / 0.2741, -0.4703 / 0.2781]),
     ("imagenet", [-0.485 / 0.229, -0.456 / 0.224, (1 - 0.406) / 0.225])],
)  # fmt: skip
def test_a_blue_image_reaches_the_trunk_in_its_own_colours(colours, expected):
    backbone = PyramidNetwork("test_resnet", 32, colours=colours)
    backbone.trunk = torch.nn.Identity()
    seen = backbone(backbone.prepare([np.full((32, 32, 3), (255, 0, 0), np.uint8)])[0])
    np.testing.assert_allclose(seen[0, :, 0, 0], expected, atol=1e-3)


def test_a_deformable_layer_reads_offsets_then_mask_logits():
    layer, features = DeformableConvolution(2, 3).requires_grad_(False), torch.rand(1, 2, 8, 8)
    layer.conv_offset_mask.bias[1:18:2] = 1  # every tap one cell to the right, at half weight
    plain = functional.conv2d(features / 2, layer.weight, layer.bias, padding=1)
    torch.testing.assert_close(layer(features)[..., :-1], plain[..., 1:])


def test_a_batch_of_mixed_sizes_equals_single_images(weights):
    detector = trackweave.Tracker("sort", {"detector.use": "centernet", "detector.weights": str(weights)}).stage(
        "detector"
    )
    images = [picture(0)[0], picture(1)[0], picture(2, 120, 70)[0]]
    for image, rows in zip(images, detector.detect_batch(images), strict=True):
        assert len(rows)
        np.testing.assert_allclose(rows, detector.detect(trackweave.Frame(image=image)), atol=0.01)


@pytest.mark.parametrize(("size", "own_passes"), [(None, 0), (128, 1)])
def test_the_backbone_stage_is_shared_only_when_it_is_the_same(weights, size, own_passes):
    stages = {"detector.use": "centernet", "detector.weights": str(weights)}
    backbone = {"backbone.use": "pyramid", "backbone.weights": str(weights), "backbone.size": size}
    tracker, image, passes = trackweave.Tracker("sort", stages | backbone), picture(0)[0], []
    tracker.stage("backbone")
    detector = tracker.stage("detector")
    detector._network.backbone.register_forward_hook(lambda *_: passes.append(1))
    rows = detector.detect(trackweave.Frame(image=image))
    assert len(passes) == own_passes
    np.testing.assert_allclose(rows, detector.detect_batch([image])[0], atol=0.01)


def test_a_class_that_the_shipped_weights_lack_says_what_to_do():
    tracker = trackweave.Tracker("sort", {"detector.use": "centernet", "detector.classes": "dog"})
    with pytest.raises(trackweave.RecipeError, match=r"no class 'dog'.*--detector hub.*train centernet"):
        tracker.update(image=picture(0)[0])


def test_the_shipped_weights_are_small_and_find_people(data):
    from trackweave.io.sources import open_source
    from trackweave.training.detection.labels import read_clip
    from trackweave.training.detection.precision import average_precision

    assert (SHIPPED / "person.safetensors").stat().st_size < 15e6
    clip = read_clip(open_source(data / "video" / "people-val" / "MOT17-09")[0], 384, 4, least_visible=0.5)
    images, truths = zip(*(example.read(384) for example in clip.examples), strict=True)
    found = [rows + np.eye(6)[5] for rows in load_centernet("person").detect(images)]  # MOTChallenge's class 1
    assert average_precision(found, truths)["AP50"] > 70
