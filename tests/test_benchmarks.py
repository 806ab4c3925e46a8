"""The benchmark harness, on a generated scene."""

import sys
from contextlib import closing

import numpy as np
import pytest

from benchmarks import accuracy
from benchmarks.clip import TimedClip
from benchmarks.lab import MOT17, DataSet, Lab, Team, tiled
from benchmarks.page import write_page
from benchmarks.worker import Job, track
from trackweave.evaluation.truth import load_truth
from trackweave.testing import make_scene


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read memory from /proc")
def test_a_worker_scores_a_recipe_and_survives_a_failure(tmp_path):
    make_scene("easy", frames=30).write(tmp_path / "fish" / "tank")
    lab, fish, truth = Lab(tmp_path, None, tmp_path / "scratch"), DataSet("fish", "fish"), load_truth(tmp_path / "fish")
    with closing(Team(lab)) as team:
        assert accuracy.measure_one(lab, team, "no-such-recipe", fish, truth) == {"error": "RecipeError"}
        assert accuracy.measure_one(lab, team, "boxmot OccluBoost", fish, truth) == {"error": "no --peers"}
        result = accuracy.measure_one(lab, team, "bytetrack", fish, truth)
    assert result["hota"] > 70
    assert result["frames"] == 30


def test_a_peer_without_classes_gets_a_tracker_for_each():
    pytest.importorskip("pyxtrackers")
    frame = np.array([[0, 0, 50, 50, 0.9, 1], [0, 0, 50, 50, 0.9, 2]])
    _, rows = track(Job("pyxtrackers ByteTrack", [], output="kept"), TimedClip("a", 30, "", {}, [frame] * 3), 3)
    assert rows[:, 7].tolist() == [1, 2] * 3
    assert len(set(rows[:, 5])) == 2


def test_tiles_do_not_overlap():
    (boxes,) = tiled([np.array([[0, 0, 20, 10, 0.9, -1]])], (20, 10), boxes=7)
    assert len({(x1 // 20, y1 // 10) for x1, y1, *_ in boxes.tolist()}) == 7
    assert (boxes[:, 2:4] - boxes[:, :2] == [20, 10]).all()


def test_the_page_shows_losses_and_failures(tmp_path):
    results = {
        "default": {MOT17.name: {"hota": 60.0, "seconds": 2e-5}},
        "trackers BoT-SORT": {MOT17.name: {"hota": 61.5, "seconds": 3e-3}},
        "boxmot BoT-SORT": {MOT17.name: {"error": "ImportError"}},
    }
    records = {
        "accuracy": {"setting": {"Machine": "one"}, "seconds": 1, "result": results},
        "speed": {"setting": {"Machine": "another"}, "seconds": 1, "error": "OSError"},
    }
    page = write_page(records, tmp_path).read_text()
    assert "On MOT17-val-half, trackers BoT-SORT leads `default` by 1.5." in page
    assert "| boxmot BoT-SORT | failed: ImportError |" in page
    assert "This section failed (OSError)." in page
    assert "| Machine | another (for speed) |" in page
    assert (tmp_path / "images" / "benchmarks.png").stat().st_size
