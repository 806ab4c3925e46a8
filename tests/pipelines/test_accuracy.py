"""The recipes on real benchmarks, beside their references."""

import functools

import numpy as np
import pytest

import trackweave
from benchmarks import suite
from tests.pipelines.feeding import OURS
from trackweave.evaluation.counts import combine
from trackweave.evaluation.truth import load_truth
from trackweave.io.boxes import BoxTable, read_boxes
from trackweave.io.sources import open_source

pytestmark = pytest.mark.filterwarnings("ignore::trackweave.TrackweaveWarning")


@functools.cache
def hota(recipe, folder, detections="det.txt"):
    results = {}
    for sequence in open_source(folder):
        boxes = read_boxes(sequence.folder / "det" / detections)
        tracker = trackweave.Tracker(recipe, fps=sequence.fps, offline=True)
        for number in range(1, sequence.length + 1):
            tracker.update(boxes.detections_at(number))
        results[sequence.name] = BoxTable.from_tracks(list(tracker.finish().by_frame()))
    return combine(load_truth(folder).score(results, hota_only=True).values()).hota


@pytest.mark.parametrize(("recipe", "authors"), [("bytetrack", 67.8), ("ocsort", 66.45)])
def test_published_recipes_score_as_their_authors_code_does(data, recipe, authors):
    assert hota(recipe, data / "boxes/MOT17-val-half") == pytest.approx(authors, abs=0.3)


@pytest.mark.parametrize("recipe", OURS)
@pytest.mark.parametrize(
    ("folder", "detections"), [("KITTI-dev", "det.txt"), ("BDD100K-sample", "det.txt"), ("MOT17-val-half", "frcnn.txt")]
)
def test_our_recipes_beat_bytetrack_on_other_objects_and_detectors(data, recipe, folder, detections):
    assert hota(recipe, data / "boxes" / folder, detections) >= hota("bytetrack", data / "boxes" / folder, detections)


@pytest.mark.parametrize("data_set", suite.SUITE, ids=lambda data_set: data_set.name)
def test_the_default_leads_the_best_peer_in_every_domain(data, data_set):
    assert suite.hota(data, data_set) > data_set.peer[0]


@pytest.mark.parametrize("change", suite.CHANGES)
def test_the_default_does_not_depend_on_the_scale_of_scores_or_on_the_axes(data, change):
    assert suite.hota(data, suite.MOT17, change=suite.CHANGES[change]) > 68


@pytest.mark.parametrize(("every", "least"), [(6, 67), (15, 62)])
def test_the_default_holds_up_at_low_frame_rates(data, every, least):
    assert suite.hota(data, suite.MOT17, change=suite.Change(every=every)) > least


def test_sort_gives_the_tracks_of_pyxtrackers(data):
    pyxtrackers = pytest.importorskip("pyxtrackers")
    for sequence in open_source(data / "boxes/MOT17-val-half"):
        boxes, ours, theirs, names = read_boxes(sequence.detections), trackweave.Tracker("sort"), pyxtrackers.Sort(), {}
        for number in range(1, sequence.length + 1):
            detections = boxes.detections_at(number)[:, :5].copy()
            results = np.asarray(ours.update(detections)), np.asarray(theirs.update(detections)).reshape(-1, 5)
            found, expected = (rows[np.lexsort(rows[:, :4].round(3).T)] for rows in results)
            np.testing.assert_allclose(found[:, :4], expected[:, :4], atol=1e-4)
            assert all(names.setdefault(a, b) == b for a, b in zip(found[:, 4], expected[:, 4], strict=True))
        assert len(set(names.values())) == len(names) > 0
