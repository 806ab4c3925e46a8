import json
from itertools import islice

import cv2
import numpy as np
import pytest

from tests.plugins.detectors.shapes import picture
from trackweave import InputError
from trackweave.models.centernet.targets import IGNORED
from trackweave.training.detection.augmentation import AugmentedImage, Scenes
from trackweave.training.detection.cutouts import Cutouts, read_cutouts
from trackweave.training.detection.examples import Collection, Example, ImageLabels
from trackweave.training.detection.labels import read_labelled
from trackweave.training.detection.lessons import plan_lessons
from trackweave.training.detection.precision import average_precision, best_threshold

PICTURES = [picture(seed) for seed in range(4)]


def write_images(folder):
    folder.mkdir(parents=True)
    for number, (image, boxes) in enumerate(PICTURES, 1):
        cv2.imwrite(str(folder / f"{number}.png"), image)
        yield number, np.c_[boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]


def coco(root):
    images, annotations = [], []
    for number, boxes in write_images(root / "val2017"):
        images.append({"id": number, "file_name": f"{number}.png"})
        annotations += [{"image_id": number, "category_id": 5 + c, "bbox": box.tolist()} for c, box in enumerate(boxes)]
    categories = [{"id": 5, "name": "post"}, {"id": 6, "name": "sign"}]
    (path := root / "annotations" / "instances_val2017.json").parent.mkdir()
    path.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    return path


def yolo(root):
    (root / "labels" / "train").mkdir(parents=True)
    for number, boxes in write_images(root / "images" / "train"):
        rows = np.c_[[0, 1], boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:]] / [1, 96, 64, 96, 64]
        np.savetxt(root / "labels" / "train" / f"{number}.txt", rows, "%g")
    (root / "data.yaml").write_text("names: [post, sign]")
    return root


def sequence(root):
    rows = [
        [number, c, *box, 1, c, 1] for number, boxes in write_images(root / "img1") for c, box in enumerate(boxes, 1)
    ]
    (root / "gt").mkdir()
    np.savetxt(root / "gt" / "gt.txt", rows, "%g", ",")
    (root / "gt" / "labels.txt").write_text("post\nsign\n")
    return root


def clip(length, names, classes):
    truth = ImageLabels(np.ones((len(classes), 4)), np.array(classes))
    return Collection("clip", [Example(bytes([frame]), truth) for frame in range(length)], names, is_clip=True)


@pytest.mark.parametrize("write", [coco, yolo, sequence])
def test_each_format_gives_the_same_examples(tmp_path, write):
    (collection,) = read_labelled(write(tmp_path), 64, 100)
    for example, (image, boxes) in zip(collection.examples, PICTURES, strict=True):
        pixels, truth = example.read(64)
        assert np.abs(pixels - image.astype(int)).mean() < 15
        np.testing.assert_allclose(truth.boxes, boxes, atol=0.01)
        assert [collection.class_names[number] for number in truth.classes] == ["post", "sign"]


def test_a_yolo_image_without_labels_is_background(tmp_path):
    (yolo(tmp_path) / "labels" / "train" / "2.txt").unlink()
    assert [len(example.truth.boxes) for example in read_labelled(tmp_path, 64, 9)[0].examples] == [2, 0, 2, 2]


def test_unflagged_and_hidden_people_are_ignored(tmp_path):
    (sequence(tmp_path) / "gt" / "labels.txt").unlink()
    ends = ["1,1,1", "1,1,0.1", "0,8,1", "0,9,1"]
    (tmp_path / "gt" / "gt.txt").write_text("".join(f"1,{n},5,5,9,9,{end}\n" for n, end in enumerate(ends)))
    (collection,) = read_labelled(tmp_path, 64, 100)
    assert collection.class_names == {1: "person"}
    assert [example.truth.classes.tolist() for example in collection.examples] == [[1, IGNORED, IGNORED]]


def test_missing_images_and_missing_labels_are_named(tmp_path):
    path = coco(tmp_path)
    (tmp_path / "val2017" / "3.png").unlink()
    with pytest.raises(InputError, match=r"lists the image 3\.png"):
        read_labelled(path, 64, 9)
    with pytest.raises(InputError, match="--teacher hub"):
        read_labelled(tmp_path / "val2017", 64, 9)


def test_classes_are_joined_by_name_and_clips_hold_out_their_end():
    sets = [[clip(10, {0: "Dog", 1: "cat"}, [0, 1, IGNORED])], [clip(4, {7: "dog"}, [7])]]
    lessons = plan_lessons(sets, ["dog"], 0.2)
    assert [example.picture[0] for example in lessons.held_out] == [8, 9, 3]
    assert [examples[0].truth.classes.tolist() for examples in lessons.sets] == [[0, IGNORED], [0]]
    with pytest.raises(InputError, match="Did you mean 'cat'"):
        plan_lessons(sets, ["cats"], 0.2)


@pytest.mark.parametrize("seed", range(8))
def test_boxes_follow_the_pixels_through_augmentation(seed):
    image = np.zeros((64, 96, 3), np.uint8)
    image[20:44, 30:50] = 255
    scene = AugmentedImage(128, np.random.default_rng(seed))
    scene._recoloured = lambda pixels: pixels
    for tile in scene.tiles():
        scene.place(image, ImageLabels(np.array([[30.0, 20, 50, 44]]), np.array([0])), tile)
    covered = np.zeros((128, 128), bool)
    for x1, y1, x2, y2 in scene.boxes.round().astype(int):
        covered[y1:y2, x1:x2] = True
    assert covered.any()
    assert (covered ^ (scene.image[..., 0] > 127)).sum() < 0.08 * covered.sum()


def test_a_pasted_object_is_labelled_and_what_it_hides_is_ignored():
    cutouts = Cutouts([np.full((40, 40, 4), 255, np.uint8)], label=1)
    first, second = (AugmentedImage(96, np.random.default_rng(0)) for _ in range(2))
    first.paste(cutouts)
    second.boxes, second.classes = first.boxes.astype(float), np.array([0])
    second.paste(cutouts)
    assert second.classes.tolist() == [IGNORED, 1]


def test_cutouts_are_cropped_and_named_by_their_folders(tmp_path):
    image = np.zeros((20, 20, 4), np.uint8)
    image[5:15, 8:12] = 255
    for name in ("Dog.small", "rocks"):
        (tmp_path / name).mkdir()
        cv2.imwrite(str(tmp_path / name / "a.png"), image)
    found = read_cutouts(tmp_path, ["cat", "dog"])
    assert [(each.label, each.images[0].shape) for each in found] == [(1, (10, 4, 4)), (None, (10, 4, 4))]
    cv2.imwrite(str(tmp_path / "rocks" / "b.png"), image[..., :3])
    with pytest.raises(InputError, match=r"b\.png: .* transparent"):
        read_cutouts(tmp_path, ["dog"])


def test_the_seed_decides_the_images():
    examples = [Example.of_frame(image, ImageLabels(boxes, np.array([0, 1])), 64) for image, boxes in PICTURES]
    first, again, other = ([image for image, _ in islice(Scenes([examples], [], 2, 64, s), 3)] for s in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_average_precision_by_hand():
    boxes = np.array([[0.0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]])
    truths = [ImageLabels(boxes, np.array([0, 0, IGNORED]))]
    # An ignored object, a right box, its duplicate, and a box that is right up to overlap 0.72.
    found = [np.c_[[boxes[2], boxes[0], boxes[0], [20, 0, 30, 7.2]], [0.95, 0.9, 0.8, 0.7], np.zeros(4)]]
    loose, strict = 100 * (51 + 50 * 2 / 3) / 101, 100 * 51 / 101
    assert average_precision(found, truths) == pytest.approx({"AP50": loose, "AP": (loose + strict) / 2})
    assert best_threshold([np.r_[found[0], [[60, 0, 70, 9, 0.3, 0]]]], truths) == pytest.approx(0.5)
    assert average_precision([np.zeros((0, 6))], truths)["AP50"] == 0
    assert best_threshold([np.zeros((0, 6))], truths) is None
