"""`compare` across cameras."""

import json

import numpy as np
import pytest

import trackweave
from tests.running.detectors import command, installed
from tests.running.moving import Red
from tests.running.test_scene import film
from trackweave.testing import make_plaza


@pytest.fixture
def scene(tmp_path, monkeypatch):
    monkeypatch.setenv("TRACKWEAVE_CACHE", str(tmp_path / "cache"))
    return make_plaza(3, seconds=6, people=4).write(tmp_path / "plaza")


def test_linked_and_unlinked_recipes_and_results_get_the_figures_of_eval(scene, tmp_path, capsys):
    assert command("track", scene, "-r", "multi-camera", "-o", tmp_path / "out") == 0
    assert command("eval", scene, tmp_path / "out", "--across-cameras", "--json") == 0
    expected = json.loads(capsys.readouterr().out)["combined"]["IDF1"]
    comparison = trackweave.compare(scene, ["default", "multi-camera", tmp_path / "out"])
    alone, linked, stored = (row.figures["IDF1"] for row in comparison.rows)
    assert alone < 35 and linked == stored == expected > 90
    assert trackweave.compare(scene, tmp_path / "out", across_cameras=True).rows[0].figures["IDF1"] == expected
    assert "linking" in comparison.rows[1].stage_ms and "across cameras" in " ".join(comparison.notes)


class Never(trackweave.Cue):
    """Refuses every link."""

    def weigh(self, moment, links):
        return np.full(len(links), -np.inf)


def test_a_cue_is_swapped_and_reported_on(scene, tmp_path, capsys):
    options = "-rmulti-camera", "--swap=position=position,never", "--json", "--report", tmp_path / "report.html"
    with installed(Never):
        assert command("compare", scene, *options) == 0
    with_cue, without = (row["IDF1"] for row in json.loads(capsys.readouterr().out))
    assert with_cue > 90 and without < 50 and (tmp_path / "report.html").exists()


def test_the_detector_sees_each_frame_once_for_all_variants(tmp_path, monkeypatch):
    monkeypatch.setenv("TRACKWEAVE_CACHE", str(tmp_path / "cache"))
    videos = film(film(tmp_path / "videos", "door", 0), "yard", 90)
    with installed(Red) as calls:
        rows = trackweave.compare(videos, "multi-camera", {"position.weight": [1, 0.9]}, detector="red").rows
    assert len(calls) == 24 and [row.track_count for row in rows] == [1, 1]


def test_counts_are_refused(scene):
    with pytest.raises(trackweave.InputError, match="leave out gate"):
        trackweave.compare(scene, "multi-camera", lines={"gate": [0, 0, 0, 9]})


def test_tuning_searches_for_the_score_across_cameras(scene, capsys):
    options = "-rmulti-camera", "--trials=2", "--hold-out=none", "-o", scene.with_name("tuned.yaml")
    assert command("tune", scene, *options) == 0
    assert f"{trackweave.compare(scene, 'multi-camera').rows[0].figures['HOTA']:.2f}" in capsys.readouterr().out
