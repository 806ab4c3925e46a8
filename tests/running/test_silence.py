"""A run gives what its detections support, to the last frame, or says why not."""

import warnings
from pathlib import Path

import numpy as np
import pytest

import trackweave as tw
from tests.running.detectors import Pixels, command, installed
from trackweave.io.boxes import read_boxes
from trackweave.testing import make_scene

BOX = [100, 100, 150, 200, 0.9]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(frames, speed=1, score=0.9):
    lines = (f"{frame},{100 + speed * frame},100,{150 + speed * frame},200,{score},0\n" for frame in frames)
    Path("boxes.csv").write_text("frame,x1,y1,x2,y2,score,class\n" + "".join(lines))
    return "boxes.csv"


@pytest.mark.parametrize("recipe", ["default", "bytetrack", "sort", "offline"])
@pytest.mark.parametrize("options", [[], ["--detect-every", 5]])
def test_detections_on_every_fifth_frame_give_one_track(recipe, options):
    assert command("track", write(range(5, 61, 5)), "-r", recipe, "-o", "out.txt", *options) == 0
    result = read_boxes("out.txt")
    assert set(result.ids) == {1} and set(result.frames) >= set(range(20, 61, 5))


@pytest.mark.parametrize("start", [0, 1.7e12])
def test_timestamps_in_milliseconds_are_refused(start):
    tracker = tw.Tracker()
    with pytest.raises(tw.InputError, match="milliseconds"):
        for index in range(3):
            tracker.update([BOX], timestamp=start + index * 1000 / 30)


def test_one_long_pause_is_not_taken_for_milliseconds():
    tracker = tw.Tracker()
    assert [len(tracker.update([BOX], timestamp=seconds)) for seconds in (0, 33, 33.03, 33.07)] == [1] * 4


@pytest.mark.parametrize(
    ("boxes", "overrides", "cause"),
    [
        ({"score": 0.05}, {}, "score"),
        ({"speed": 300}, {}, "none was confirmed"),
        ({}, {"lifecycle.min_area": 10_000}, "min_area"),
        ({}, {"lifecycle.max_aspect": 0.1}, "max_aspect"),
        ({}, {"detector.classes": [3]}, "have no 3"),
        ({}, {"drop_short": {"use": "drop_short", "min_length": 100}}, "drop_short"),
    ],
)
@pytest.mark.parametrize("length", [4, 70])
def test_a_run_that_reports_nothing_says_why(boxes, overrides, cause, length):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = list(tw.track(write(range(2, length), **boxes), "bytetrack", overrides))
    assert not any(len(tracks) for _, tracks in results)
    assert cause in " ".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize("recipe", ["default", "offline"])
@pytest.mark.parametrize("last", [30, 20])
def test_every_track_that_starts_ends_by_the_last_frame(recipe, last):
    results = tw.track(write(range(1, 31)), recipe, max_frames=last)
    events = [(frame.number, *event) for frame, tracks in results for event in tracks.events]
    assert events == [(1, "started", 1), (last, "ended", 1)]


def test_an_offline_run_writes_its_rows_when_the_last_image_is_damaged():
    folder = make_scene("easy", frames=15, objects=2, size=(160, 96)).write("scene", "images")
    (folder / "img1" / "000015.png").write_bytes(b"\x89PNG and no more")
    with installed(Pixels):
        command("track", folder, "-r", "offline", "--detector", "pixels", "-o", "out.txt")
    assert set(read_boxes("out.txt").frames) >= set(range(1, 15))


@pytest.mark.parametrize(
    "arguments",
    [
        {"source": None},
        {"source": 1.5},
        {"source": {"frame": 1}},
        {"source": [None]},
        {"source": [np.zeros((9, 9, 3))]},
        {"source": ["boxes.csv", np.zeros((9, 9, 3), np.uint8)]},
        {"source": b"boxes.csv"},
        {"recipe": None},
        {"recipe": 7},
        {"recipe": ["sort"]},
        {"overrides": ["strong.max_cost=0.8"]},
        {"overrides": {1: 2}},
        {"fps": "30"},
        {"fps": 0},
        {"fps": float("nan")},
        {"patience": "long"},
        {"detect_every": 1.5},
        {"detect_every": None},
        {"max_frames": "9"},
        {"first_frame": "0"},
        {"classes": 1.5},
        {"classes": [None]},
        {"detector": Pixels},
        {"detections": np.ones((1, 5))},
        {"detections_format": 1},
        {"device": 0},
        {"detetor": "hub"},
    ],
    ids=lambda arguments: repr(arguments)[:40],
)
def test_an_argument_of_the_wrong_type_is_one_of_our_errors(arguments):
    with pytest.raises(tw.TrackweaveError):
        list(tw.track(**{"source": write([1, 2]), **arguments}))
