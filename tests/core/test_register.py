import numpy as np
import pytest

import trackweave as tw
from tests.tooling.packages import discovered

A, B = [100, 100, 150, 200, 0.9], [400, 100, 450, 200, 0.9]


@pytest.fixture(autouse=True)
def own_registry():
    with discovered():
        yield


def ids_after_a_jump(overrides):
    tracker = tw.Tracker("sort", overrides)
    tracker.update([A])
    return tracker.update([B]).ids.tolist()


def test_a_class_is_registered_in_one_line():
    @tw.register("leap")
    class Leap(tw.Motion):
        by: float = 0

        def predict(self, frame):
            return frame.tracks.last_boxes + self.by * np.array([1, 0, 1, 0])

    assert ids_after_a_jump({"motion.use": "leap"}) == [2]
    assert ids_after_a_jump({"motion.use": "Leap", "motion.by": 300}) == [1]


def test_a_function_is_a_stage_whose_defaults_are_checked_parameters():
    @tw.register("flat", kind="cost")
    def flat(frame, pairs, value=0.5):
        return np.full(len(pairs), value)

    assert ids_after_a_jump({"association.costs": ["flat"]}) == [1]
    assert ids_after_a_jump({"association.costs": [{"use": "flat", "value": 2}]}) == [2]
    assert flat(None, [0], 3).tolist() == [3]
    with pytest.raises(tw.RecipeError, match="Did you mean 'value'"):
        ids_after_a_jump({"association.costs": [{"use": "flat", "vale": 2}]})
    with pytest.raises(tw.RecipeError, match="valid number"):
        ids_after_a_jump({"association.costs": [{"use": "flat", "value": "high"}]})


def test_running_a_notebook_cell_again_replaces_the_plugin():
    tw.register("cell", "cost")(lambda frame, pairs: np.full(len(pairs), np.inf))
    tw.register("cell", "cost")(lambda frame, pairs: np.zeros(len(pairs)))
    assert ids_after_a_jump({"association.costs": ["cell"]}) == [1]


def test_a_function_can_be_the_detector():
    tw.register("fixed", "detector")(lambda frame: [A, B])
    tracks = tw.Tracker("sort", {"detector": "fixed"}).update(image=np.zeros((240, 480, 3), np.uint8))
    assert tracks.ids.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("kind", "target", "message"),
    [
        (None, lambda frame: None, "say which kind"),
        ("motoin", lambda frame: None, "Did you mean 'motion'"),
        ("cost", type("Still", (tw.Motion,), {}), "must subclass trackweave.Cost"),
        (None, type("Still", (tw.Motion,), {}), "must define predict"),
    ],
)
def test_a_mistake_is_reported_where_it_is_registered(kind, target, message):
    with pytest.raises(tw.PluginError, match=message):
        tw.register("mistake", kind)(target)
