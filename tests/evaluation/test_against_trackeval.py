"""Every figure equals TrackEval's."""

import json
import shutil

import numpy as np
import pytest

from tests.evaluation import oracle
from trackweave import Tracker
from trackweave.evaluation.counts import combine
from trackweave.evaluation.results import load_results
from trackweave.evaluation.truth import load_truth
from trackweave.io.boxes import read_boxes
from trackweave.io.results import open_writer


def score(truth_path, results, protocol=None):
    truth = load_truth(truth_path, protocol)
    scores = truth.score(load_results(results, truth))
    return truth.protocol, scores | {"combined": combine(scores.values())}


def assert_equals_motchallenge(truth, results, protocol, benchmark):
    chosen, ours = score(truth, results)
    assert chosen == protocol
    for name, figures in oracle.motchallenge(truth, results, benchmark)["pedestrian"].items():
        oracle.assert_same(ours[name].figures(), figures)
    return ours["combined"].figures()


def assert_equal_by_class(ours, theirs, tolerance=1e-9):
    oracle.assert_same(ours["combined"].figures(), theirs.pop("pooled")["combined"], tolerance)
    for name, one in ours.items():
        classes = {label.lower(): figures for label, figures in one.class_figures().items()}
        assert classes.keys() == theirs.keys()
        for label, figures in classes.items():
            oracle.assert_same(figures, theirs[label][name], tolerance)


def link(folder, sequences):
    folder.mkdir()
    for sequence in sequences:
        (folder / sequence.name / "gt").mkdir(parents=True)
        for name in ("seqinfo.ini", "gt/gt.txt"):
            shutil.copyfile(sequence / name, folder / sequence.name / name)
    return folder


def track(sequence, result):
    detections, tracker = read_boxes(sequence / "det" / "det.txt"), Tracker("bytetrack")
    result.parent.mkdir(exist_ok=True)
    with open_writer(result, class_names=detections.class_names) as writer:
        for frame in range(1, detections.last_frame + 1):
            writer.write(frame, tracker.update(detections.detections_at(frame)))


@pytest.mark.parametrize(
    ("pattern", "protocol", "benchmark"),
    [
        ("boxes/MOT17-val-half/*", "mot17", "MOT17"),
        ("boxes/MOT20/*", "mot20", "MOT20"),
        ("boxes/DanceTrack-dev/*0004", "mot17", "MOT17"),
    ],
)
def test_our_own_results(data, tmp_path, pattern, protocol, benchmark):
    sequences = sorted(data.glob(pattern))
    for sequence in sequences:
        track(sequence, tmp_path / "results" / f"{sequence.name}.txt")
    figures = assert_equals_motchallenge(link(tmp_path / "truth", sequences), tmp_path / "results", protocol, benchmark)
    assert figures["HOTA"] > 20
    assert figures["IDSW"] > 0


def random_rows(rng, frames, ids):
    """Boxes on a coarse grid, so that ties, duplicates and overlaps of exactly a half are common."""
    return [
        [frame, track, *(10 * rng.integers(0, 3, 2)), *(10 * rng.integers(2, 5, 2))]
        for frame in range(1, frames + 1)
        if rng.random() < 0.9
        for track in rng.permutation(ids)
        if rng.random() < 0.7
    ]


@pytest.mark.parametrize(("prefix", "protocol"), [("MOT17", "mot17"), ("MOT20", "mot20")])
def test_crowded_random_scenes(tmp_path, prefix, protocol):
    rng = np.random.default_rng(0)
    (tmp_path / "results").mkdir()
    for index, (objects, tracks) in enumerate([(0, 3), (3, 0), (1, 6), (6, 1), (4, 4), (7, 9), (9, 5)]):
        sequence = tmp_path / "truth" / f"{prefix}-{index}"
        (sequence / "gt").mkdir(parents=True)
        (sequence / "seqinfo.ini").write_text("[Sequence]\nseqLength=30\n")
        kinds = [(1, 1), (1, 1), (0, 7), (1, 1), (0, 6), (0, 1), (0, 3), (1, 1), (0, 12)]
        labels = [[*row, *kinds[row[1]], 1] for row in random_rows(rng, 30, objects)]
        results = np.array([[*row, 1, -1, -1, -1] for row in random_rows(rng, 30, tracks)], float).reshape(-1, 10)
        np.savetxt(sequence / "gt" / "gt.txt", labels, "%g", ",")
        np.savetxt(tmp_path / "results" / f"{sequence.name}.txt", results, "%g", ",")
    assert_equals_motchallenge(tmp_path / "truth", tmp_path / "results", protocol, prefix)


def kitti_layout(data, folder):
    """KITTI's own folders, which TrackEval wants."""
    sequences = sorted(data.glob("boxes/KITTI-dev/0*"))
    (folder / "label_02").mkdir(parents=True)
    for sequence in sequences:
        shutil.copyfile(sequence / "gt" / "kitti_label.txt", folder / "label_02" / f"{sequence.name}.txt")
    (folder / "evaluate_tracking.seqmap.training").write_text("".join(f"{one.name} empty 0 400\n" for one in sequences))
    return sequences


def test_another_trackers_kitti_results(data, tmp_path):
    (tmp_path / "results").mkdir()
    for sequence in kitti_layout(data, tmp_path / "truth"):
        shutil.copyfile(sequence / "results" / "CIWT.kitti.txt", tmp_path / "results" / f"{sequence.name}.txt")
    protocol, ours = score(tmp_path / "truth", tmp_path / "results")
    assert protocol == "kitti"
    assert_equal_by_class(ours, oracle.kitti(tmp_path / "truth", tmp_path / "results"))


def test_our_motchallenge_text_scores_as_our_kitti_text_does_in_trackeval(data, tmp_path):
    for sequence in kitti_layout(data, tmp_path / "truth"):
        track(sequence, tmp_path / "mot" / f"{sequence.name}.txt")
        track(sequence, written := tmp_path / "kitti" / f"{sequence.name}.kitti.txt")
        written.rename(written.with_name(f"{sequence.name}.txt"))
    protocol, ours = score(data / "boxes" / "KITTI-dev", tmp_path / "mot")
    assert protocol == "kitti"
    # One file rounds sizes to six decimals, and the other corners.
    assert_equal_by_class(ours, oracle.kitti(tmp_path / "truth", tmp_path / "kitti"), tolerance=1e-4)


def write_scalabel(table, path, crowds):
    """BDD100K's own format. Labels flagged 0 become crowds, or are left out."""
    frames = [{"index": index, "labels": []} for index in range(202)]
    for frame, track, row in zip(table.frames, table.ids.tolist(), table.detections.tolist(), strict=True):
        if row[4] or crowds:
            box = dict(zip(["x1", "y1", "x2", "y2"], row, strict=False))
            label = {"id": track, "category": table.class_names[row[5]], "attributes": {"Crowd": not row[4]}}
            frames[frame - 1]["labels"].append(label | {"box2d": box})
    path.parent.mkdir()
    path.write_text(json.dumps(frames))


@pytest.mark.parametrize("protocol", [None, "bdd100k"])
def test_another_trackers_results_by_class(data, tmp_path, protocol):
    sequence = data / "boxes" / "BDD100K-sample" / "b1c66a42-6f7d68ca"
    result = sequence / "results" / "scalabel.txt"
    write_scalabel(read_boxes(sequence / "gt" / "gt.txt"), tmp_path / "truth" / f"{sequence.name}.json", protocol)
    write_scalabel(read_boxes(result), tmp_path / "results" / f"{sequence.name}.json", False)
    chosen, ours = score(sequence, result, protocol)
    theirs = oracle.bdd100k(tmp_path / "truth", tmp_path / "results")
    assert chosen == (protocol or "plain")
    if protocol:  # the very files that TrackEval read
        from_json, same = score(tmp_path / "truth", tmp_path / "results")
        assert from_json == protocol
        assert_equal_by_class(same, dict(theirs))
    if chosen == "plain":  # it leaves out the classes that neither side has
        theirs = {label: one for label, one in theirs.items() if any(one["combined"][key] for key in ("FP", "FN"))}
    assert_equal_by_class(ours, theirs)
