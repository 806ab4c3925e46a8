"""Slips that would otherwise give a wrong or an empty result without a word."""

import numpy as np
import pytest

import trackweave
from tests.running.detectors import command
from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.testing.scenes import make_scene


@pytest.fixture
def boxes(tmp_path):
    (tmp_path / "classes.txt").write_text("0,car\n1,dog\n2,person\n")
    (tmp_path / "boxes.txt").write_text("1,-1,10,10,50,50,0.9,0,-1,-1\n1,-1,200,10,50,50,0.9,1,-1,-1\n")
    return tmp_path / "boxes.txt"


@pytest.mark.parametrize(("classes", "kept"), [(0, [0]), (1, [1]), (np.array([0]), [0]), ("dog", [1]), ("", [0, 1])])
def test_classes_may_be_one_number(boxes, classes, kept):
    [(_, tracks)] = trackweave.track(boxes, classes=classes)
    assert sorted(tracks.classes) == kept


@pytest.mark.parametrize("classes", ["person", "99"])
def test_a_class_that_the_file_lacks_is_named(boxes, classes):
    with pytest.warns(TrackweaveWarning, match=f"have no {classes}. Their classes are car, dog"):
        list(trackweave.track(boxes, classes=classes))


def test_an_empty_file_is_named(boxes):
    boxes.write_text("")
    with pytest.warns(TrackweaveWarning, match="boxes.txt holds no detections"):
        list(trackweave.track(boxes))


def test_a_setting_of_a_detector_that_never_ran_is_named(boxes):
    with pytest.warns(TrackweaveWarning, match="detector.min_score had no effect"):
        list(trackweave.track(boxes, overrides={"detector.min_score": 0.95}))
    with pytest.warns(TrackweaveWarning, match="detector.min_score had no effect"):
        trackweave.compare(boxes, ["sort"], {"detector.min_score": [0.1, 0.95]}, cache=False)


@pytest.mark.parametrize("options", [{"max_frames": 2.5}, {"detect_every": "2"}, {"detections": np.zeros((3, 6))}])
def test_an_option_of_the_wrong_type_is_refused(boxes, options):
    with pytest.raises(InputError, match=next(iter(options))):
        trackweave.track(boxes, **options)


def test_a_missing_image_does_not_shift_the_frames(tmp_path):
    tank = make_scene(frames=4, size=(160, 90)).write(tmp_path / "tank", "images")
    sorted((tank / "img1").iterdir())[2].unlink()
    with pytest.raises(InputError, match="no image for frame 3"):
        trackweave.track(tank)


@pytest.mark.parametrize("arguments", [["track", "-o"], ["compare", "--report"]])
def test_a_read_only_folder_is_refused_before_any_work(boxes, tmp_path, monkeypatch, capfd, arguments):
    monkeypatch.setattr("os.access", lambda path, *_, **__: path != tmp_path)  # root may write anywhere
    assert command(*arguments, tmp_path / "new" / "out.txt", boxes) == 1
    out, err = capfd.readouterr()
    assert (out, f"{tmp_path} is read-only" in err) == ("", True)


def test_eval_notices_swapped_arguments_and_an_empty_truth(tmp_path, capfd):
    tank, result = make_scene(frames=4).write(tmp_path / "tank", None), tmp_path / "tracks.txt"
    assert command("track", tank, "-o", result) == command("eval", tank, result) == 0
    assert "TRUTH RESULT" not in capfd.readouterr().err
    assert command("eval", result, tank / "gt" / "gt.txt") == 0
    assert "TRUTH RESULT" in capfd.readouterr().err
    (tmp_path / "empty.txt").touch()
    assert command("eval", tmp_path / "empty.txt", result) == 1
    assert "there are no labels" in capfd.readouterr().err


def test_a_result_never_overwrites_its_recipe(tmp_path):
    recipe, boxes = tmp_path / "mine.yaml", tmp_path / "boxes.txt"
    recipe.write_text("extends: sort")
    boxes.write_text("1,-1,10,10,20,40,0.9\n")
    assert command("track", boxes, "-r", recipe, "-o", recipe, "--format", "mot") == 1
    assert recipe.read_text() == "extends: sort"
