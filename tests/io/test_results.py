import csv
import io
import json
import zipfile

import numpy as np
import pytest

import trackweave
from trackweave.core.errors import InputError
from trackweave.core.runtime.registry import registry
from trackweave.io.boxes import read_boxes
from trackweave.io.results import ResultWriter, find_writer, open_writer

TRACKS = {
    2: [[100.5, -0.25, 150, 200, 1, 0.9, 2, 0], [0.125, 0.25, 0.250001, 0.5, 1000, 0.999967, 0, -1]],
    3: [],
    5: [[104, 101, 154, 201, 1, 1, 2, 3]],
}
NAMES = {0: "person", 2: "traffic light"}
FILES = ["r.txt", "r.csv", "r.jsonl", "r.kitti.txt", "r.zip"]


def write(path, tracks=TRACKS, names=NAMES):
    with open_writer(path, class_names=names) as writer:
        for frame, rows in tracks.items():
            writer.write(frame, rows)
    return path


@pytest.mark.parametrize(
    ("name", "first_lines"),
    [
        ("r.txt", "2,1,100.5,-0.25,49.5,200.25,0.9,-1,2,-1\n"),
        (
            "r.csv",
            "frame,id,x1,y1,x2,y2,score,class,class_name,detection_index,time\n"
            "2,1,100.5,-0.25,150,200,0.9,2,traffic light,0,\n",
        ),
        (
            "r.kitti.txt",
            "1 1 traffic_light -1 -1 -10 100.5 -0.25 150 200 -1 -1 -1 -1000 -1000 -1000 -10 0.9\n1 1000 Pedestrian ",
        ),
    ],
)
def test_text(tmp_path, name, first_lines):
    assert write(tmp_path / name).read_text().startswith(first_lines)


def test_json_lines(tmp_path):
    boxes = [json.loads(line) for line in write(tmp_path / "r.jsonl", names={}).read_text().splitlines()]
    corners = {"x1": 104, "y1": 101, "x2": 154, "y2": 201}
    assert boxes[2] == {
        "frame": 5,
        "id": 1,
        **corners,
        "score": 1,
        "class": 2,
        "class_name": None,
        "detection_index": 3,
        "time": None,
    }


def test_tracks_bring_their_time(tmp_path):
    tracker, box = trackweave.Tracker("sort", fps=10), [[0, 0, 10, 20, 0.9]]
    frames = {number: tracker.update(box, timestamp=time) for number, time in ((1, 50.0), (2, 50.1), (9, 50.8))}
    rows = csv.DictReader(write(tmp_path / "r.csv", frames).read_text().splitlines())
    assert [row["time"] for row in rows] == ["0", "0.1", "0.8"]
    lines = write(tmp_path / "r.jsonl", frames).read_text().splitlines()
    assert [json.loads(line)["time"] for line in lines] == [0, 0.1, 0.8]


def test_cvat_numbers_classes_by_their_line_of_labels(tmp_path):
    with zipfile.ZipFile(write(tmp_path / "r.zip")) as archive:
        assert archive.read("gt/labels.txt") == b"person\ntraffic light\n"
        assert archive.read("gt/gt.txt").splitlines()[::2] == [
            b"2,1,100.5,-0.25,49.5,200.25,1,2,1",
            b"5,1,104,101,50,100,1,2,1",
        ]


@pytest.mark.parametrize("name", FILES)
def test_results_read_back(tmp_path, name):
    table, rows = read_boxes(write(tmp_path / name)), np.array(TRACKS[2] + TRACKS[5])
    assert (table.frames.tolist(), table.ids.tolist()) == ([2, 2, 5], [1, 1000, 1])
    np.testing.assert_allclose(table.boxes, rows[:, :4], rtol=0, atol=1e-12)
    assert table.scores.tolist() == ([1, 1, 1] if name == "r.zip" else rows[:, 5].tolist())
    assert table.classes[0] == table.classes[2] != table.classes[1]


@pytest.mark.parametrize("name", FILES)
def test_an_empty_result_reads_back(tmp_path, name):
    assert len(read_boxes(write(tmp_path / name, {}))) == 0


@pytest.mark.parametrize("name", ["=1+1", "@SUM(A1)", "-x", 'a "b", c; d', "café", "# 1"])
def test_class_names_stay_text_in_csv(tmp_path, name):
    path = write(tmp_path / "r.csv", names={2: name})
    cell = next(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))["class_name"]
    assert cell == ("'" + name if name[0] in "=@-" else name)
    assert read_boxes(path).class_names == {2: name}


def test_a_long_run_reaches_the_stream_in_whole_lines_and_unchanged():
    stream, rows = io.BytesIO(), np.ones((1000, 8))
    writer = find_writer(format="mot")(stream)
    for frame in range(1, 21):
        rows[:, 4] = frame
        writer.write(frame, rows)
    assert stream.getvalue().count(b"\n") > 10_000
    assert stream.getvalue().endswith(b"\n")
    writer.close()
    assert [line.split(b",")[1] for line in stream.getvalue().splitlines()[::1000]] == [b"%d" % n for n in range(1, 21)]


def test_a_registered_writer_is_found_by_suffix(tmp_path):
    @trackweave.register("ids", kind="writer")
    class IdWriter(ResultWriter):
        def encode(self, frames, rows):
            return "".join(f"{track:.0f}\n" for track in rows[:, 4]).encode()

    try:
        assert write(tmp_path / "r.ids").read_text() == "1\n1000\n1\n"
    finally:
        registry().remove("writer", "ids")
    with pytest.raises(InputError, match=r"no result format has the suffix '\.ids'"):
        find_writer("r.ids")
