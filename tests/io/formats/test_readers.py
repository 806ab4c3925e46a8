"""One scene in each format that we read."""

import json
import zipfile

import numpy as np
import pytest

from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.io.boxes import read_boxes
from trackweave.io.formats import cvat

BOXES = [[100, 100, 150, 200], [400, 100, 450, 200], [110, 100, 160, 200]]
NO_3D = "-1 -1 -1 -1000 -1000 -1000 -10"


def save(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def assert_is_the_scene(table, format, names=("car", "pedestrian", "car")):
    assert table.format == format
    assert (table.frames.tolist(), table.ids.tolist()) == ([1, 1, 10], [1, 2, 1])
    np.testing.assert_allclose(table.boxes, BOXES)
    assert tuple(table.class_names[number].lower() for number in table.classes) == names


@pytest.mark.parametrize(
    "text",
    [
        "frame,id,x1,y1,x2,y2,class\n1,1,100,100,150,200,car\n1,2,400,100,450,200,pedestrian\n10,1,110,100,160,200,Car",
        "label;H;W;Y;X;track_id;frame_idx\ncar;100;50;100;100;1.0;0\npedestrian;100;50;100;400;2;0\ncar;100;50;100;110;1;9",
        ",frame,tracker_id,cx,cy,w,h,class_id,class_name\n0,1,1,125,150,50,100,2,car\n"
        "1,1,2,425,150,50,100,0,pedestrian\n2,10,1,135,150,50,100,2,car",
    ],
)
def test_csv_columns_by_name(tmp_path, text):
    assert_is_the_scene(read_boxes(save(tmp_path / "a.csv", text)), "csv")


def test_csv_with_several_videos_and_ids_as_text(tmp_path):
    rows = ["video,frame,id,x,y,w,h", "a.mp4,1,fish,0,0,5,5", "b.mp4,1,dog,0,0,6,6", "a.mp4,2,fish,0,0,7,7"]
    path = save(tmp_path / "all.csv", "\n".join(rows))
    table = read_boxes(path, sequence="a")
    assert (table.lines.tolist(), table.ids.tolist()) == ([2, 4], [1, 1])
    with pytest.raises(InputError, match=r"2 videos \(a\.mp4, b\.mp4\)"):
        read_boxes(path)


def test_csv_warns_when_the_score_may_have_another_name(tmp_path):
    with pytest.warns(TrackweaveWarning, match="every score is 1. Not read: certainty"):
        read_boxes(save(tmp_path / "a.csv", "frame,x,y,w,h,certainty\n1,0,0,5,5,0.2"))


def test_csv_passes_endless_boxes_on_quietly(tmp_path, recwarn):
    assert np.isnan(read_boxes(save(tmp_path / "a.csv", "frame,cx,cy,w,h\n1,0,inf,5,inf")).boxes[0, 1])
    assert not recwarn


def test_kitti(tmp_path):
    rows = ["0 1 Car 0 1 -1 100 100 150 200", "0 2 pedestrian 2 0 -1 400 100 450 200", "9 1 Car 0 0 -1 110 100 160 200"]
    rows += ["10 -1 DontCare -1 -1 -10 0 0 9 9", "10 3 Person_sitting 0 0 -1 0 0 9 9"]
    table = read_boxes(save(tmp_path / "0001.txt", "".join(f"{row} {NO_3D}\n" for row in rows)))
    assert_is_the_scene(table.select(slice(3)), "kitti")
    assert (table.flags[3:].tolist(), table.classes[3:].tolist()) == ([False, True], [9, 6])
    assert (table.truncated[:2].tolist(), table.occluded[:2].tolist()) == ([0, 2], [1, 0])


def coco_video(frame_key="frame_index", id_key="track_id", first=0):
    images = [{"id": 70 + index, "video_id": 5, frame_key: first + index} for index in (9, 0)]
    boxes = [(70, 1, 3, 100), (70, 2, 1, 400), (79, 1, 3, 110)]
    return {
        "videos": [{"id": 5, "name": "val/street"}, {"id": 6, "name": "val/park"}],
        "images": [*images, {"id": 1, "video_id": 6, frame_key: first}],
        "categories": [{"id": 1, "name": "pedestrian"}, {"id": 3, "name": "car"}],
        "annotations": [
            {"image_id": image, id_key: track, "category_id": kind, "bbox": [left, 100, 50, 100]}
            for image, track, kind, left in boxes
        ],
    }


@pytest.mark.parametrize("dialect", [(), ("frame_id", "instance_id", 0), ("frame_id", "track_id", 1)])
def test_coco_video(tmp_path, dialect):
    path = save(tmp_path / "a.json", coco_video(*dialect))
    assert_is_the_scene(read_boxes(path, sequence="street"), "coco")
    assert len(read_boxes(path, sequence="park")) == 0
    with pytest.raises(InputError, match="2 videos"):
        read_boxes(path)


def test_coco_photos_are_frames_in_natural_order(tmp_path):
    images = [{"id": 1, "file_name": "10.jpg"}, {"id": 2, "file_name": "9.jpg"}]
    path = save(
        tmp_path / "a.json", {"images": images, "annotations": [{"image_id": 1, "bbox": [0, 0, 5, 5], "iscrowd": 1}]}
    )
    table = read_boxes(path)
    assert (table.frames.tolist(), table.flags.tolist()) == ([2], [False])
    assert table.image_names == {1: "9.jpg", 2: "10.jpg"}
    assert read_boxes(path, image_names={6: "8.jpg", 7: "9.jpg", 8: "10.jpg"}).frames.tolist() == [8]


def test_coco_results(tmp_path):
    path = save(tmp_path / "a.json", [entry | {"score": 0.5} for entry in coco_video()["annotations"]])
    assert read_boxes(path).frames.tolist() == [70, 70, 79]
    table = read_boxes(path, image_ids={1: 70, 10: 79}, class_names={1: "pedestrian", 3: "car"})
    assert_is_the_scene(table, "coco")
    assert table.scores.tolist() == [0.5] * 3


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", "{", "not valid JSON"),
        ("a.json", "[" * 100_000, "not valid JSON"),
        ("a.json", {"annotations": []}, "the key 'images' is missing"),
        ("a.json", {"images": [], "annotations": [{"image_id": 4}]}, "annotation 1: no image has the id 4"),
        ("a.json", [{"image_id": 1, "bbox": [1, 2, 3]}], "annotation 1: a value has the wrong form"),
        ("a.json", [{"image_id": 1, "bbox": [1, 2, 3, None]}], "annotation 1: a value has the wrong form"),
        ("a.jsonl", '\n{"frame": 1}', "line 2: expected a JSON object"),
        ("a.zip", "PK", "cannot be read as a zip file"),
    ],
    ids=range(8),
)
def test_damaged_files_are_named(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_boxes(save(tmp_path / name, content))


def yolo_folder(folder, tails=("0.9 1", "0.8 2", "0.7 1"), names=("clip_1", "clip_10")):
    save(folder / "classes.txt", "pedestrian\ncar\n")
    save(folder / f"{names[0]}.txt", f"1 0.125 0.3 0.05 0.2 {tails[0]}\n\n0 0.425 0.3 0.05 0.2 {tails[1]}\n")
    save(folder / f"{names[1]}.txt", f"1 0.135 0.3 0.05 0.2 {tails[2]}")
    return folder


@pytest.mark.parametrize("names", [("clip_1", "clip_10"), ("frame_000000", "frame_000009")])
@pytest.mark.parametrize("tails", [("0.9 1", "0.8 2", "0.7 1"), ("1", "2", "1")])
def test_yolo_frames(tmp_path, tails, names):
    assert_is_the_scene(read_boxes(yolo_folder(tmp_path, tails, names), image_size=(1000, 500)), "yolo")


def test_yolo_files_named_after_images(tmp_path):
    folder = yolo_folder(tmp_path, ("0.9", "0.8", "1"), names=("dawn", "dusk"))
    table = read_boxes(folder, image_names={1: "dawn.jpg", 2: "noon.jpg", 3: "dusk.jpg"})
    assert (table.frames.tolist(), table.ids.tolist(), table.scores.tolist()) == ([1, 1, 3], [-1] * 3, [0.9, 0.8, 1])
    np.testing.assert_allclose(read_boxes(folder / "dusk.txt").boxes, [[0.11, 0.2, 0.16, 0.4]])
    with pytest.raises(InputError, match=r"dawn\.txt is named after neither"):
        read_boxes(folder)


def test_unclear_yolo_is_refused(tmp_path):
    with pytest.raises(InputError, match="several videos"):
        read_boxes(yolo_folder(tmp_path / "mixed", names=("a_1", "b_1")))
    with pytest.raises(InputError, match="neither scores"):
        read_boxes(yolo_folder(tmp_path / "sixth", ("0.5", "3", "1")))
    with pytest.raises(InputError, match=r"line 1: .*pixels"):
        read_boxes(save(tmp_path / "pixels.txt", "0 125 150 50 100"), "yolo")


def cvat_export(path, boxes="1,1,100,100,50,100,1,2,1.0\n1,2,400,100,50,100,1,1,1.0\n10,1,110,100,50,100,1,2,0.5\n"):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("gt/gt.txt", boxes)
        archive.writestr("gt/labels.txt", "pedestrian\ncar")
    return path


def test_cvat_zipped_or_not(tmp_path):
    assert_is_the_scene(read_boxes(cvat_export(tmp_path / "task.zip")), "cvat")
    with zipfile.ZipFile(tmp_path / "task.zip") as archive:
        archive.extractall(tmp_path)
    assert_is_the_scene(read_boxes(tmp_path / "gt" / "gt.txt"), "mot")


def test_bad_cvat_zips(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"task\.zip: gt/gt\.txt, line 1: column 3"):
        read_boxes(cvat_export(tmp_path / "task.zip", "1,1,x,100,50,100,1,2,1"))
    shortened = cvat_export(tmp_path / "short.zip")
    shortened.write_bytes(shortened.read_bytes().replace(b"pedestrian", b"p"))
    with pytest.raises(InputError, match="cannot be read as a zip file"):
        read_boxes(shortened)
    monkeypatch.setattr(cvat, "MAX_UNPACKED_BYTES", 50)
    with pytest.raises(InputError, match="more than the limit"):
        read_boxes(cvat_export(tmp_path / "task.zip"))
