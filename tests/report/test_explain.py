import json

import numpy as np
import pytest

import trackweave
from tests.running.detectors import command, installed
from trackweave.explaining.trace import TracedRun
from trackweave.io.sources import open_source
from trackweave.running.settings import Settings
from trackweave.testing.scenes import make_scene

PLAIN = {
    "name": "plain",
    "stages": {"association": {"use": "hungarian", "max_cost": 0.7}, "lifecycle": {"keep_lost": 5}},
}


def still(frames, x=100, score=0.9, label=0):
    return [(frame, x, score, label) for frame in frames]


@pytest.fixture
def write(tmp_path):
    def write(*stretches):
        lines = [
            f"{frame},{x},100,{x + 50},200,{score},{label}\n" for rows in stretches for frame, x, score, label in rows
        ]
        (tmp_path / "boxes.csv").write_text("frame,x1,y1,x2,y2,score,class\n" + "".join(lines))
        return tmp_path / "boxes.csv"

    return write


def candidates(explanation):
    return [candidate for decision in explanation.decisions for candidate in decision.candidates]


def test_a_match_shows_each_term_and_the_rival(write):
    source = write(still(range(1, 4)), still(range(1, 4), x=130), still([4], x=110))
    costs = [{"use": "iou", "weight": 0.5}, {"use": "score", "weight": 2}]
    found = trackweave.explain(source, PLAIN, {"association.costs": costs}, frame=4, id=1)
    own, rival = candidates(found)
    assert found.reported and own.matched and (own.track, own.detection) == (1, 0)
    assert own.terms == pytest.approx({"iou": 1 / 3, "score": 0})
    assert own.total == pytest.approx(1 / 6)
    assert (rival.track, rival.matched, rival.outcome) == (2, False, "track 1 got it at 0.167")


@pytest.mark.parametrize(
    ("fourth", "overrides", "setting", "cure"),
    [
        (still([4], x=135), {}, "association.max_cost=0.7", 0.9),
        (still([4], x=300), {}, "association.max_cost=0.7", 1.5),
        (still([4], x=110), {"association.costs.0.gate": 0.2}, "association.costs.0.gate=0.2", 0.5),
        (still([4], x=110), {"association.costs": [{"use": "iou", "gate": 0.2, "gate_after": True}]},
         "association.costs.0.gate=0.2", 0.5),
        (still([4], score=0.3), {"association.min_score": 0.4}, "association.min_score=0.4", 0.2),
        (still([4], score=0.99), {"association.max_score": 0.95}, "association.max_score=0.95", 1.0),
        (still([4], label=1), {}, "class_groups", "all"),
        (still([5], x=110), {"association.max_cost_lost": 0.1}, "association.max_cost_lost=0.1", 0.5),
        (still([5]), {"association.tracks": ["active"]}, "association.tracks=active", "active,lost"),
        (still([6]), {"association.max_misses": 1}, "association.max_misses=1", 2),
    ],
)  # fmt: skip
def test_changing_the_setting_that_is_named_changes_the_outcome(write, fourth, overrides, setting, cure):
    source, frame = write(still(range(1, 4)), fourth), fourth[0][0]
    refused = trackweave.explain(source, PLAIN, overrides, frame=frame, id=1)
    assert (refused.reported, refused.setting) == (False, setting)
    assert setting in str(refused)
    assert trackweave.explain(source, PLAIN, {**overrides, setting.split("=")[0]: cure}, frame=frame, id=1).reported


@pytest.mark.parametrize(
    ("frame", "track", "words", "setting"),
    [
        (1, 1, "Born from detection 0", "lifecycle.birth_score=0.5"),
        (4, 1, "Lost for 1 frame,", "association.max_cost=0.7"),
        (4, 2, "Track 1, the nearest, did not get the detection", "association.max_cost=0.7"),
        (4, 2, "No row, as it is tentative", "association.max_cost=0.7"),
        (5, 2, "Confirmed", "association.max_cost=0.7"),
        (2, 2, "not born until frame 4", None),
        (9, 1, "has not been seen for 6 frames", "lifecycle.keep_lost=5"),
        (11, 1, "ended in frame 9", None),
    ],
)
def test_the_life_of_a_track(write, frame, track, words, setting):
    found = trackweave.explain(write(still(range(1, 4)), still(range(4, 13), x=140)), PLAIN, frame=frame, id=track)
    assert words in found.summary
    assert found.setting == setting


@pytest.mark.parametrize(
    ("overrides", "setting"),
    [({"lifecycle.reconfirm": True, "lifecycle.confirm_after": 3}, "lifecycle.reconfirm=true"),
     ({"lifecycle.min_area": 4999, "lifecycle.report_box": "detected"}, "lifecycle.min_area=4999.0")],
)  # fmt: skip
def test_a_matched_track_that_is_hidden(tmp_path, overrides, setting):
    source = tmp_path / "det.txt"
    source.write_text("".join(f"{frame},-1,100,100,{width},100,0.9\n" for frame, width in [(1, 50), (2, 50), (4, 45)]))
    found = trackweave.explain(source, PLAIN, overrides, frame=4, id=1)
    assert (found.reported, found.setting) == (False, setting)


def test_a_birth_names_the_track_that_ended_there(write):
    source = write(still(range(1, 4)), still(range(1, 30), x=500), still(range(20, 30), x=110))
    assert "explained by frame 20" in trackweave.explain(source, PLAIN, frame=21, id=3).summary
    birth = trackweave.explain(source, PLAIN, frame=20, id=3)
    assert "Track 1 was last expected near there, but it ended in frame 9" in birth.summary


def test_a_frame_in_a_long_empty_stretch(write):
    source = write(still([1, 2]), still([900_000, 900_001]))
    assert "ended in frame 8" in trackweave.explain(source, PLAIN, frame=500_000, id=1).summary
    assert "Born" in trackweave.explain(source, PLAIN, frame=900_000, id=2).summary


def test_rounds_are_told_in_turn(write):
    found = trackweave.explain(write(still(range(1, 4)), still([4], score=0.3)), "bytetrack", frame=4, id=1)
    assert [(decision.stage, decision.text) for decision in found.decisions[1:3]] == [
        ("strong", "Not matched."),
        ("weak", "Matched to detection 0."),
    ]
    assert found.setting == "weak.max_cost=0.5"


def test_a_round_without_costs_is_told_by_what_it_did(write):
    class Hunch(trackweave.Association):
        def associate(self, frame):
            rows = np.flatnonzero(frame.tracks.open)
            return trackweave.Observations(rows, rows * 0 - 1, frame.tracks.predicted[rows], np.full(len(rows), 0.25))

    with installed(Hunch):
        found = trackweave.explain(write(still([1]), still([3], x=400)), PLAIN, {"second.use": "hunch"}, frame=2, id=1)
    assert "Found without a detection, with confidence 0.25" in found.summary
    assert found.reported and not candidates(found)


def test_offline_ids_are_those_of_the_final_result(write):
    source = write(still([1], x=600), still(range(3, 20)), still(range(30, 50)))
    stages = {"drop_short": "drop_short", "stitch": "stitch", "fill_gaps": "fill_gaps"}
    recipe = {**PLAIN, "stages": PLAIN["stages"] | stages}
    hidden, later = (trackweave.explain(source, recipe, frame=frame, id=1) for frame in (28, 40))
    assert hidden.reported and "added a row" in hidden.summary and "born in frames 3, 30" in hidden.summary
    assert [(pair.track, pair.matched) for pair in candidates(later)] == [(1, True)]


def test_watching_changes_nothing_even_for_costs_that_describe_lazily(tmp_path):
    class Colour(trackweave.Appearance):
        def describe(self, frame, boxes):
            self.state["described"] = self.state.get("described", 0) + len(boxes)
            return np.column_stack([boxes, np.full(len(boxes), 100 * self.state["described"])])

    folder = make_scene("mixed", frames=30, size=(160, 90)).write(tmp_path / "scene", "images")
    (folder / "det" / "det.emb.npy").unlink(missing_ok=True)
    costs = [
        {"use": "iou"},
        {"use": "proxy_distance", "min_iou": 0.3, "weight": 0.1},
        {"use": "proxy_distance", "weight": 0.1},
    ]
    with installed(Colour):
        settings = Settings.of(PLAIN, {"appearance.use": "colour", "association.costs": costs})
        runs = [TracedRun(open_source(folder)[0], settings, number) for number in (20, 999)]
        watched, plain = (np.vstack([tracks for _, tracks in run.tracked()]) for run in runs)
    assert runs[0].notes.turns and runs[1].notes is None
    np.testing.assert_array_equal(watched, plain)
    assert runs[0].tracker.stage("appearance").state == runs[1].tracker.stage("appearance").state


@pytest.mark.parametrize("recipe", ["default", "offline", "sort", "deepsort", "bytetrack", "ocsort", "ghost"])
def test_explanations_agree_with_the_result(tmp_path, recipe):
    folder = make_scene("mixed", frames=50).write(tmp_path / "scene")
    result = {frame.number: tracks for frame, tracks in trackweave.track(folder, recipe)}
    for number, track in [
        (1, 1),
        (20, 2),
        (33, 1),
        (38, 1),
        (45, max(max(one.ids, default=1) for one in result.values())),
    ]:
        found = trackweave.explain(folder, recipe, frame=number, id=track)
        given = [index for index in result[number].detection_indices[result[number].ids == track] if index >= 0]
        matched = [pair.detection for pair in candidates(found) if pair.matched and pair.track == track]
        assert found.reported == (track in result[number].ids)
        assert matched == given or "Born" in found.summary or not found.reported
        assert "left it out" not in str(found)


def test_the_command_prints_text_or_json(write, capsys):
    arguments = "explain", write(still(range(1, 4))), "-r", "sort", "--frame", 3, "--id", 1
    assert command(*arguments) == 0
    assert capsys.readouterr().out.startswith("boxes, frame 3, id 1: Matched to detection 0")
    assert command(*arguments, "--json") == 0
    assert json.loads(capsys.readouterr().out)["decisions"][1]["candidates"][0]["matched"] is True


@pytest.mark.parametrize(
    ("frame", "track", "message"),
    [(9, 1, "ends at frame 3"), (2, 7, "no id 7; its last id is 1"), (0, 1, "count from 1")],
)
def test_a_frame_or_id_that_does_not_exist(write, frame, track, message):
    with pytest.raises(trackweave.InputError, match=message):
        trackweave.explain(write(still(range(1, 4))), PLAIN, frame=frame, id=track)


def test_a_data_set_needs_one_sequence_named(tmp_path):
    for name in "ab":
        make_scene(frames=3).write(tmp_path / name)
    with pytest.raises(trackweave.InputError, match="holds 2 sequences"):
        trackweave.explain(tmp_path, frame=1, id=1)


@pytest.mark.parametrize(("score", "setting"), [(0.45, "typical_score=0.9"), (0.65, "birth_score=0.6")])
def test_a_birth_is_put_down_to_the_rule_that_allowed_it(write, score, setting):
    source = write(still(range(1, 40), score=0.5), still(range(30, 40), x=400, score=score))
    overrides = {"lifecycle.birth_score": 0.6, "lifecycle.typical_score": 0.9}
    found = trackweave.explain(source, PLAIN, overrides, frame=30, id=2)
    assert [one.setting for one in found.decisions if one.text.startswith("Born")] == [f"lifecycle.{setting}"]
