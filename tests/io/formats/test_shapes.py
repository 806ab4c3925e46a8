"""Masks, keypoints and rotated boxes, from files through the tracker to JSON Lines and the video."""

import json
import tracemalloc

import cv2
import numpy as np
import pytest
from pycocotools import mask as coco

import trackweave as tw
from trackweave.core.data.shapes import corners_of
from trackweave.io.boxes import read_boxes
from trackweave.io.drawing import Painter, id_colour
from trackweave.io.results import open_writer

SIZE = WIDTH, HEIGHT = 320, 200


def disc(x, y, size=SIZE):
    return cv2.circle(np.zeros(size[::-1], np.uint8), (x, y), 20, 1, -1) > 0


def rle(mask):
    return {"size": list(mask.shape), "counts": coco.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()}


def write_mots(path, frames, size=SIZE):
    rows = [(n, rle(disc(40 + 2 * n, 60, size))["counts"]) for n in frames]
    path.write_text("".join(f"{n} 2001 2 {size[1]} {size[0]} {counts}\n" for n, counts in rows))
    return path


@pytest.mark.parametrize("recipe", ["default", "offline"])
def test_mots_masks_reach_the_tracks_and_json_lines_and_are_read_back(tmp_path, recipe):
    source = write_mots(tmp_path / "0001.txt", range(30, 0, -1))
    with open_writer(tmp_path / "out.jsonl") as writer:
        for frame, tracks in tw.track(source, recipe):
            np.testing.assert_array_equal(tracks.fields["masks"], [disc(40 + 2 * frame.number, 60)])
            writer.write(frame.number, tracks)
    assert tracks.class_names[tracks.classes[0]] == "pedestrian"
    last = json.loads((tmp_path / "out.jsonl").read_text().splitlines()[-1])
    assert last["class_name"] == "pedestrian"
    assert last["masks"] == rle(disc(100, 60)) and last["time"] == pytest.approx(29 / 30, abs=1e-6)
    np.testing.assert_array_equal(read_boxes(tmp_path / "out.jsonl").fields_at(30)["masks"], [disc(100, 60)])


@pytest.mark.parametrize("recipe", ["default", "offline"])
def test_a_long_file_of_masks_is_decoded_a_frame_at_a_time(tmp_path, recipe):
    source = write_mots(tmp_path / "long.txt", range(1, 101), (1000, 1000))
    list(tw.track(write_mots(tmp_path / "warm.txt", range(1, 30)), recipe))
    tracemalloc.start()
    count = sum(tracks.fields["masks"].any() for _, tracks in tw.track(source, recipe))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 100 and peak < 20e6


def test_a_damaged_mots_row_is_named(tmp_path):
    path = write_mots(tmp_path / "a.txt", [1, 2])
    path.write_text(path.read_text()[:-9])
    with pytest.raises(tw.InputError, match=r"a\.txt, line 2.*run"):
        read_boxes(path)


def test_coco_gives_polygons_run_lengths_and_keypoints_to_the_rows_that_have_them(tmp_path):
    box = {"bbox": [10, 10, 20, 10], "category_id": 1}
    annotations = [
        {"image_id": 2, "segmentation": [[1, 2, 3]], **box},
        {"image_id": 1, "segmentation": [[10, 10, 30, 10, 30, 20, 10, 20]], "keypoints": [12, 14, 2, 0, 0, 0], **box},
        {"image_id": 1, "segmentation": rle(disc(100, 60))},
        {"image_id": 1, "segmentation": [], **box},
        {"image_id": 1, "keypoints": [5, 6, 1, 0, 0, 0, 9, 8, 2]},
    ]
    images = [{"id": n, "file_name": f"{n}.jpg", "width": WIDTH, "height": HEIGHT} for n in (1, 2)]
    (tmp_path / "a.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    table = read_boxes(tmp_path / "a.json")
    fields = table.fields_at(1)
    assert fields["masks"].sum(axis=(1, 2)).tolist() == [200, disc(100, 60).sum(), 0, 0]
    assert fields["keypoints"][0, :2].tolist() == [[12, 14, 2], [0, 0, 0]] and np.isnan(fields["keypoints"][1]).all()
    assert table.boxes[[1, 3]].tolist() == [[80, 40, 121, 81], [5, 6, 9, 8]]
    with pytest.raises(tw.InputError, match="annotation 1: the mask cannot be read"):
        table.fields_at(2)


def write_yolo(folder, rows_of, ending):
    for frame in range(1, 4):
        rows = [[0, *np.ravel(row), *ending] for row in rows_of(frame)]
        (folder / f"clip_{frame}.txt").write_text("".join(" ".join(f"{v:g}" for v in row) + "\n" for row in rows))
    table = read_boxes(folder, image_size=SIZE)
    assert set(table.scores) == {0.8 if 0.8 in ending else 1}
    assert set(table.ids) == {7 if 7 in ending else 1 if len(ending) == 2 else -1}
    return table


ENDINGS = pytest.mark.parametrize("ending", [(), (0.8,), (7,), (0.8, 7), (0.8, 1)])
PLACES = pytest.mark.parametrize("centre", [(60, 150), (160, 100), (250, 50), (48, 35)])


@ENDINGS
@PLACES
@pytest.mark.parametrize("counts", [(12, 12, 12), (6, 20, 9), (5, 5, 5)])
def test_yolo_polygons(tmp_path, ending, centre, counts):
    def outline(frame):
        angles = np.linspace(0, 2 * np.pi, counts[frame - 1], endpoint=False)
        return centre + 30 * np.c_[np.cos(angles), np.sin(angles)]

    table = write_yolo(tmp_path, lambda frame: [outline(frame) / SIZE], ending)
    assert table.field_names == ("masks",)
    assert table.fields_at(2)["masks"].sum() == pytest.approx(cv2.contourArea(outline(2).astype(np.float32)), rel=0.02)
    np.testing.assert_allclose(table.boxes[1], [*outline(2).min(axis=0), *outline(2).max(axis=0)], atol=0.01)


@ENDINGS
@PLACES
@pytest.mark.parametrize(("count", "size"), [(17, 3), (17, 2), (5, 3), (12, 2), (4, 3)])
def test_yolo_poses(tmp_path, ending, centre, count, size):
    random = np.random.default_rng(0)
    points = np.c_[centre + random.uniform(-0.5, 0.5, (count, 2)) * (30, 60), random.uniform(0.1, 0.99, count)]
    row = [*np.divide([centre, (30, 60)], SIZE).ravel(), *(points / (*SIZE, 1))[:, :size].ravel()]
    table = write_yolo(tmp_path, lambda _: [row], ending)
    assert table.field_names == ("keypoints",)
    np.testing.assert_allclose(table.fields_at(3)["keypoints"][0, :, :size], points[:, :size], atol=0.01)


@ENDINGS
def test_yolo_rotated_boxes_keep_their_angle_in_an_image_that_is_not_square(tmp_path, ending):
    oriented = np.array([[100, 80, 90, 12, 0.6], [20, 150, 30, 70, 2.0]])
    table = write_yolo(tmp_path, lambda _: corners_of(oriented) / SIZE, ending)
    np.testing.assert_allclose(table.fields_at(1)["oriented"], oriented, atol=0.01)
    assert read_boxes(tmp_path / "clip_1.txt").format == "yolo"
    assert read_boxes(tmp_path, "yolo-segment", image_size=SIZE).field_names == ("masks",)


def test_a_yolo_row_that_does_not_fit_is_named(tmp_path):
    (tmp_path / "a_1.txt").write_text("0 .1 .1 .3 .1 .3 .2 .1 .2\n" * 30 + "0 .1 .1 .3\n")
    with pytest.raises(tw.InputError, match="line 31: expected class, then x and y of four corners"):
        read_boxes(tmp_path)


def test_json_lines_keep_every_small_field(tmp_path):
    fields = {
        "oriented": [[20, 30, 40, 10, 2.5], [np.nan] * 5],
        "keypoints": [[[1, 2, 0.5], [np.nan, np.nan, 0]]] * 2,
        "depth": np.float32([0.1, np.inf]),
        "id": ['a "b"', None],
        "embeddings": np.eye(2),
    }
    with open_writer(tmp_path / "a.jsonl") as writer:
        writer.write(1, tw.Tracker().update([[0, 10, 40, 50, 0.9], [90, 10, 140, 50, 0.9]], fields=fields))
    first, second = map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())
    assert (first["id"], first["field_id"], first["depth"]) == (1, 'a "b"', 0.1) and "embeddings" not in first
    assert second["depth"] is second["oriented"] is second["field_id"] is None
    for name, values in read_boxes(tmp_path / "a.jsonl").fields_at(1).items():
        np.testing.assert_allclose(values, fields.pop(name))
    assert "oriented" not in fields and "keypoints" not in fields


def drawn(painter, tracks):
    return painter.draw(np.zeros((HEIGHT, WIDTH, 3), np.uint8), tracks, tracks.time)


def test_a_mask_and_keypoints_are_drawn_and_move_on_with_a_predicted_box():
    tracker, painter = tw.Tracker(), Painter()
    for x in range(40, 140, 10):
        fields = {"masks": [disc(x, 100)], "keypoints": [[[x, 130, 0.9], [x + 20, 130, 0.1]]]}
        image = drawn(painter, tracker.update([[x - 40, 60, x + 40, 140, 0.9]], fields=fields))
    assert image[110, x - 15].any() and not image[110, x + 25].any()
    assert tuple(image[130, x]) == id_colour(1) and not image[130, x + 20].any()
    image = drawn(painter, tracker.update(detect=False))
    assert image[110, x + 25].any() and not image[110, x - 15].any() and image[130, x + 10].any()


def test_a_rotated_box_is_drawn_instead_of_the_upright_one():
    tracks = tw.Tracker().update([[61, 61, 139, 139, 0.9]], fields={"oriented": [[100, 100, 100, 10, np.pi / 4]]})
    image = drawn(Painter(), tracks)
    assert image[124, 116].any() and not image[139, 61].any()


def test_fields_of_another_form_are_not_drawn():
    box = [[61, 61, 139, 139, 0.9]]
    tracks = tw.Tracker().update(box, fields={"masks": [3], "keypoints": [[1, 2]]})
    np.testing.assert_array_equal(drawn(Painter(), tracks), drawn(Painter(), tw.Tracker().update(box)))
