"""What CVAT, Label Studio and BDD100K write, as labels, as results and as detections."""

import json
import zipfile

import numpy as np
import pytest

import trackweave
from tests.cli.test_eval import evaluate, refusal
from tests.io.footage import write_video
from tests.running.detectors import command
from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.io.boxes import read_boxes, read_videos

# In a 1000×500 picture, a 50×100 car moves 10 px a frame through frames 1 to 5.
CAR = [[100 + 10 * step, 100, 150 + 10 * step, 200] for step in range(5)]


def cvat_box(frame, left, keyframe=1, outside=0, more=""):
    corners = f'xtl="{left}.00" ytl="100.00" xbr="{left + 50}.00" ybr="200.00"'
    return f'<box frame="{frame}" keyframe="{keyframe}" outside="{outside}" occluded="0" {corners} {more}>\n</box>'


def cvat(boxes, start=0, stop=9, step=""):
    return f"""<?xml version="1.0" encoding="utf-8"?>
<annotations><version>1.1</version><meta><task><id>3</id><name>My task</name><mode>interpolation</mode>
<start_frame>{start}</start_frame><stop_frame>{stop}</stop_frame><frame_filter>{step}</frame_filter>
<labels><label><name>person</name><attributes><attribute><name>pose</name></attribute></attributes></label>
<label><name>car</name></label></labels>
<original_size><width>1000</width><height>500</height></original_size><source>street.mp4</source></task></meta>
<track id="0" label="car" source="manual">{"".join(boxes)}</track></annotations>"""


def key(frame, x, enabled=True, **more):
    return {"frame": frame, "enabled": enabled, "rotation": 0, "x": x, "y": 20, "width": 5, "height": 20} | more


def task(keys, video="/data/upload/1/0a1b2c3d-street.mp4", made="annotations"):
    value = {"framesCount": 8, "duration": 0.3, "sequence": keys, "labels": ["car"]}
    result = {"id": "Xy1", "from_name": "box", "to_name": "video", "type": "videorectangle", "value": value}
    return {"id": 1, "annotations": [], made: [{"result": [result]}], "data": {"video": video}}


def bdd(video="street", index="frameIndex"):
    def label(box):
        return {"id": "00089537", "category": "car", "box2d": dict(zip(("x1", "y1", "x2", "y2"), box, strict=True))}

    frames = [{"name": f"{video}-{n + 1:07d}.jpg", "videoName": video, index: n} for n in range(6)]
    return [frame | {"labels": [label(box)]} for frame, box in zip(frames, CAR, strict=False)] + frames[5:]


KEYS = [key(1, 10), key(5, 14, enabled=False)]
FILES = {
    "export.xml": cvat([*(cvat_box(n, 100 + 10 * n, int(n in (0, 4))) for n in range(5)), cvat_box(5, 140, 1, 1)]),
    "keys.xml": cvat([cvat_box(0, 100), cvat_box(5, 150, outside=1)]),
    "studio.json": [task(KEYS)],
    "predicted.json": [task(KEYS, "/data/local-files/?d=clips%2Fstreet.mp4", "predictions")],
    "min.json": [{"video": "s3://clips/street.mp4", "box": [{"framesCount": 8, "sequence": KEYS, "labels": ["car"]}]}],
    "bdd.json": bdd(),
    "old.json": bdd(index="index"),
    "scalabel.json": {"frames": bdd(), "config": None},
}


def save(path, content):
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


@pytest.mark.parametrize("name", FILES)
def test_as_labels_results_and_detections(tmp_path, capsys, name):
    path = save(tmp_path / name, FILES[name])
    table = read_boxes(path, sequence="street", image_size=(1000, 500))
    assert (table.frames.tolist(), len(set(table.ids))) == ([1, 2, 3, 4, 5], 1)
    assert {table.class_names[number] for number in table.classes} == {"car"}
    np.testing.assert_allclose(table.boxes, CAR)

    rows = "".join(f"{frame},7,{box[0]},100,50,100,0.9,-1,-1,-1\n" for frame, box in enumerate(CAR, 1))
    plain = save(tmp_path / "plain.txt", rows)
    assert evaluate(capsys, plain, path, "--image-size", "1000x500")["combined"]["HOTA"] == 100
    named = save(tmp_path / "named.csv", "frame,id,x,y,w,h,score,class\n" + rows.replace("-1,-1,-1", "car"))
    assert evaluate(capsys, path, named, "--image-size", "1000x500")["combined"]["HOTA"] == 100
    assert [list(tracks.ids) for _, tracks in trackweave.track(path, "bytetrack")] == [[1]] * 5
    with pytest.raises(InputError, match=r"'street(\.mp4)?', not of 'park'"):
        read_boxes(path, sequence="park")


def test_cvat_zips_its_xml(tmp_path):
    with zipfile.ZipFile(tmp_path / "task.zip", "w") as archive:
        archive.writestr("annotations.xml", FILES["export.xml"])
    assert read_boxes(tmp_path / "task.zip").boxes.tolist() == CAR


def test_a_cvat_track_hides_returns_and_stays_to_the_end(tmp_path):
    boxes = [cvat_box(0, 100), cvat_box(2, 120, outside=1), cvat_box(7, 300, more='rotation="90.00"')]
    table = read_boxes(save(tmp_path / "a.xml", cvat(boxes)))
    assert table.frames.tolist() == [1, 2, 8, 9, 10]
    np.testing.assert_allclose(table.boxes[-1], [275, 125, 375, 175])


def test_frames_that_a_cvat_task_never_showed_are_not_scored(tmp_path, capsys):
    truth = save(tmp_path / "a.xml", cvat([cvat_box(2, 120), cvat_box(6, 160)], start=2, stop=6, step="step=2"))
    result = save(tmp_path / "b.txt", "".join(f"{n + 1},1,{100 + 10 * n},100,50,100,0.9\n" for n in range(12)))
    figures = evaluate(capsys, truth, result)["combined"]
    assert (figures["TP"], figures["FP"], figures["HOTA"]) == (3, 0, 100)


def test_cvat_for_images(tmp_path):
    box = '<box label="car" xtl="1" ytl="2" xbr="3" ybr="4"><attribute name="track_id">5</attribute></box>'
    text = f'<annotations><image id="0" name="x/dusk.jpg">{box}<polygon points="1,2"/></image></annotations>'
    with pytest.warns(TrackweaveWarning, match="not: polygon"):
        table = read_boxes(save(tmp_path / "a.xml", text), image_names={1: "dawn.jpg", 2: "dusk.jpg"})
    assert (table.frames.tolist(), table.ids.tolist(), table.boxes.tolist()) == ([2], [5], [[1, 2, 3, 4]])


def test_a_label_studio_region_hides_returns_and_stays_to_the_end(tmp_path):
    path = save(tmp_path / "a.json", [task([key(1, 10), key(2, 11, False), key(6, 30, rotation=90)])])
    table = read_boxes(path, image_size=(1000, 500))
    assert table.frames.tolist() == [1, 2, 6, 7, 8]
    np.testing.assert_allclose(table.boxes[-1], [200, 100, 300, 150])  # turned about its top left corner


def test_label_studios_fractions_take_their_size_from_the_video(tmp_path, capsys):
    labels, video = save(tmp_path / "a.json", [task(KEYS)]), write_video(tmp_path / "street.mp4")
    result = tmp_path / "tracks.csv"
    assert command("track", video, "--detections", labels, "-r", "bytetrack", "-o", result) == 0
    assert evaluate(capsys, labels, result)["combined"]["IDF1"] == 100
    assert trackweave.compare(video, "bytetrack", truth=labels, detections=labels).rows[0].figures["IDF1"] == 100
    (tmp_path / "tracks.csv.run.yaml").unlink()
    assert "--image-size" in refusal(capsys, labels, result)


def test_a_file_of_several_videos_is_a_data_set(tmp_path, capsys):
    crowd = {"id": "c", "category": "car", "attributes": {"crowd": True}}
    labels, tracks = bdd("street") + bdd("park"), bdd("park")[:3] + bdd("street")
    labels[0]["labels"].append(crowd | {"box2d": {"x1": 500, "y1": 0, "x2": 900, "y2": 400}})
    tracks[3]["labels"].append({"id": "9", "category": "car", "box2d": {"x1": 600, "y1": 9, "x2": 650, "y2": 50}})
    report = evaluate(capsys, save(tmp_path / "labels.json", labels), save(tmp_path / "tracks.json", tracks))
    assert report["protocol"] == "bdd100k"
    assert {name: figures["MOTA"] for name, figures in report["sequences"].items()} == {"street": 100, "park": 60}
    unlabelled = {"data": {"video": "c.mp4"}, "annotations": []}
    path = save(tmp_path / "studio.json", [task(KEYS, "a.mp4"), unlabelled, task(KEYS, "b.mp4")])
    assert [table.video for table in read_videos(path)] == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xml", "<annotations>", "not valid XML"),
        ("a.xml", "<annotation><object/></annotation>", "starts with <annotation>"),
        ("a.xml", cvat(['<box frame="0"/>']), "<track> 1: the key 'xtl' is missing"),
        ("a.xml", cvat([cvat_box(0, 1)], stop=99_000_000), "more than the limit"),
        ("a.json", [task([key(1, "left")])], "task 1, region 1: a value has the wrong form"),
        ("a.json", [task([key(1, 1, rotation=5)])], "needs the video's size"),
        ("a.json", [task(KEYS) | {"annotations": task(KEYS)["annotations"] * 2}], "2 annotations"),
        ("a.json", [task(KEYS)] * 2, "labelled twice"),
        ("a.json", [{"videoName": "a", "labels": [{"box2d": {"x1": 1}}]}], "entry 1: the key 'y1' is missing"),
    ],
    ids=range(9),
)
def test_unclear_files_are_refused(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_boxes(save(tmp_path / name, content))
