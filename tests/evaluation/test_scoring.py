"""Scoring in memory, on scenes small enough to work out by hand."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.evaluation.counts import Switch, combine, hota_figures
from trackweave.evaluation.truth import Truth
from trackweave.io.boxes import BoxTable

A, B = (100, 100, 150, 200), (400, 100, 450, 200)


def table(rows, names=None):
    """Rows of frame, id, box and optionally class and flag."""
    full = [(*row, *(-1, 1)[len(row) - 3 :]) for row in rows]
    detections = [[*box, flag, kind] for _, _, box, kind, flag in full]
    return BoxTable.from_columns(
        [row[0] for row in full], [row[1] for row in full], detections, class_names=names or {}
    )


def still(ids, box=A, *rest):
    return [(frame, track, box, *rest) for frame, track in enumerate(ids, 1) if track]


def score(labels, result, protocol=None, **options):
    return Truth.from_tables({"scene": labels}, protocol).score({"scene": result}, **options)["scene"]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (still([1, 1, 0, 1, 1]), (80, 0, 0, 0, 88.8889, 80)),
        ([*still([1, 1, 0, 1, 1]), (3, 9, B)], (60, 0, 1, 0, 80, 73.0297)),
        (still([1, 1, 2, 2, 2]), (80, 1, 0, 1, 60, 72.1110)),
        ([], (0, 0, 0, 0, 0, 0)),
    ],
)
def test_known_values(rows, expected):
    figures = score(table(still([1] * 5)), table(rows)).figures()
    assert [figures[key] for key in ("MOTA", "IDSW", "Frag", "MT", "IDF1", "HOTA")] == pytest.approx(expected, abs=1e-4)


def test_a_switch_is_an_event():
    result = score(table(still([7] * 5)), table(still([1, 1, 0, 2, 2])))
    assert result.switches == [Switch(frame=4, truth_id=7, old_id=1, new_id=2, last_frame=2, box=A)]
    assert result.matches.tolist() == [[1, 7, 1], [2, 7, 1], [4, 7, 2], [5, 7, 2]]


def test_hota_alone():
    labels, result = table(still([1] * 5)), table(still([1, 1, 2, 2, 2]))
    alone = score(labels, result, hota_only=True)
    assert alone.hota == score(labels, result).figures()["HOTA"]
    assert "MOTA" not in alone.figures()


def test_sequences_combine_by_their_counts():
    truth = pickle.loads(pickle.dumps(Truth.from_tables({"short": table(still([1])), "long": table(still([1] * 9))})))
    tracks = BoxTable.from_tracks((frame, [[*A, 1, 0.9, -1, 0]]) for frame in range(1, 10))
    scores = list(truth.score({"short": BoxTable.from_tracks([]), "long": tracks}).values())
    assert combine(scores).figures()["MOTA"] == 90
    assert combine(scores).hota == pytest.approx(100 * 0.9**0.5)
    resampled = np.array([one.counts.hota for one in scores])[[[0, 0], [0, 1], [1, 1]]].sum(axis=1)
    assert hota_figures(resampled)["HOTA"] == pytest.approx([0, combine(scores).hota, 100])


@pytest.mark.parametrize(
    ("rows", "names", "protocol"),
    [
        ([(1, 1, A, 1, 1), (1, 2, B, 7, 0)], None, "mot17"),
        ([(1, 1, A, 1, 1), (1, 2, B, 2, 1)], None, "plain"),
        ([(1, 1, A, 1, 1), (1, 2, B, 2, 0)], {1: "cat", 2: "dog"}, "plain"),
        ([(1, 1, A, 19, 1)], None, "plain"),
        ([(1, 1, A, 1, 0.9)], None, "plain"),
        ([(1, 1, A)], None, "classless"),
    ],
)
def test_the_protocol_follows_from_the_labels(rows, names, protocol):
    assert Truth.from_tables({"scene": table(rows, names)}).protocol == protocol


def test_only_distractors_excuse_a_prediction():
    result = table([(1, 1, A), (1, 2, B)])
    false_positives = [score(table([(1, 1, A, 1), (1, 2, B, kind, 0)]), result).figures()["FP"] for kind in (7, 1, 3)]
    assert false_positives == [0, 1, 1]


def test_classes_are_scored_apart():
    labels = table([(1, 1, A, 1), (1, 2, B, 2)], {1: "pedestrian", 2: "car"})
    mistaken = score(labels, table([(1, 1, A, 1), (1, 2, B, 1)]))
    assert {name: (one["FP"], one["FN"]) for name, one in mistaken.class_figures().items()} == {
        "pedestrian": (1, 0),
        "car": (0, 1),
    }
    assert mistaken.figures()["mHOTA"] == pytest.approx(100 * 0.5**0.5 / 2)
    assert score(labels, table([(1, 1, A), (1, 2, B)])).hota == 100
    with pytest.raises(InputError, match="none of the classes"):
        score(labels, table([(1, 1, A, 40)]))


def test_named_classes_are_matched_by_name():
    labels = table([(1, 1, A, 1), (1, 2, B, 2)], {1: "Pedestrian", 2: "Car"})
    result = table([(1, 1, A, 0), (1, 2, B, 5), (1, 3, B, 1)], {0: "person", 1: "kite", 5: "car"})
    with pytest.warns(TrackweaveWarning, match="no such class: kite"):
        assert score(labels, result).hota == 100


@pytest.mark.filterwarnings("ignore:.*(none of the classes|no such class)")
@pytest.mark.parametrize(
    ("own", "other", "names"), [(1, 2, None), (2, 1, None), (19, 0, None), (0, 1, None), (1, 2, {1: "cat", 2: "dog"})]
)
def test_a_wrong_class_is_wrong_alone_as_within_its_set(own, other, names):
    labels = {"a": table(still([1, 1], A, own), names), "b": table(still([1, 1], A, other), names)}
    for truth in Truth.from_tables(labels), Truth.from_tables({"a": labels["a"]}):
        figures = [truth.score({"a": labels[name]})["a"].figures() for name in "ab"]
        assert [(one["HOTA"], one["FP"], one["FN"]) for one in figures] == [(100, 0, 0), (0, 2, 2)]


def test_files_that_each_name_only_their_own_class_are_scored_by_name():
    labels = {"a": table(still([1, 1], A, 0), {0: "cat"}), "b": table(still([1, 1], A, 0), {0: "dog"})}
    assert Truth.from_tables(labels).score({"a": labels["b"]})["a"].figures()["FP"] == 2
    with pytest.warns(TrackweaveWarning, match="none of the classes|no such class"):
        assert score(labels["a"], labels["b"]).hota == 0


def test_a_data_set_of_one_class_takes_a_detectors_own_number_for_it():
    assert score(table(still([1, 1], A, 1), {1: "fish"}), table(still([1, 1], A, 0))).hota == 100
    assert score(table(still([1, 1], A, 1)), table(still([1, 1], A, 0))).hota == 100  # DanceTrack and COCO's person
    assert score(table(still([1, 1], A, 1)), table(still([1, 1], A, 16)), "mot17").hota == 100


def test_each_sequence_keeps_its_edition_of_motchallenge_in_any_company():
    labels, result = table([(1, 1, A, 1), (1, 2, B, 6, 0)]), table([(1, 1, A), (1, 2, B)])
    truth = Truth.from_tables(
        dict.fromkeys(["MOT20-01", "renamed", "MOT17-02"], labels), titles={"renamed": "MOT20-02"}
    )
    scores = truth.score(dict.fromkeys(truth.sequences, result))
    assert (truth.protocol, [one.figures()["FP"] for one in scores.values()]) == ("mot17 and mot20", [0, 0, 1])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(1, 4, A), (2, 4, A), (1, 4, B)], "line 3: id 4 is in this frame already, on line 1"),
        ([(1, 1, A), (1, -1, B)], "line 2: the box has no track id"),
        ([(1, 1, (0, 0, np.nan, 5))], "line 1: the box is not four finite"),
    ],
)
def test_bad_rows_are_named_on_either_side(rows, message):
    for sides in (table(rows), table(still([1]))), (table(still([1])), table(rows)):
        with pytest.raises(InputError, match=message):
            score(*sides)


def test_labels_that_do_not_fit_the_protocol():
    labels = table(still([1], A, 19))
    for protocol, message in ("mot17", "no class 19"), ("kitti", "KITTI's own format"), ("mot71", "Did you mean"):
        with pytest.raises(InputError, match=message):
            score(labels, labels, protocol)
    with pytest.raises(InputError, match="no label counts"):
        score(table(still([1], A, 1, 0)), labels)


def test_a_result_longer_than_its_sequence_is_refused():
    truth = Truth.from_tables({"scene": table(still([1, 1]))}).sequences["scene"]
    with pytest.raises(InputError, match="line 3: frame 3 is past the last one, 2"):
        replace(truth, length=2).score(table(still([1, 1, 1])))
