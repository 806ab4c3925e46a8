"""What an installed package can do with the graph, without a change to trackweave."""

import json
from pathlib import Path

import numpy as np
import pytest

import trackweave as tw
from tests.evaluation.data_sets import Scripted, rows_of, write_set
from tests.running.detectors import command
from tests.tooling.packages import discovered, write_package
from trackweave.running.run import Run
from trackweave.running.settings import Settings
from trackweave.running.track import open_sources
from trackweave.testing import assert_conforms

PLUGINS = [
    ("detector", "colour", "Colour"),
    ("kind", "ranging", "Ranging"),
    ("ranging", "by_height", "ByHeight"),
    ("ranging", "by_area", "ByArea"),
    ("cost", "depth_gap", "DepthGap"),
    ("analysis", "near", "Near"),
    ("association", "greedy", "Greedy"),
    ("association", "greedy_hungarian", "GreedyHungarian"),
    ("association", "hesitant", "Hesitant"),
    ("camera", "numbered", "Numbered"),
]
DETECTORS = {"reds": {"use": "colour", "colour": "red"}, "blues": {"use": "colour", "colour": "blue"}}
BY_DEPTH = {"use": "hungarian", "costs": ["iou", "depth_gap"], "max_cost": 1.5}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    write_package(site, "outside", PLUGINS, Path(__file__).with_name("stages.py").read_text())
    with discovered(site) as registry:
        assert not registry.broken
        yield site


@pytest.fixture(autouse=True)
def environment(site, tmp_path, monkeypatch):
    monkeypatch.setenv("TRACKWEAVE_CACHE", str(tmp_path / "cache"))


def box(x, height=100):
    return [x, 0, x + 100, height, 0.9]


def by_id(tracks, values):
    return dict(zip(tracks.ids.tolist(), np.asarray(values).tolist(), strict=True))


def pictures(count):
    """A red square of 20 pixels moves right, and a blue one of 10 appears in the third frame. The last is empty."""
    for index in range(count - 1):
        image = np.zeros((60, 80, 3), np.uint8)
        image[5:25, index : index + 20, 2] = 255
        image[40:50, 30:40, 0] = 255 * (index >= 2)
        yield image
    yield np.zeros((60, 80, 3), np.uint8)


@pytest.mark.parametrize(("costs", "expected"), [(["iou"], {1: 9, 2: 3}), (["iou", "depth_gap"], {1: 3, 2: 9})])
def test_a_depth_beside_each_box_tells_apart_two_that_swap_places(costs, expected):
    tracker = tw.Tracker({"stages": {"association": {"costs": costs}}})
    tracker.update([box(0), box(10)], fields={"depth": [3, 9]})
    tracks = tracker.update([box(0), box(10)], fields={"depth": [9, 3]})
    assert by_id(tracks, tracks.fields["depth"]) == expected


def test_a_new_kind_runs_before_the_stages_that_read_its_field_wherever_it_is_written():
    recipe = {"stages": {"close": "near", "association": BY_DEPTH, "ranging": {"use": "by_height", "focal": 400}}}
    tracker = tw.Tracker(recipe)
    first, second = (tracker.update([box(0), box(300, 50)]) for _ in range(2))
    assert by_id(second, second.fields["depth"]) == {1: 4, 2: 8}
    assert by_id(second, second.fields["is_near"]) == {1: True, 2: False}
    assert first.events == [("started", 1), ("started", 2), ("near", 1)] and not second.events
    assert first.events[-1].details == {"within": 5, "stage": "close"}
    assert tracker.summary == {"close": {"near": 1}}


@pytest.mark.parametrize("ending", [{}, {"smooth": "smooth"}], ids=["online", "offline"])
def test_two_detectors_give_their_masks_in_the_callers_own_frames(ending):
    recipe = {"stages": {**DETECTORS, "ranging": "by_area", "association": BY_DEPTH, "close": "near", **ending}}
    results = list(tw.track(pictures(7), recipe, {"close.within": 6}, fps=25))
    assert [len(tracks) for _, tracks in results] == [1, 1, 1, 2, 2, 2, 0]
    frame, tracks = results[5]
    assert (frame.number, frame.timestamp, tracks.time) == (6, 0.2, 0.2)
    assert by_id(tracks, tracks.classes) == {1: 0, 2: 1}
    assert by_id(tracks, tracks.fields["detector"]) == {1: "reds", 2: "blues"}
    assert by_id(tracks, tracks.fields["depth"]) == {1: 5, 2: 10}
    assert np.array_equal(tracks.fields["masks"][tracks.ids == 1][0], frame.image[..., 2] > 0)
    events = [event for _, tracks in results for event in tracks.events if event.kind != "lost"]
    assert events == [("started", 1), ("near", 1), ("started", 2), ("ended", 1), ("ended", 2)]


def test_the_classes_of_two_detectors_are_numbered_together():
    tracker = tw.Tracker({"stages": {**DETECTORS, "more": {"use": "colour", "colour": "red"}}})
    tracks = tracker.update(image=list(pictures(4))[2])
    assert tracker.class_names == {0: "red", 1: "blue"}
    assert dict(zip(tracks.fields["detector"], tracks.classes, strict=True)) == {"reds": 0, "blues": 1, "more": 0}


@pytest.mark.parametrize(
    ("use", "expected"),
    [("hungarian", {1: 1, 2: 0}), ("greedy", {1: 0}), ("greedy_hungarian", {1: 0}), ("hesitant", {1: 1})],
)
def test_a_solver_in_numpy_decides(use, expected):
    """The cheapest pair leaves the second track nothing within reach."""
    tracker = tw.Tracker({"stages": {"association": {"use": use, "max_cost": 0.85}}})
    tracker.update([box(100), box(150)])
    tracks = tracker.update([box(120), box(70)])
    assert by_id(tracks, tracks.detection_indices) == expected


def test_explain_knows_a_new_solver_and_cost(tmp_path):
    (tmp_path / "boxes.txt").write_text("1,-1,0,0,100,100,0.9\n2,-1,0,0,100,50,0.9\n")
    recipe = {"stages": {"ranging": "by_height", "association": {**BY_DEPTH, "use": "greedy", "max_cost": 1.2}}}
    why = tw.explain(tmp_path / "boxes.txt", recipe, frame=2, id=1)
    (pair,) = (pair for decision in why.decisions for pair in decision.candidates)
    assert (pair.terms, why.setting) == ({"iou": 0.5, "depth_gap": 1.0}, "association.max_cost=1.2")


def test_a_camera_sees_the_sources_frame_numbers_after_a_gap(tmp_path):
    (tmp_path / "boxes.txt").write_text("".join(f"{frame},-1,0,0,50,50,0.9\n" for frame in (1, 2, 50_001, 50_002)))
    (clip,) = open_sources([tmp_path / "boxes.txt"], None, None)
    run = Run(clip, Settings.of("sort", {"camera": "numbered"}, first_frame=1))
    assert sum(1 for _ in run.tracked()) < 5000
    assert run.tracker.stage("camera").state["last"][-2:] == [50_001, 50_002]


def test_workers_and_the_cache_give_the_same_tracks(site, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=":")
    data = write_set(tmp_path / "tanks", 1, "images", frames=10, embeddings=False)
    recipe = {"stages": {"ranging": {"use": "by_height", "focal": 10}, "association": BY_DEPTH, "close": "near"}}
    swaps = {"association.use": ["greedy", "hesitant"]}
    fresh = tw.compare(data, recipe, swaps, cache=False)
    assert rows_of(tw.compare(data, recipe, swaps, jobs=2)) == rows_of(fresh)
    again = tw.compare(data, recipe, swaps)
    assert rows_of(again) == rows_of(fresh) and [row.cached for row in again.rows] == [{"ranging"}] * 2
    greedy, hesitant = (len(row.outcomes["tank-0"].tracks) for row in fresh.rows)
    assert greedy > hesitant > 0


def test_the_tools_know_the_new_kind(capsys):
    assert command("plugins") == 0
    assert "by_height" in capsys.readouterr().out
    assert command("recipes", "--schema") == 0
    assert "focal" in json.dumps(json.loads(capsys.readouterr().out))


@pytest.mark.parametrize("name", ["by_height", "by_area", "depth_gap", "near", "greedy", "colour"])
def test_its_stages_conform(name):
    assert_conforms(name, frames=8, size=(160, 96))


def test_a_kind_with_a_turn_of_its_own_keeps_it_although_a_plugin_could_run_ahead():
    class Marking(tw.Stage):
        kind, method = "marking", "mark"

        def mark(self, frame):
            raise NotImplementedError

        def run(self, frame):
            frame.fields["mark"] = self.work(frame)

    class Sevens(Marking):
        needs, runs_ahead = ("image",), True

        def mark(self, frame):
            return np.full(len(frame.detections), 7)

    with Scripted() as register:
        register("marking", Marking, "kind")
        register("sevens", Sevens)
        _, tracks = next(tw.track(pictures(2), {"stages": {**DETECTORS, "marking": "sevens"}}))
    assert tracks.fields["mark"].tolist() == [7]


def test_a_kind_that_would_never_be_called_is_refused():
    late = type("Late", (tw.Stage,), {"kind": "late", "method": "setup", "phase": tw.Phase.POSTPROCESS})
    with pytest.raises(tw.PluginError, match="write a postprocess or analysis stage"):
        tw.register("late", kind="kind")(late)
