"""`explain` in a scene."""

import json

import pytest

import trackweave
from tests.running.detectors import command


@pytest.fixture
def scene(tmp_path, monkeypatch):
    """The yard sees the door's object from frame 6 on, and another one far from it."""
    monkeypatch.setenv("TRACKWEAVE_CACHE", str(tmp_path / "cache"))
    (folder := tmp_path / "scene").mkdir()
    boxes = {"door": [(100, 1)], "yard": [(500, 3), (100, 6)]}
    for camera, objects in boxes.items():
        rows = [f"{n},-1,{x + 2 * n},100,40,100,0.9\n" for n in range(1, 21) for x, first in objects if n >= first]
        (folder / f"{camera}.txt").write_text("".join(rows))
        (folder / f"{camera}.homography.txt").write_text("1 0 0\n0 1 0\n0 0 1\n")
    return folder


def test_it_names_the_boxes_that_share_an_id(scene, capsys):
    assert command("explain", scene, "-rmulti-camera", "--camera=yard", "--frame=15", "--id=1", "--json") == 0
    why = json.loads(capsys.readouterr().out)
    assert why["reported"] and "detection 0 of door, detection 1 of yard at (" in why["summary"]
    other = trackweave.explain(scene, "multi-camera", frame=15, id=2)
    assert (other.sequence, other.reported) == ("door", False) and "seen by yard" in other.summary


@pytest.mark.parametrize(
    ("recipe", "question", "message"),
    [
        ("multi-camera", {"frame": 5, "id": 9}, "no camera has given id 9"),
        ("multi-camera", {"frame": 50, "id": 1}, "no frame 50"),
        ("multi-camera", {"frame": 5, "id": 1, "camera": "dor"}, "no camera 'dor'"),
        ("default", {"frame": 5, "id": 1, "camera": "door"}, "links no cameras"),
    ],
)
def test_a_question_without_an_answer(scene, recipe, question, message):
    with pytest.raises(trackweave.InputError, match=message):
        trackweave.explain(scene, recipe, **question)


def test_it_shows_the_cues_at_the_moment_of_a_link_and_of_a_refusal(scene):
    linked = trackweave.explain(scene, "multi-camera", camera="yard", frame=15, id=1).decisions
    (first,) = [one for one in linked if one.text.startswith("At frame 6 of yard")]
    assert [(pair.track, pair.detection) for pair in first.candidates if pair.matched] == [(1, 1)]
    assert first.candidates[0].terms["position"] > 0
    apart = trackweave.explain(scene, "multi-camera", camera="yard", frame=15, id=2).decisions
    assert apart[0].text.startswith("At frame") and "started" in apart[0].text
