"""Counts, events, times and merged results, from the command line and from `trackweave.track`."""

import json
import time
from datetime import datetime

import cv2
import numpy as np
import pandas
import pytest

import trackweave
from tests.io.servers import HttpCamera
from tests.running.detectors import Pixels, command, installed
from trackweave.io.boxes import read_videos
from trackweave.io.drawing import SHAPE_COLOUR
from trackweave.io.frames import SourceFrame
from trackweave.io.sidecar import read_sidecar
from trackweave.running.provenance import LiveTiming
from trackweave.testing import make_scene

PLACES = "--line", "door=200,0,200,400", "--zone", "till=150,0,250,0,250,400,150,400"
LINES = {"door": [[200, 0], [200, 400]]}


@pytest.fixture(autouse=True)
def walks(tmp_path, monkeypatch):
    """In a.csv a person walks to the right, and in b.csv a dog to the left."""
    monkeypatch.chdir(tmp_path)
    for name, label, xs in (("a", "person", range(100, 300, 5)), ("b", "dog", range(300, 100, -5))):
        rows = [f"{frame},{x - 20},50,{x + 20},150,0.9,{label}" for frame, x in enumerate(xs, 1)]
        (tmp_path / f"{name}.csv").write_text("\n".join(["frame,x1,y1,x2,y2,score,class", *rows]))


def events_in(path):
    return pandas.read_json(path, lines=True)


@pytest.mark.parametrize("recipe", ["default", "offline"])
def test_a_run_ends_with_its_events_and_a_summary(capfd, recipe):
    assert command("track", "a.csv", "-r", recipe, *PLACES, "--fps=10", "--events=e.jsonl", "-o", "r.csv", "-q") == 0
    events = events_in("e.jsonl").set_index("kind")
    assert list(events.index) == ["started", "entered", "crossed", "left", "ended"]
    np.testing.assert_allclose(events["time"], (events["frame"] - 1) / 10)
    assert set(events["class"]) == {0} and set(events["class_name"]) == {"person"}
    assert events.loc["crossed", ["stage", "direction"]].tolist() == ["door", "in"]
    assert events.loc["left", "seconds"] == pytest.approx(2, abs=0.11)
    assert "a:\n  door: in 1, out 0\n    person: in 1, out 0\n" in capfd.readouterr().err


def test_several_sequences_merge_into_one_file(tmp_path):
    tables = {}
    for name, read in {"r.csv": pandas.read_csv, "r.parquet": pandas.read_parquet, "r.jsonl": events_in}.items():
        assert command("track", "a.csv", "b.csv", *PLACES, "--speed", "-o", name, "--events", "e.jsonl") == 0
        tables[name] = read(name)
        assert [(one.video, len(one)) for one in read_videos(tmp_path / name)] == [("a", 40), ("b", 40)]
    whole = trackweave.track(["a.csv", "b.csv"], speed=True).to_pandas()
    assert list(whole)[-4:] == ["detection_index", "time", "sequence", "speed"]
    assert whole.groupby("sequence")["class_name"].first().to_dict() == {"a": "person", "b": "dog"}
    for table in tables.values():
        pandas.testing.assert_frame_equal(table, whole, check_dtype=False, check_like=True, atol=1e-5)
    crossings = events_in("e.jsonl").query("kind == 'crossed'")
    assert crossings[["sequence", "direction"]].values.tolist() == [["a", "in"], ["b", "out"]]
    assert read_sidecar(tmp_path / "r.csv")["sequences"]["b"]["summary"]["door"]["out"] == 1


def test_workers_write_events_for_each_sequence(tmp_path, capfd):
    assert command("track", "a.csv", "b.csv", *PLACES, "--events", "out", "-j", "2") == 0
    assert "crossed" in set(events_in("out/b-events.jsonl")["kind"])
    assert "door: in 0, out 1" in capfd.readouterr().err


def test_python_has_the_summary_and_an_empty_run_has_columns():
    run = trackweave.track("a.csv", lines=LINES)
    assert next(run)[0].number == 1 and run.summary["door"]["in"] == 0
    assert len(run.to_pandas()) == 39 and run.summary["door"]["in"] == 1
    assert list(run.to_pandas())[:2] == ["frame", "id"]


def test_a_live_run_knows_its_time_and_is_counted_when_it_is_stopped(tmp_path, capfd):
    class Stop(trackweave.Analysis):
        def analyse(self, frame, tracks):
            if len(tracks) and "entered" in (tmp_path / "e.jsonl").read_text():  # written while the run goes on
                raise KeyboardInterrupt

    before = time.time()
    with HttpCamera() as camera, installed(Pixels), installed(Stop):
        options = (
            "--detector=pixels",
            "--set=stop=stop",
            "--max-frames=200",
            "--zone=all=0,0,99,99",
            "--events=e.jsonl",
            "-o",
            "r.csv",
        )
        assert command("track", f"{camera.url}/live", *options) == 130
    events = [json.loads(line) for line in (tmp_path / "e.jsonl").read_text().splitlines()]
    assert [event["kind"] for event in events[::2]] == ["started", "entered", "ended", "left"]
    record = read_sidecar(tmp_path / "r.csv")
    for moment in (record["input"]["started"], events[0]["wall_time"]):
        assert before - 10 < datetime.fromisoformat(moment).timestamp() < time.time()
    assert record["summary"]["all"]["left"] == 2 and "all: entered 2, left 2" in capfd.readouterr().err


def test_a_streams_rate_is_measured_despite_dropped_frames_and_a_break():
    timing = LiveTiming()
    for number in (1, 2, 5, 6, 20, 21, 22, 30):
        seconds = (number - 1) / 7 + 60 * (number > 21)
        timing.note(SourceFrame(number, seconds, wall_time=1e9 + seconds + 3 * (number == 1)))
    assert timing.facts()["fps"] == 7
    assert datetime.fromisoformat(timing.facts()["started"]).timestamp() == 1e9


def test_lines_are_drawn_on_the_video_and_on_the_grid(tmp_path):
    make_scene("easy", frames=3, size=(320, 180)).write(tmp_path / "tank", "video")
    assert command("track", "tank", "--line=100,0,100,180", "--video=v.mp4") == 0
    assert command("grid", "tank", "--line=100,0,100,180", "--frame=2") == 0
    for image in (cv2.VideoCapture("v.mp4").read()[1], cv2.imread("grid.png")):
        np.testing.assert_allclose(image[160, 100], SHAPE_COLOUR, atol=70)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--line", "door=1,2,3"], "door.points"),
        (["--line", "door=0,0,9,9", "--zone", "Door=0,0,9,9"], "cannot be called 'door'"),
        (["-r", "bytetrack", "--line", "lifecycle=0,0,9,9"], "cannot be called 'lifecycle'"),
        (["--ground", "1,2,3,4"], "sides in metres"),
        (["--events", "e.csv"], "JSON Lines"),
        (["--events", "r.jsonl", "-o", "r.jsonl"], "two outputs"),
        (["b.csv", "-o", "all.txt"], "merge them in a .csv"),
        (["b.csv", "-o", "all.csv", "-j", "2"], "cannot share"),
    ],
)
def test_mistakes_are_named(tmp_path, capfd, options, message):
    assert command("track", "a.csv", *options) == 1
    assert message in capfd.readouterr().err
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(("points", "message"), [("0.5,0,0.5,1", "fractions"), ("900,0,900,100", "320×180")])
def test_points_in_the_wrong_unit_get_a_warning(tmp_path, points, message):
    make_scene("easy", frames=2, size=(320, 180)).write(tmp_path / "tank")
    with pytest.warns(trackweave.TrackweaveWarning, match=message):
        list(trackweave.track("tank", lines={"door": points}))
