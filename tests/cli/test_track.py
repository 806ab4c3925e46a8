import json
import shlex
import shutil

import numpy as np
import pytest

import trackweave
from tests.running.detectors import command
from trackweave.io.boxes import read_boxes
from trackweave.io.sidecar import read_sidecar
from trackweave.io.video import Video
from trackweave.testing.scenes import make_scene

SCENE = make_scene(frames=12, size=(320, 180))


@pytest.fixture
def tank(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return SCENE.write(tmp_path / "set" / "tank", "video").relative_to(tmp_path)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_rows_go_to_stdout_and_progress_to_stderr(tank, capfd):
    assert command("track", tank / "det" / "det.txt") == 0
    out, err = capfd.readouterr()
    assert np.loadtxt(out.splitlines(), delimiter=",").shape == (48, 10)
    assert "12 frames" in err
    assert command("track", tank, "--format", "jsonl", "--quiet") == 0
    out, err = capfd.readouterr()
    assert (json.loads(out.splitlines()[0])["frame"], err) == (1, "")


@pytest.mark.parametrize("name", ["a.txt", "ä.csv", "a.jsonl", "a.zip"])
def test_the_suffix_chooses_the_format(tank, tmp_path, name):
    assert command("track", tank, "-r", "bytetrack", "-o", f"out/{name}") == 0
    assert names_in(tmp_path / "out") == [name, f"{name}.run.yaml"]
    assert set(read_boxes(f"out/{name}").ids) == {1, 2, 3, 4}


def test_a_folder_of_sequences_gives_a_folder_even_if_it_holds_one(tank, tmp_path):
    assert command("track", "set", "-o", "one", "--video", "videos") == 0
    assert names_in(tmp_path / "one") == ["tank.txt", "tank.txt.run.yaml"]
    assert Video.open(tmp_path / "videos" / "tank.mp4").length == 12
    shutil.copytree(tank, "set/pond")
    assert command("track", "set", "-o", "two", "--detections", "det/det.txt", "--format", "csv") == 0
    assert names_in(tmp_path / "two")[::2] == ["pond.csv", "tank.csv"]
    assert command("track", "set", "-o", "three", "--detections", "two") == 0
    assert read_sidecar(tmp_path / "three" / "pond.txt")["input"]["detections"] == "two/pond.csv"


def test_the_sidecar_is_enough_to_run_it_again(tank, tmp_path):
    options = ["-r", "ocsort", "--set", "lifecycle.birth_score=0.9", "--detect-every", 2, "--fps", 10]
    assert command("track", tank, *options, "-o", "first.txt") == 0
    record = read_sidecar(tmp_path / "first.txt")
    assert record["complete"]
    assert record["recipe"]["stages"]["lifecycle"]["birth_score"] == 0.9
    assert record["versions"]["trackweave"] == trackweave.__version__
    assert command(*shlex.split(record["command"])[1:], "-o", "again.txt") == 0
    assert (tmp_path / "again.txt").read_text() == (tmp_path / "first.txt").read_text() != ""
    assert read_sidecar(tmp_path / "again.txt")["input"] == record["input"]
    assert record["input"]["fingerprint"].startswith("sha256:")


@pytest.mark.parametrize(
    "arguments",
    [
        "set/tank -o set/tank/det/det.txt",
        "set/tank -o set/tank/gt/gt.txt",
        "set/tank -o set/tank/gt/kitti_label.txt",
        "set/tank -o set/tank/gmc.txt",
        "set/tank/det/det.txt -o set/tank/det",
        "set/tank/video.mp4 --detections set/tank/det/det.txt --video set/tank/../tank/video.mp4",
        "set/tank/video.mp4 --detections set/tank/det/det.txt -o set/tank/det/det.txt",
    ],
)
def test_no_output_overwrites_an_input(tank, capfd, arguments):
    (tank / "gt" / "kitti_label.txt").write_text("labels")
    before = {path: path.read_bytes() for path in tank.rglob("*.*")}
    assert command("track", *arguments.split()) == 1
    assert "would overwrite the input" in capfd.readouterr().err
    assert {path: path.read_bytes() for path in tank.rglob("*.*")} == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.mp4", "no such file"),
        ("set/tank -r bytetrak", "bytetrack"),
        ("set/tank --detections absent.txt", "no detections at"),
        ("set/tank --detections set/tank/det/det.txt --detector hub", "not both"),
        ("set/tank -o a.xlsx", "suffix"),
        ("set/tank -o a.mp4", "use --video"),
        ("set/tank -o set/tank/gmc.txt/a.txt", "gmc.txt is a file, not a folder"),
        ("set/tank --detections set/tank/det", "neither tank.txt"),
        ("set/tank --video a.gif", ".mp4"),
        ("set/tank --fps 0", "frame rate"),
        ("set/tank/det/det.txt --video a.mp4", "no pixels"),
        ("set/tank set/tank", "-o"),
        ("set/tank set/tank -o out --detections set/tank/det/det.txt", "2 sequences"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_no_file(tank, tmp_path, capfd, arguments, message):
    assert command("track", *arguments.split()) == 1
    assert message in capfd.readouterr().err
    assert names_in(tmp_path) == ["set"]
