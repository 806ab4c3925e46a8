"""Compiled code gets no array that it would misread, and is never older than its source."""

import subprocess
import sys

import numpy as np
import pytest

import trackweave as tw
from tests.running.detectors import installed
from trackweave.core.runtime.compiled import FrameKernel
from trackweave.plugins.association.hungarian import Hungarian
from trackweave.plugins.association.mutual_best import MutualBest
from trackweave.plugins.costs.overlap import Iou
from trackweave.testing import make_scene

SCENE = make_scene("mixed", frames=25, objects=20, fish_per_lane=4, jitter=0.1, misses=0.15, false_boxes=2)


def rows_of(stages):
    tracker = tw.Tracker({"stages": stages})
    return np.vstack([tracker.update(frame.detections) for frame in SCENE]).tolist()


@FrameKernel
def corner(table: np.ndarray) -> float:
    return table[0, 1]


TABLE = np.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize(
    "wrong",
    [
        TABLE.astype(np.float32),
        TABLE.astype(np.int64),
        TABLE.astype(TABLE.dtype.newbyteorder()),
        np.asfortranarray(TABLE),
        TABLE[:, ::2],
        TABLE.ravel(),
        TABLE[None],
        TABLE.tolist(),
        None,
    ],
)
def test_a_kernel_refuses_another_type_layout_or_dimension_after_its_first_call(wrong):
    assert corner.call(TABLE) == 1
    with pytest.raises(TypeError, match="C-ordered 2-dimensional array of float64"):
        corner.call(wrong)


@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist, lambda index: index.astype(np.int32)])
def test_pairs_in_any_layout_can_be_handed_to_a_built_in_cost(convert):
    class Rebuilt(Iou):
        def cost(self, frame, pairs):
            every = np.argwhere(np.ones((len(frame.tracks), len(frame.detections))))  # in Fortran order
            boxes = np.asfortranarray(frame.tracks.predicted)
            costs = super().cost(frame, tw.Pairs(convert(every), boxes, frame.detections.rows))
            return costs.reshape(len(frame.tracks), -1)[pairs.tracks, pairs.detections]

    with installed(Rebuilt):
        assert rows_of({"association": {"costs": ["rebuilt"]}}) == rows_of({})


def test_predictions_can_be_replaced_by_a_strided_view():
    class Assigning(tw.Motion):
        def predict(self, frame):
            frame.tracks.predicted = frame.tracks.last_boxes
            return frame.tracks.predicted

    class Returning(tw.Motion):
        def predict(self, frame):
            return frame.tracks.last_boxes.copy()

    with installed(Assigning), installed(Returning):
        assert rows_of({"motion": "assigning"}) == rows_of({"motion": "returning"})


def test_a_round_takes_its_candidates_in_any_order():
    class Backwards(Hungarian):
        def candidates(self, frame):
            pairs = super().candidates(frame)
            return pairs[np.argsort(-pairs.detections, kind="stable")]

    with installed(Backwards):
        assert rows_of({"association": "backwards"}) == rows_of({})


def narrow(frame):
    return frame.detections.rows[:, :5].copy()


def beyond(frame, pairs):
    count = len(frame.tracks)
    return tw.Pairs([[count, 0]], np.ones((count + 1, 4)), pairs.detection_table)


def search_in(frame, areas):
    frame.search_areas = areas
    frame.close_pairs(tw.Reach(margin=1))


MISUSES = {
    "a row that does not exist": lambda cost, frame, pairs: tw.Pairs([[99, 0]], np.ones((9, 4)), pairs.detection_table),
    "a negative row": lambda cost, frame, pairs: tw.Pairs([[-1, 0]], pairs.track_table, pairs.detection_table),
    "boxes for detections": lambda cost, frame, pairs: tw.Pairs(pairs.index, pairs.track_table, narrow(frame)),
    "a search among boxes": lambda cost, frame, pairs: tw.Pairs.touching(*[pairs.track_table] * 3, 0, 0, 0),
    "more search areas": lambda cost, frame, pairs: search_in(frame, np.ones((99, 4))),
    "pairs of other tracks": lambda cost, frame, pairs: Iou.cost(cost, frame, beyond(frame, pairs)),
    "another index": lambda cost, frame, pairs: setattr(pairs, "index", pairs.index + 1),
    "fewer boxes": lambda cost, frame, pairs: setattr(pairs, "track_table", pairs.track_table[:-1]),
    "fewer predictions": lambda cost, frame, pairs: setattr(frame.tracks, "predicted", np.ones((2, 4))),
    "a short warp": lambda cost, frame, pairs: frame.move_camera(np.eye(2)),
    "narrow detections": lambda cost, frame, pairs: setattr(frame, "detections", tw.Detections(narrow(frame), [])),
}


@pytest.mark.parametrize("misuse", MISUSES)
def test_a_wrong_shape_is_an_error_that_names_the_stage(misuse):
    class Careless(Iou):
        def cost(self, frame, pairs):
            MISUSES[misuse](self, frame, pairs)
            return np.zeros(len(pairs))

    with installed(Careless), pytest.raises(tw.PluginError, match=r"\(careless, .* frame 2"):
        rows_of({"association": {"costs": ["careless"]}})


@pytest.mark.parametrize(
    ("base", "settings"),
    [
        (Hungarian, {}),
        (Hungarian, {"rule": "clamp", "cascade": True, "max_cost_lost": 0.6}),
        (Hungarian, {"rule": "reject", "shortcut": True, "costs": [{"use": "iou", "gate": 0.6, "gate_after": True}]}),
        (Hungarian, {"rule": "reject", "costs": ["distance"], "min_score": 0.7, "tracks": ["active", "tentative"]}),
        (MutualBest, {"tighten": 0.1, "against": "last_seen"}),
        (MutualBest, {"cascade": True, "costs": ["iou", {"use": "height_iou", "gate": 0.3, "gate_after": True}]}),
    ],
)
def test_a_built_in_round_gives_the_same_tracks_through_numpy(base, settings):
    class Plain(base):
        def solve(self, frame, pairs, costs):
            self.calls.append(frame.number)
            return super().solve(frame, pairs, costs)

    built_in = "hungarian" if base is Hungarian else "mutual_best"
    with installed(Plain) as calls:
        plain = rows_of({"association": {"use": "plain", **settings}})
    assert calls and plain == rows_of({"association": {"use": built_in, **settings}})


HELPERS = """
from trackweave.core.runtime.compiled import helper
from factors import FACTOR

@helper
def scaled(value):
    return FACTOR * value + {offset}
"""
KERNELS = """
import numpy as np
import helpers
from trackweave.core.runtime.compiled import FrameKernel

@FrameKernel
def first(values: np.ndarray) -> float:
    return helpers.scaled(values[0])

print(first.call(np.ones(1)))
"""


def test_a_warm_cache_notices_a_helper_or_a_constant_that_changed_in_another_file(tmp_path, monkeypatch):
    def run(factor, offset):
        (tmp_path / "factors.py").write_text(f"FACTOR = {factor}")
        (tmp_path / "helpers.py").write_text(HELPERS.format(offset=offset))
        done = subprocess.run([sys.executable, "-B", tmp_path / "kernels.py"], capture_output=True, text=True)
        return done.stdout.strip(), "compiling" in done.stderr

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "kernels.py").write_text(KERNELS)
    assert [run(2, 0), run(2, 0), run(2, 10), run(3, 10)] == [
        ("2.0", True),
        ("2.0", False),
        ("12.0", True),
        ("13.0", True),
    ]


def test_a_start_from_the_cache_does_not_import_what_only_compiling_needs():
    code = (
        "import sys, trackweave; trackweave.Tracker().update([[0, 0, 9, 9, 1]]); print('scipy.linalg' in sys.modules)"
    )
    runs = [subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True) for _ in range(2)]
    assert runs[1].stdout.strip() == "False"
