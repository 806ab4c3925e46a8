import json

import pytest

from tests.running.detectors import command
from trackweave.io.sidecar import write_sidecar


def save(path, frames, tail="1,1,1", track=lambda frame: 1):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{frame},{track(frame)},{100 + 30 * frame},100,50,100,{tail}\n" for frame in frames))
    return path


def evaluate(capsys, *arguments):
    capsys.readouterr()
    assert command("eval", *arguments, "--json") == 0
    return json.loads(capsys.readouterr().out)


def refusal(capsys, *arguments):
    assert command("eval", *arguments) == 1
    return capsys.readouterr().err


@pytest.mark.parametrize("tail", ["1,19,1", "0.9,19,-1,-1", "0.9,-1,19,-1"])
def test_two_bare_identical_files(tmp_path, capsys, tail):
    files = [save(tmp_path / name, range(372, 381), tail) for name in ("labels.txt", "tracks.txt")]
    assert command("eval", *files) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "Protocol: plain"
    assert lines[-1].split() == ["combined", *["100.00"] * 5, "0", "0", "0"]


def test_a_repeated_id_names_its_line(tmp_path, capsys):
    message = refusal(capsys, save(tmp_path / "a.txt", [1, 2]), save(tmp_path / "b.txt", [1, 2, 2]))
    assert "b.txt, line 3: id 1 is in this frame already, on line 2" in message


def test_folders(tmp_path, capsys):
    for name in "north", "south":
        save(tmp_path / "truth" / name / "gt" / "gt.txt", range(1, 6))
    save(tmp_path / "out" / "north.txt", range(1, 6))
    (tmp_path / "out" / "about.txt").write_text("Our second try.")
    save(tmp_path / "out" / "south.partial.txt", [1])
    assert "no result for south" in refusal(capsys, tmp_path / "truth", tmp_path / "out")
    assert "must be a folder" in refusal(capsys, tmp_path / "truth", tmp_path / "out" / "north.txt")
    assert list(evaluate(capsys, tmp_path / "truth" / "north", tmp_path / "out")["sequences"]) == ["north"]

    save(tmp_path / "out" / "south.txt", range(1, 6), track=lambda frame: 1 + (frame > 2))
    report = evaluate(capsys, tmp_path / "truth", tmp_path / "out", "--switches")
    assert report["protocol"] == "mot17"
    assert {key: report["combined"][key] for key in ("MOTA", "IDF1", "IDSW", "FP", "FN")} == pytest.approx(
        {"MOTA": 90, "IDF1": 80, "IDSW": 1, "FP": 0, "FN": 0}
    )
    assert report["sequences"]["south"]["HOTA"] == pytest.approx(72.111, abs=1e-3)
    assert [switch["frame"] for switch in report["switches"]["south"]] == [3]


def test_truth_that_counts_from_0(tmp_path, capsys):
    truth = save(tmp_path / "truth.txt", range(5))
    assert evaluate(capsys, truth, truth)["combined"]["HOTA"] == 100
    late = save(tmp_path / "late.txt", range(1, 5))
    assert "--first-frame" in refusal(capsys, truth, late)
    assert evaluate(capsys, truth, late, "--first-frame", 0)["combined"]["MOTA"] == 80


def test_the_record_of_a_run_names_its_classes(tmp_path, capsys):
    (tmp_path / "truth.csv").write_text("frame,id,x,y,w,h,class\n1,1,130,100,50,100,dog\n1,2,0,0,9,9,cat\n")
    result = save(tmp_path / "tracks.txt", [1], "0.9,-1,16,-1")
    write_sidecar(result, {"complete": False, "class_names": {16: "dog"}}, recipe={"name": "test"})
    with pytest.warns(UserWarning, match="did not finish"):
        classes = evaluate(capsys, tmp_path / "truth.csv", result)["classes"]
    assert {name: figures["HOTA"] for name, figures in classes.items()} == {"cat": 0, "dog": 100}


def test_coco_videos_against_a_flat_list(tmp_path, capsys):
    images = [
        {"id": 10 * video + index, "video_id": video, "frame_index": index} for video in (1, 2) for index in (0, 1)
    ]
    boxes = [{"image_id": image["id"], "track_id": 1, "category_id": 4, "bbox": [0, 0, 9, 9]} for image in images]
    (tmp_path / "truth.json").write_text(json.dumps({"images": images, "annotations": boxes}))
    (tmp_path / "tracks.json").write_text(json.dumps(boxes[:3]))
    report = evaluate(capsys, tmp_path / "truth.json", tmp_path / "tracks.json")
    assert {name: figures["MOTA"] for name, figures in report["sequences"].items()} == {"1": 100, "2": 50}


@pytest.mark.parametrize(
    ("name", "protocol", "label"), [("KITTI-dev", "kitti", "Car"), ("BDD100K-sample", "plain", "car")]
)
def test_tracked_data_sets_are_scored_by_class_in_every_format(data, tmp_path, capsys, name, protocol, label):
    scores = []
    for format in "mot", "csv", "jsonl", "kitti", "cvat":
        arguments = data / "boxes" / name, "-r", "bytetrack", "--max-frames", 60, "--format", format, "-q"
        assert command("track", *arguments, "-o", tmp_path / format) == 0
        report = evaluate(capsys, data / "boxes" / name, tmp_path / format)
        assert report["protocol"] == protocol
        scores.append(report["classes"][label]["HOTA"])
    assert scores[0] > 10
    assert scores == pytest.approx([scores[0]] * 5)


def test_across_cameras_an_id_must_hold_in_every_camera(tmp_path, capsys):
    for camera, frames in (("door", range(1, 7)), ("yard", range(1, 5))):
        save(tmp_path / "scene" / camera / "gt" / "gt.txt", frames)
        save(tmp_path / "linked" / f"{camera}.txt", frames, track=lambda _: 7)
        save(tmp_path / "apart" / f"{camera}.txt", frames, track=lambda _, own=frames.stop: own)
    (tmp_path / "linked" / "door.homography.txt").write_text("1 0 0\n0 1 0\n0 0 1\n")
    assert evaluate(capsys, tmp_path / "scene", tmp_path / "linked", "--across-cameras")["combined"]["IDF1"] == 100
    apart = evaluate(capsys, tmp_path / "scene", tmp_path / "apart", "--across-cameras")
    assert (apart["combined"]["IDF1"], apart["combined"]["IDSW"], apart["within_cameras"]["IDF1"]) == (60, 1, 100)
    assert "a sequence for each" in refusal(capsys, tmp_path / "scene" / "door", tmp_path / "apart", "--across-cameras")


def test_across_cameras_classes_go_by_their_names(tmp_path, capsys):
    header = "frame,id,x1,y1,x2,y2,class_name\n"
    for folder in ("truth", "result"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "door.csv").write_text(header + "1,1,0,0,9,9,dog\n")
        (tmp_path / folder / "yard.csv").write_text(header + "1,1,0,0,9,9,dog\n1,2,20,0,29,9,cat\n")
    report = evaluate(capsys, tmp_path / "truth", tmp_path / "result", "--across-cameras")
    assert {name: figures["IDTP"] for name, figures in report["classes"].items()} == {"dog": 2, "cat": 1}
