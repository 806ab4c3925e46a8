import numpy as np
import pytest

import trackweave as tw
from tests.pipelines.feeding import A
from trackweave.core.runtime.registry import registry


@pytest.fixture
def plugin():
    """Registers a stage class with the given members for one test."""
    added = []

    def register(name, base, method, **members):
        added.append((base.kind, name))
        return tw.register(name)(type(name, (base,), {base.method: method, **members}))

    yield register
    for kind, name in added:
        registry().remove(kind, name)


def refuse(self, *arguments):
    raise AssertionError("this stage should have been left out")


def test_a_cycle_names_its_stages(plugin):
    plugin("led", tw.Camera, refuse, needs=("motion",))
    with pytest.raises(tw.RecipeError, match=r"cycle: 'camera' \(led\) needs 'motion' \(kalman\) needs 'camera'"):
        tw.load_recipe("sort", {"camera": "led"})


def test_an_input_that_nothing_gives_names_the_stage(plugin):
    plugin("deep", tw.Motion, refuse, needs=("depth",))
    with pytest.raises(tw.RecipeError, match=r"stage 'motion' \(deep\) needs 'depth'"):
        tw.load_recipe("sort", {"motion": "deep"})


def test_a_missing_image_names_the_chain_and_the_ways_out():
    with pytest.raises(tw.InputError, match=r"'association'.*'appearance'.*images or embeddings"):
        tw.Tracker("ghost").update([A])
    with pytest.raises(tw.InputError, match=r"'detector'.*images or detections"):
        tw.Tracker("sort").update()


def test_stages_that_nobody_needs_are_never_loaded(plugin):
    for name, base in (("idle_detector", tw.Detector), ("idle_look", tw.Appearance), ("idle_camera", tw.Camera)):
        plugin(name, base, refuse, load=refuse)
    tracker = tw.Tracker("sort", {"detector": "idle_detector", "appearance": "idle_look", "camera": "idle_camera"})
    assert tracker.update([A]).ids.tolist() == [1]
    assert tracker.update([A], np.zeros((8, 8, 3), np.uint8), warp=np.eye(2, 3)).ids.tolist() == [1]
    assert not tracker.uses_image(detections=True, warp=True)


def test_one_of_several_givers_is_chosen_by_name():
    stages = {"near": "reid", "far": "reid", "memory": {"use": "gallery"}}
    with pytest.raises(tw.RecipeError, match="from near or far"):
        tw.load_recipe({"stages": stages})
    recipe = tw.load_recipe({"stages": stages}, {"memory.inputs.appearance": "far", "association.costs": "iou"})
    assert recipe.stages["memory"].inputs["appearance"] == "far"


def test_a_required_plugin_replaces_an_inherited_one_but_not_a_chosen_one(plugin):
    plugin("grid", tw.Appearance, refuse)
    plugin("picky", tw.Memory, refuse, requires={"appearance": "grid"})
    assert tw.load_recipe("ghost", {"memory": "picky"}).stages["appearance"].use == "grid"
    with pytest.raises(tw.RecipeError, match="needs 'grid' as its appearance"):
        tw.load_recipe("ghost", {"memory": "picky", "appearance": "reid"})


def test_the_recipes_detector_runs_on_images_and_its_classes_are_chosen_by_name(plugin):
    plugin(
        "two", tw.Detector, lambda self, frame: [[0, 0, 9, 9, 1, 0], [20, 0, 29, 9, 1, 1]], class_names=["cat", "dog"]
    )
    image = np.zeros((32, 32), np.uint8)
    tracks = tw.Tracker("sort", {"detector": "two", "detector.classes": "Dog"}).update(image=image)
    assert (tracks.classes.tolist(), tracks.fates.tolist()) == ([1], ["suppressed", "born"])
    with pytest.raises(tw.RecipeError, match=r"detector\.classes.*Did you mean 'dog'"):
        tw.Tracker("sort", {"detector": "two", "detector.classes": "dogs"}).update(image=image)


def test_a_round_can_find_a_track_without_a_detection(plugin):
    def follow(self, frame):
        rows = np.flatnonzero(frame.tracks.open)
        return tw.Observations(rows, np.full(len(rows), -1), frame.tracks.predicted[rows] + 1, np.full(len(rows), 0.5))

    plugin("follow", tw.Association, follow)
    tracker = tw.Tracker("sort", {"alone": "follow", "lifecycle.report_box": "detected"})
    tracker.update([A])
    assert np.asarray(tracker.update([])).tolist() == [pytest.approx([101, 101, 151, 201, 1, 0.5, 0, -1])]


@pytest.mark.parametrize(
    ("base", "method", "reason"),
    [
        (tw.Motion, lambda self, frame: np.zeros((len(frame.tracks), 3)), "shape"),
        (tw.Motion, lambda self, frame: frame.tracks.predicted * np.nan, "finite"),
        (tw.Cost, lambda self, frame, pairs: np.zeros(len(pairs) + 1), "pairs need"),
        (tw.Cost, lambda self, frame, pairs: np.full(len(pairs), np.nan), "NaN"),
        (tw.Cost, lambda self, frame, pairs: 1 / 0, "ZeroDivisionError"),
        (tw.Association, lambda self, frame: tw.Observations(np.array([5]), np.array([0])), "exist"),
        (tw.Lifecycle, lambda self, frame: None, "number of births"),
        (tw.Lifecycle, lambda self, frame: 1, "announced"),
    ],
)
def test_a_failing_stage_is_named_with_its_package_and_the_frame(plugin, base, method, reason):
    plugin("faulty", base, method)
    tracker = tw.Tracker("sort", {"association.costs" if base is tw.Cost else base.kind: "faulty"})
    with pytest.raises(tw.PluginError, match=rf"\(faulty, from package script\) failed on frame \d: .*{reason}"):
        for _ in range(2):
            tracker.update([A])
